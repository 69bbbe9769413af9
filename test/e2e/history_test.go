package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/test/rig"
)

const positionsProperty = "ingest.positions.main.default"

// tenCheckpoints commits the ids up to 1000, and returns the run and its fifth snapshot.
func tenCheckpoints(t *testing.T, lake *rig.Lake) (run *rig.Process, fifth int64) {
	addEvents(t, lake, 0, 100)
	run = lake.Start(loadEvents("--follow", "--checkpoint", "20", "--maintain", "off")...)
	for n := 1; n <= 10; n++ {
		untilEvents(run, lake, n*100)
		if n == 5 {
			fifth = lake.Table(eventsTable).CurrentSnapshot().SnapshotID
		}
		if n < 10 {
			addEvents(t, lake, n*100, (n+1)*100)
		}
	}
	return run, fifth
}

func TestPositionsOutliveAnotherEnginesCompactionAndExpiry(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	for end := 100; end <= 300; end += 100 {
		addEvents(t, lake, end-100, end)
		lake.Run(loadEvents()...).Expect(0)
		lake.Append(eventsTable, rig.Lines(900+end, 1000+end))
		lake.Compact(eventsTable)
		if n := len(lake.Expire(eventsTable, 1).Metadata().Snapshots()); n != 1 {
			t.Fatalf("%d snapshots are left", n)
		}
	}
	lake.Run(loadEvents()...).Expect(0, "wrote 0 rows")
	lake.Audit(eventsTable, rig.Want{IDs: append(rig.IDs(0, 300), rig.IDs(1000, 1300)...)})
}

func TestAnIdlePipelineResumesAfterABusyOnesUpkeepHasExpiredItsSnapshots(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	idle := []string{"--from", "idle.jsonl", "--table", "events", "--name", "idle", "--schema", rig.LinesSchema,
		"--table-property", "history.expire.min-snapshots-to-keep=1", "--table-property", "history.expire.max-snapshot-age-ms=1"}
	path := lake.WriteFile("idle.jsonl", rig.Lines(1000, 1100))
	lake.Run(idle...).Expect(0)
	for end := 100; end <= 200; end += 100 {
		addEvents(t, lake, end-100, end)
		lake.Run(loadEvents()...).Expect(0)
	}
	lake.Run("maintain", "--table", "events").Expect(0)
	if n := lake.Snapshots(eventsTable); n != 1 {
		t.Fatalf("%d snapshots are left", n)
	}

	appendToFile(t, path, rig.Lines(1100, 1200))
	lake.Run(idle...).Expect(0)
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: append(rig.IDs(0, 200), rig.IDs(1000, 1200)...)})
}

func TestRemovedPositionsStopAndThePrintedResetRestoresThem(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	addEvents(t, lake, 0, 100)
	lake.Run(loadEvents()...).Expect(0)
	lake.Change(eventsTable, func(_ *table.Table, tx *table.Transaction) error {
		return tx.RemoveProperties([]string{positionsProperty})
	})
	addEvents(t, lake, 100, 200)

	followKafkaAdvice(t, lake, lake.Run(loadEvents()...).Expect(3, "the positions were removed"), "--read-again")
	lake.Run(loadEvents()...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200)})
}

func TestARollbackStopsAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flag             string
		running, expired bool
	}{
		{"--read-again", false, false}, {"--read-again", true, true}, {"--skip", true, false}, {"--skip", false, true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			lake := rig.Remote(t)
			run, fifth := tenCheckpoints(t, lake)
			if !c.running {
				run.Stop().Expect(0)
			}
			lake.Rollback(eventsTable, fifth)
			if c.expired {
				lake.Expire(eventsTable, 1)
			}
			addEvents(t, lake, 1000, 1100)
			if !c.running {
				run = lake.Start(loadEvents()...)
			}
			stopped := run.Wait().Expect(3, "rolled back")
			lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 500)})

			before := lake.Table(eventsTable).MetadataLocation()
			lake.Run("reset", "--table", "events", c.flag, "--dry-run").Expect(0)
			if now := lake.Table(eventsTable).MetadataLocation(); now != before {
				t.Fatalf("a dry run changed the table to %s", now)
			}
			followKafkaAdvice(t, lake, stopped, c.flag)
			lake.Run(loadEvents()...).Expect(0)
			want := rig.IDs(0, 1100)
			if c.flag == "--skip" {
				want = slices.Delete(want, 500, 1000)
			}
			lake.Audit(eventsTable, rig.Want{IDs: want})
		})
	}
}

// A rollback takes no sequence number, so only the assertion of the head stands in the commit's way.
func TestACommitInFlightDoesNotUndoARollback(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	addEvents(t, lake, 0, 100)
	lake.Run(loadEvents()...).Expect(0)
	good := lake.Table(eventsTable).CurrentSnapshot().SnapshotID
	lake.Append(eventsTable, rig.Lines(1000, 1100))
	addEvents(t, lake, 100, 200)
	commit := holdNext(lake.CatalogProxy, rig.Appends)
	run := lake.Start(loadEvents()...)
	untilHeld(run, commit)
	lake.Rollback(eventsTable, good)
	commit.Release()
	run.Wait().Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: rig.IDs(0, 200)})
}

func TestAForkAndAFastForwardStopAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	addEvents(t, lake, 0, 100)
	lake.Run(loadEvents()...).Expect(0)
	goOn := func(from, to string, end int) {
		lake.SetBranch(eventsTable, to, lake.Table(eventsTable).SnapshotByName(from).SnapshotID)
		addEvents(t, lake, end-100, end)
		flags := loadEvents("--branch", to)
		followKafkaAdvice(t, lake, lake.Run(flags...).Expect(3, "forked or fast-forwarded"), "--read-again")
		lake.Run(flags...).Expect(0)
		lake.Audit(eventsTable, rig.Want{Branch: to, IDs: rig.IDs(0, end)})
	}
	goOn("main", "it's staged", 200)
	goOn("it's staged", "main", 300)
}

func TestChangedWindowsStopAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	count := func(window string, total int) []string {
		return []string{"--table", "events", "--field", "id=sequence", "--event_interval", "0", "--count", fmt.Sprint(total),
			"--window", window, "--event-time", "epoch_ms(1000000000000 + id * 1000)", "--sql", "SELECT min(id) AS id, count(*) AS n FROM input"}
	}
	lake.Run(count("10s", 20)...).Expect(0)
	followKafkaAdvice(t, lake, lake.Run(count("20s", 60)...).Expect(3), "--skip")
	lake.Run(count("20s", 60)...).Expect(0)
	lake.Audit(eventsTable, rig.Want{Rows: []rig.Row{{"id": 0, "n": 10}, {"id": 10, "n": 10}, {"id": 20, "n": 20}, {"id": 40, "n": 20}}})
}

func TestAChangedSeedStopsAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	generate := []string{"--table", "events", "--field", "id=sequence", "--event_interval", "0", "--count", "10", "--seed"}
	lake.Run(append(generate, "1")...).Expect(0)
	followKafkaAdvice(t, lake, lake.Run(append(generate, "2")...).Expect(3, "--from faker"), "--read-again")
	lake.Run(append(generate, "2", "--from", "faker")...).Expect(0)
	lake.Audit(eventsTable, rig.Want{IDs: append(rig.IDs(0, 10), rig.IDs(0, 10)...)})
}
