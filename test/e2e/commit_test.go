package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/test/rig"
)

const eventsTable = "default.events"

// loadEvents gives the flags that load the folder "in" into eventsTable.
func loadEvents(more ...string) []string {
	return append([]string{"--from", "in", "--table", "events", "--schema", rig.LinesSchema, "--verbose"}, more...)
}

// addEvents puts a file with the ids from first up to end into that folder, all at once.
func addEvents(t *testing.T, lake *rig.Lake, first, end int, more ...string) {
	t.Helper()
	path := lake.WriteFile("in/.unfinished", rig.Lines(first, end)+strings.Join(more, ""))
	renameFile(t, path, strings.Replace(path, ".unfinished", fmt.Sprintf("%07d.jsonl", end), 1))
}

func untilEvents(p *rig.Process, lake *rig.Lake, n int) {
	p.Until(fmt.Sprint(n, " rows have arrived"), func() bool { return len(lake.Rows(eventsTable)) >= n })
}

// holdNext holds the next matching request, from now until the gate is released.
func holdNext(proxy *rig.Proxy, match rig.Match) *rig.Gate {
	gate := rig.NewGate()
	proxy.Add(rig.Rule{Match: match, Times: 1, Fault: gate.Hold})
	return gate
}

func untilHeld(p *rig.Process, gate *rig.Gate) {
	p.Until("its request is held", func() bool { return gate.Held() > 0 })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var dataUploads = rig.Requests(http.MethodPut, ".parquet")

func TestACommitThatLandsUnderAWrongReplyCountsOnceAndKeepsItsFiles(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]rig.Fault{
		"500": rig.FailAfter(500), "502": rig.FailAfter(502), "503": rig.FailAfter(503), "504": rig.FailAfter(504), "409": rig.FailAfter(409),
		"half a body": rig.CutHalf, "a reset": rig.LoseReply, "nothing": rig.Silence,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lake := rig.Remote(t)
			must(t, lake.Engine().CreateNamespace(t.Context(), table.Identifier{"default"}, nil))
			sent := map[string]*rig.Trap{}
			for what, match := range map[string]rig.Match{
				"create": rig.Creates, "append": rig.Appends.With(`"operation":"append"`), "upsert": rig.Appends.With(`"operation":"overwrite"`),
				"compaction": rig.Appends.With(`"operation":"replace"`), "expiry": rig.Commits.With(`"remove-snapshots"`),
			} {
				sent[what] = lake.CatalogProxy.Add(rig.Rule{Match: match, Times: 1, Fault: fault})
			}
			var impatient []string
			if name == "nothing" {
				impatient = []string{"--catalog-property", "rest.request-timeout=1"}
			}
			for _, end := range []int{100, 150} {
				addEvents(t, lake, end-100, end)
				lake.Run(append(loadEvents("--upsert-key", "id", "--maintain", "off", "--table-property", "history.expire.min-snapshots-to-keep=1",
					"--table-property", "history.expire.max-snapshot-age-ms=1"), impatient...)...).Expect(0)
			}
			if deleted, n := lake.S3.Deleted(), lake.Snapshots(eventsTable); len(deleted) > 0 || n != 2 {
				t.Fatalf("two loads made %d snapshots, and deleted %v", n, deleted)
			}
			lake.Run(append([]string{"maintain", "--table", "events"}, impatient...)...).Expect(0)
			lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 150)})
			for what, trap := range sent {
				if trap.Fired() == 0 {
					t.Errorf("no %s met the fault", what)
				}
			}
		})
	}
}

func TestTheSlowCommitOfAKilledProcessAddsNoRowTwice(t *testing.T) {
	t.Parallel()
	// Each case restarts the load, and lets the dead process's commit through at its moment.
	for name, c := range map[string]struct {
		status  int
		restart func(lake *rig.Lake, release func())
	}{
		"after the new one has loaded the table": {200, func(lake *rig.Lake, release func()) {
			upload := holdNext(lake.S3Proxy, dataUploads)
			heir := lake.Start(loadEvents()...)
			untilHeld(heir, upload)
			release()
			upload.Release()
			heir.Wait().Expect(0)
		}},
		"just ahead of the new one's commit": {200, func(lake *rig.Lake, release func()) {
			commit := holdNext(lake.CatalogProxy, rig.Appends)
			heir := lake.Start(loadEvents()...)
			untilHeld(heir, commit)
			release()
			commit.Release()
			heir.Wait().Expect(0)
		}},
		"between the new one's attempts": {200, func(lake *rig.Lake, release func()) {
			lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: func(x *rig.Exchange) *rig.Reply {
				release()
				return rig.Fail(503)(x)
			}})
			lake.Run(loadEvents()...).Expect(0)
		}},
		"after the new one's commit": {409, func(lake *rig.Lake, release func()) {
			lake.Run(loadEvents()...).Expect(0)
			release()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lake := rig.Remote(t)
			addEvents(t, lake, 0, 100)
			slow := holdNext(lake.CatalogProxy, rig.Appends)
			doomed := lake.Start(loadEvents()...)
			untilHeld(doomed, slow)
			doomed.Kill()
			addEvents(t, lake, 100, 200)

			c.restart(lake, func() { slow.Release() })

			lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200)})
			if statuses := slow.Release(); !slices.Equal(statuses, []int{c.status}) {
				t.Fatalf("the slow commit was answered %v, want %d", statuses, c.status)
			}
		})
	}
}

