// Package chaos runs the real binary under seeded schedules of faults, and audits what it wrote.
//
//	go test ./test/chaos -timeout 0 -seeds=500    # the seeds from 1 to 500
//	go test ./test/chaos -seed=17 -seeds=1 -v     # one seed again
//
// A seed decides the pipeline, its input and its faults. The machine decides their exact timing.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/test/rig"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 8, "how many seeds to run")
	within    = flag.Duration("within", 0, "start no seed after this long; 0 is no limit")
	// A seed spends most of its time waiting.
	atOnce = flag.Int("at-once", 4*runtime.GOMAXPROCS(0), "how many seeds run at the same time")
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestNoRowIsLostOrDoubledUnderFaults(t *testing.T) {
	rig.Binary(t)
	var total tally
	var group errgroup.Group
	group.SetLimit(*atOnce)
	began := time.Now()
	for seed := *firstSeed; seed < *firstSeed+*seeds && (*within == 0 || time.Since(began) < *within); seed++ {
		group.Go(func() error {
			outcome := "failed"
			if t.Run(fmt.Sprint(seed), func(t *testing.T) { runSeed(t, seed, &total) }) {
				outcome = "passed"
			}
			total.add("seeds "+outcome, 1)
			return nil
		})
	}
	_ = group.Wait()
	for _, what := range slices.Sorted(maps.Keys(total.counts)) {
		t.Logf("%8d %s", total.counts[what], what)
	}
}

func runSeed(t *testing.T, seed uint64, total *tally) {
	t.Logf("replay with: go test ./test/chaos -v -seed=%d -seeds=1", seed)
	r := newRun(t, seed, total)
	t.Logf("%+v", r.scenario)
	r.open()
	for range 4 + r.random.IntN(2) {
		r.step()
	}
	r.finish()
	r.audit()
}

// A tally counts what happened in all seeds.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += n
}
