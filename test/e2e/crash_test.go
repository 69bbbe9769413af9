package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/test/rig"
)

// killFiftyTimes kills runs as they start, as they begin to read, and between their commits.
func killFiftyTimes(start func() *rig.Process) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		run := start()
		run.UntilLogged([]string{"", "reading", "reading", "committed a checkpoint"}[random.IntN(4)])
		time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
		run.Kill().Expect(rig.Killed)
	}
}

func TestFiftyKillsLeaveEachRowAndEachRejectOfAFileOnce(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	path := lake.WriteFile("in/log.jsonl", "")
	var rejects []rig.Row
	lines := 0
	killFiftyTimes(func() *rig.Process {
		// The file grows ahead of the load, so that no kill finds it with nothing to do.
		bad := fmt.Sprintf(`{"id":"bad-%d"}`, lines)
		appendToFile(t, path, rig.Lines(lines, lines+500)+bad+"\n")
		lines, rejects = lines+500, append(rejects, rig.Row{"raw": []byte(bad)})
		return lake.Start(loadEvents("--follow", "--checkpoint", "10", "--partition-by", "bucket(2, id)")...)
	})
	appendToFile(t, path, rig.Lines(lines, lines+1)) // The last run may have committed all.
	lake.Run(loadEvents()...).Expect(0, "resuming")
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, lines+1), Read: lines + 51})
	lake.Audit(eventsTable+"_rejects", rig.Want{Rows: rejects})
}

func TestFiftyKillsOfOneSeedReuseNoObjectAndChangeNoRow(t *testing.T) {
	t.Parallel()
	const count = 20_000
	lake := rig.Remote(t)
	generate := func(table, interval string) []string {
		return []string{"--table", table, "--seed", "7", "--count", fmt.Sprint(count), "--field", "id=sequence", "--field", "name=name",
			"--checkpoint", "10", "--event_interval", interval, "--verbose"}
	}
	killFiftyTimes(func() *rig.Process { return lake.Start(generate("events", "5")...) })
	lake.Run(generate("events", "0")...).Expect(0, "resuming")
	lake.Run(generate("unharmed", "0")...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, count), Rows: lake.Rows("default.unharmed")})
}

func TestEachRequestOfACheckpointMayFailBeforeOrAfterItTakesEffect(t *testing.T) {
	t.Parallel()
	for _, failure := range []string{"an outage", "a refusal", "a kill"} {
		for _, when := range []string{"before", "after"} {
			t.Run(failure+" "+when, func(t *testing.T) {
				t.Parallel()
				lake := rig.Remote(t)
				addEvents(t, lake, 0, 100, "{bad}\n")
				n := int64(1)
				for failRequest(t, lake, n, failure, when == "after") {
					n++
				}
				// Each of the two tables has at least a creation, a data file, a manifest, its list, a load and a commit.
				if n <= 12 {
					t.Fatalf("a load made only %d requests", n-1)
				}
			})
		}
	}
}