func TestAnotherEnginesChangeDuringACommitSurvives(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	lake.Create(eventsTable, rig.LinesSchema)
	lake.Append(eventsTable, rig.Lines(1000, 1100))
	want := rig.IDs(1000, 1100)
	for i, change := range []func(){
		func() { lake.Append(eventsTable, rig.Lines(1100, 1200)); want = append(want, rig.IDs(1100, 1200)...) },
		func() {
			lake.Delete(eventsTable, iceberg.EqualTo(iceberg.Reference("id"), int64(1000)))
			want = want[1:]
		},
		func() { lake.Compact(eventsTable) },
	} {
		addEvents(t, lake, i*100, (i+1)*100)
		commit := holdNext(lake.CatalogProxy, rig.Appends)
		run := lake.Start(loadEvents()...)
		untilHeld(run, commit)
		change()
		commit.Release()
		run.Wait().Expect(0)
		want = append(want, rig.IDs(i*100, (i+1)*100)...)
		lake.Audit(eventsTable, rig.Want{IDs: want})
	}
}

func TestACommitOutlivesTheExpiryOfTheHeadThatItPlannedOn(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	lake.Create(eventsTable, rig.LinesSchema)
	lake.Append(eventsTable, rig.Lines(0, 100))
	addEvents(t, lake, 200, 300)
	read := holdNext(lake.S3Proxy, rig.Requests(http.MethodGet, "snap-"))
	run := lake.Start(loadEvents()...)
	untilHeld(run, read)
	lake.Append(eventsTable, rig.Lines(100, 200))
	lake.Expire(eventsTable, 1)
	if statuses := read.Release(); statuses[0] != http.StatusNotFound {
		t.Fatalf("the manifest list is still there: %v", statuses)
	}
	run.Wait().Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 300)})
}

func TestManifestsThatCountNoFilesAreKept(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	lake.Create(eventsTable, rig.LinesSchema)
	tbl := lake.Append(eventsTable, rig.Lines(0, 100))
	snapshot := *tbl.CurrentSnapshot()
	manifests, err := snapshot.Manifests(lake.S3.FS())
	must(t, err)
	m := manifests[0]
	uncounted := iceberg.NewManifestFile(2, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).SequenceNum(1, 1).Build()
	snapshot.ParentSnapshotID, snapshot.SnapshotID, snapshot.SequenceNumber = new(snapshot.SnapshotID), 2, 2
	var list bytes.Buffer
	must(t, iceberg.WriteManifestList(2, &list, 2, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, []iceberg.ManifestFile{uncounted}))
	snapshot.ManifestList, snapshot.TimestampMs = lake.S3.Put("uncounted.avro", list.String()), tbl.Metadata().LastUpdatedMillis()
	_, _, err = lake.Engine().CommitTable(t.Context(), tbl.Identifier(), nil,
		[]table.Update{table.NewAddSnapshotUpdate(&snapshot), table.NewSetSnapshotRefUpdate(table.MainBranch, 2, table.BranchRef, 0, 0, 0)})
	must(t, err)

	addEvents(t, lake, 100, 200)
	lake.Run(loadEvents()...).Expect(0)
	// The audit's reader passes over such manifests, so look at the list itself.
	manifests, err = lake.Table(eventsTable).CurrentSnapshot().Manifests(lake.S3.FS())
	must(t, err)
	if !slices.ContainsFunc(manifests, func(now iceberg.ManifestFile) bool { return now.FilePath() == m.FilePath() }) {
		t.Fatal("the other engine's manifest is gone")
	}
}

