package chaos

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/test/rig"
)

// A run is one seed: its servers, its input, and the supervisor of its instances.
type run struct {
	scenario
	t      *testing.T
	random *rand.Rand
	total  *tally

	lake     *rig.Lake
	broker   *broker
	registry string
	// fed counts the records of the input, and file is the last of its files.
	fed  int
	file string

	// running is nil where an instance has ended.
	running []*rig.Process
	// through is what the instances are started with.
	through []string
	// pastCommits counts those of the instances that have ended, and diskErrors their exits on a full disk.
	pastCommits, diskErrors int
	// commitsAtBlow is how many commits there were just after the last step's blow.
	commitsAtBlow int
	// diskWasFull excuses such exits.
	diskWasFull bool
	// armed are the faults that have yet to be seen firing.
	armed []armed
}

func newRun(t *testing.T, seed uint64, total *tally) *run {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &run{scenario: drawScenario(random), t: t, random: random, total: total}
	r.lake, r.running = rig.Mixed(t, r.rest, r.s3), make([]*rig.Process, r.instances)
	if r.source == "kafka" {
		r.broker = newBroker(t)
		r.startRegistry()
	}
	return r
}

func (r *run) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) command(toEnd bool) rig.Command {
	command := r.lake.Command(slices.Concat(r.flags(), r.inputFlags(toEnd))...)
	// A start allocates much, and most instances are killed soon after it.
	command.Through, command.Env = r.through, []string{"GOGC=1000"}
	return command
}

// startAll starts the instances that are not running.
func (r *run) startAll() {
	r.reap()
	for i, p := range r.running {
		if p == nil {
			r.running[i] = r.command(false).Start(r.t)
		}
	}
}

// alive lists the running instances.
func (r *run) alive() []*rig.Process {
	r.reap()
	return slices.DeleteFunc(slices.Clone(r.running), func(p *rig.Process) bool { return p == nil })
}

// reap fails the seed if an instance has ended without a good reason.
func (r *run) reap() {
	for i, p := range r.running {
		if p == nil || p.Running() {
			continue
		}
		result := p.Wait()
		said := func(text string) bool { return strings.Contains(result.Stderr, text) }
		r.running[i], r.pastCommits = nil, r.pastCommits+commitsOf(p)
		switch {
		case result.Code == rig.Killed:
		case result.Code == 0 && (!r.endless() || said("stopping")):
		case result.Code == 1 && !r.endless() && said("interrupted before the end"):
		case result.Code == 1 && r.diskWasFull && diskError.MatchString(result.Stderr):
			r.diskErrors++
		case result.Code == 3 && r.instances > 1 && r.source != "kafka" && said("Another process is loading the same input"):
		default:
			r.t.Fatalf("an instance exited %d:\n%s", result.Code, result.Stderr)
		}
	}
}

func commitsOf(p *rig.Process) int { return strings.Count(p.Stderr(), "committed a checkpoint") }

func (r *run) commits() int {
	n := 0
	for _, p := range r.alive() {
		n += commitsOf(p)
	}
	return n + r.pastCommits
}

// until keeps input coming and an instance running until done holds.
func (r *run) until(what string, done func() bool) {
	r.t.Helper()
	began := time.Now()
	for next := began; !done(); time.Sleep(10 * time.Millisecond) {
		waited := time.Since(began)
		if waited > rig.Patience {
			r.t.Fatalf("gave up waiting for %s", what)
		}
		if idle := len(r.alive()) == 0; idle || time.Now().After(next) {
			r.feed()
			if next = time.Now().Add(r.checkpoint() + waited/2); idle {
				r.startAll()
			}
		}
	}
}

func (r *run) untilCommit() {
	r.t.Helper()
	before := r.commits()
	r.until("a commit", func() bool { return r.commits() > before })
}

// finish sees that every fault has fired and that the pipeline still moves, and then loads the rest.
func (r *run) finish() {
	r.untilFired()
	if r.commits() == r.commitsAtBlow {
		r.untilCommit()
	}
	for _, p := range r.alive() {
		p.Stop()
	}
	r.reap()
	if r.feed(); r.source == "generator" {
		r.fed = r.generated() + 200
	}
	r.command(true).Run(r.t).Expect(0)
}

// generated is how far the generator's stored position has got.
func (r *run) generated() int {
	var stored struct {
		Positions map[string]struct{ Offset, Read int }
	}
	r.check(json.Unmarshal([]byte(r.lake.Table("default.t").Properties()["ingest.positions.main.default"]), &stored))
	return max(stored.Positions["faker"].Offset, stored.Positions["faker"].Read)
}