// failRequest fails the nth request, to either server, of a load into a new table, and audits the outcome.
// It reports whether the load made that many.
func failRequest(t *testing.T, lake *rig.Lake, n int64, failure string, after bool) bool {
	var requests atomic.Int64
	reached, dead := make(chan struct{}), make(chan struct{})
	rule := rig.Rule{Match: func(*rig.Exchange) bool { return requests.Add(1) == n }, Fault: func(x *rig.Exchange) *rig.Reply {
		if after {
			x.Forward()
		}
		close(reached)
		switch failure {
		case "a refusal":
			return rig.Fail(http.StatusForbidden)(x)
		case "a kill":
			<-dead
		}
		return rig.Fail(http.StatusServiceUnavailable)(x)
	}}
	defer close(dead)
	defer lake.CatalogProxy.Add(rule).Remove()
	defer lake.S3Proxy.Add(rule).Remove()
	name := fmt.Sprint("events", n)
	flags := []string{"--from", "in", "--table", name, "--schema", rig.LinesSchema, "--maintain", "off"}
	run := lake.Start(flags...)
	rig.Eventually(t, "the request, or the end of the load", func() bool { return !run.Running() || closed(reached) })
	if failure == "a kill" {
		run.Kill()
	}
	if result := run.Wait(); result.Code != 0 && failure == "an outage" {
		result.Expect(0)
	} else if result.Code != 0 {
		lake.Run(flags...).Expect(0)
	}
	lake.Audit("default."+name, rig.Want{IDs: rig.IDs(0, 100), Read: 101})
	return closed(reached)
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// printedRows waits until --print shows that the run has read n rows.
func printedRows(run *rig.Process, n int) {
	run.Until("the rows are read", func() bool { return strings.Count(run.Stdout(), "\n") >= n })
}

func TestASignalCommitsWhatAnEndlessStreamHasReadAndExitsZero(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		addEvents(t, lake, i*100, (i+1)*100, "{bad}\n")
		run := lake.Start(loadEvents("--follow", "--checkpoint", "1h", "--print")...)
		printedRows(run, 100)
		run.Signal(signal)
		run.Wait().Expect(0, "wrote 100 rows")
		lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, (i+1)*100), Read: (i + 1) * 101})
	}
}

func TestASignalCommitsAnUnfinishedLoadButDoesNotCallItDone(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	flags := []string{"--table", "events", "--count", "1000", "--field", "id=sequence", "--checkpoint", "1h"}
	run := lake.Start(append(flags, "--event_interval", "1h", "--print")...)
	printedRows(run, 1)
	run.Stop().Expect(1, "what was read is committed")
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 1)})

	lake.Run(append(flags, "--event_interval", "0")...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 1000)})

	run = lake.Start(append(flags, "--event_interval", "1h", "--print", "--overwrite")...)
	printedRows(run, 1)
	run.Stop().Expect(1, "nothing was committed")
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 1000)})
}

func TestASignalWaitsOutAnOutageAndASecondOneDoesNot(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	stopDuringOutage := func(end int) *rig.Process {
		addEvents(t, lake, end-100, end)
		down := lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Fault: rig.Fail(http.StatusServiceUnavailable)})
		run := lake.Start(loadEvents("--follow", "--checkpoint", "50")...)
		down.Wait(1)
		run.Signal(syscall.SIGTERM)
		run.UntilLogged("stopping")
		return run
	}
	run := stopDuringOutage(100)
	lake.CatalogProxy.Heal()
	run.Wait().Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 100)})

	run = stopDuringOutage(200)
	rig.Eventually(t, "a signal that is no echo of the first", func() bool { run.Signal(os.Interrupt); return !run.Running() })
	run.Wait().Expect(1)
	lake.CatalogProxy.Heal()
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200)})
}

func TestASignalEndsAStartThatWaitsForAServer(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	addEvents(t, lake, 0, 100)
	lake.CatalogProxy.Add(rig.Rule{Fault: rig.Drop})
	broker := rig.NewLink(t, newKafka(t, 1, "events").ListenAddrs()[0])
	broker.Blackhole()
	fromKafka := []string{"--from", "kafka://" + broker.Addr + "/events", "--table", "events"}
	for code, commands := range [][][]string{{loadEvents("--follow"), fromKafka}, {loadEvents(), append(fromKafka, "--until-end")}} {
		for _, flags := range commands {
			before := lake.CatalogProxy.Fired() + broker.Fired()
			run := lake.Start(flags...)
			run.Until("it has called", func() bool { return lake.CatalogProxy.Fired()+broker.Fired() > before })
			run.Stop().Expect(code)
		}
	}
}

func TestAFullDiskFailsTheLoadAndARestartFinishesIt(t *testing.T) {
	t.Parallel()
	lake := rig.Mixed(t, true, false)
	addEvents(t, lake, 0, 100, "{bad}\n")
	full := lake.Command(loadEvents()...)
	full.Through = []string{"sh", "-c", `ulimit -f 1 && exec "$0" "$@"`}
	full.Run(t).Expect(1, "file too large")
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 100), Read: 101})
}