func TestFilePositionsStandStillWhileCommitsAreRefused(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	addEvents(t, lake, 0, 100)
	lake.Run(loadEvents()...).Expect(0)
	before := lake.Table(eventsTable).MetadataLocation()
	addEvents(t, lake, 100, 200)
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits, Fault: rig.Fail(status)})
		lake.Run(loadEvents()...).Expect(1, fmt.Sprint(status))
		lake.CatalogProxy.Heal()
	}
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits, Fault: rig.Fail(http.StatusConflict)})
	run := lake.Start(loadEvents()...)
	run.UntilLogged("trying again")
	if now := lake.Table(eventsTable).MetadataLocation(); now != before {
		t.Fatalf("the table changed to %s", now)
	}
	lake.CatalogProxy.Heal()
	run.Wait().Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200)})
}

func TestAFrozenLoadExitsAsDisplacedWhenItWakes(t *testing.T) {
	t.Parallel()
	lake, flags := rig.Remote(t), loadEvents("--follow", "--checkpoint", "50")
	addEvents(t, lake, 0, 100)
	zombie := lake.Start(flags...)
	zombie.UntilLogged("committed a checkpoint")
	upload := holdNext(lake.S3Proxy, dataUploads)
	addEvents(t, lake, 100, 200)
	untilHeld(zombie, upload)
	zombie.Signal(syscall.SIGSTOP)

	heir := lake.Start(flags...)
	for end := 300; end <= 700; end += 100 {
		addEvents(t, lake, end-100, end)
		untilEvents(heir, lake, end)
	}
	upload.Release()
	zombie.Signal(syscall.SIGCONT)
	rig.Eventually(t, "the zombie has ended, or committed", func() bool {
		return !zombie.Running() || strings.Count(zombie.Stderr(), "committed a checkpoint") > 1
	})
	zombie.Stop().Expect(3, "displaced")
	heir.Stop().Expect(0)
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 700)})
}

func TestLoadsThatStartAtOnceMakeOneTableWithEachRowOnce(t *testing.T) {
	t.Parallel()
	lake, creates, commits := rig.Remote(t), rig.NewGate(), rig.NewGate()
	addEvents(t, lake, 0, 1000, "{bad}\n")
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Creates, Times: 2, Fault: creates.Hold})
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 2, Fault: commits.Hold})
	one, other := lake.Start(loadEvents()...), lake.Start(loadEvents()...)
	for _, gate := range []*rig.Gate{creates, commits} {
		one.Until("both have sent the same request", func() bool { return gate.Held() == 2 })
		gate.Release()
	}
	if logs := one.Wait().Expect(0).Stderr + other.Wait().Expect(0).Stderr; strings.Count(logs, "displaced") != 1 {
		t.Errorf("one of them should say that it was displaced:\n%s", logs)
	}
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 1000), Read: 1001})
}

func TestARepeatedCommitCountsOnceThoughNoTraceOfItsSnapshotIsLeft(t *testing.T) {
	t.Parallel()
	lake, reply := rig.Remote(t), rig.NewGate()
	lake.Create(eventsTable, rig.LinesSchema)
	lake.Append(eventsTable, rig.Lines(0, 100))
	addEvents(t, lake, 100, 200)
	lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Fault: func(x *rig.Exchange) *rig.Reply {
		x.Forward()
		return reply.HoldReply(x)
	}})
	run := lake.Start(loadEvents()...)
	untilHeld(run, reply)
	lake.Compact(eventsTable)
	lake.Expire(eventsTable, 1)
	if statuses := reply.Release(); statuses[0] != http.StatusConflict {
		t.Fatalf("the second request was answered %v", statuses)
	}
	run.Wait().Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200)})

	addEvents(t, lake, 200, 300)
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 300)})
}

func TestATableThatIsRecreatedDuringACheckpointIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"upload", "commit"} {
		t.Run(moment, func(t *testing.T) {
			t.Parallel()
			lake := rig.Remote(t)
			addEvents(t, lake, 0, 100)
			proxy, match := lake.S3Proxy, dataUploads
			if moment == "commit" {
				proxy, match = lake.CatalogProxy, rig.Appends
			}
			gate := holdNext(proxy, match)
			run := lake.Start(loadEvents()...)
			untilHeld(run, gate)
			lake.Drop(eventsTable)
			created := lake.Create(eventsTable, "ts timestamptz, name string, id long").MetadataLocation()
			gate.Release()

			run.Wait().Expect(3, "dropped and created again")
			if now := lake.Table(eventsTable).MetadataLocation(); now != created {
				t.Fatalf("the new table changed to %s", now)
			}
			lake.Run(loadEvents()...).Expect(0)
			lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 100)})
		})
	}
}
