package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/test/rig"
)

const keptTable = "default.events"

// shortHistory makes snapshots expire as soon as there are newer ones.
var shortHistory = []string{"--table-property", "history.expire.min-snapshots-to-keep=2", "--table-property", "history.expire.max-snapshot-age-ms=1"}

// A keptLake has a table that is fed from a growing file.
type keptLake struct {
	*rig.Lake
	t    *testing.T
	rows int
}

func newKeptLake(t *testing.T, lake *rig.Lake) *keptLake {
	lake.WriteFile("in.jsonl", "")
	return &keptLake{Lake: lake, t: t}
}

func (l *keptLake) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *keptLake) grow() {
	appendToFile(l.t, filepath.Join(l.Dir, "in.jsonl"), rig.Lines(l.rows, l.rows+5))
	l.rows += 5
}

func (l *keptLake) command(flags ...string) []string {
	return append([]string{"--from", "in.jsonl", "--table", "events"}, flags...)
}

// loads adds a file in each of n runs.
func (l *keptLake) loads(n int, flags ...string) {
	l.t.Helper()
	for range n {
		l.grow()
		l.Run(l.command(flags...)...).Expect(0)
	}
}

// generate runs the generator until done holds, at about a checkpoint for each few rows.
func (l *keptLake) generate(what string, done func() bool, flags ...string) rig.Result {
	l.t.Helper()
	p := l.Start(append([]string{"--table", "events", "--event_interval", "1", "--checkpoint", "5"}, flags...)...)
	p.Until(what, done)
	return p.Stop().Expect(0)
}

func (l *keptLake) maintain(flags ...string) rig.Result {
	return l.Run(append([]string{"maintain", "--table", "events"}, flags...)...)
}

func (l *keptLake) audit() {
	l.t.Helper()
	l.Audit(keptTable, rig.Want{IDs: rig.IDs(0, l.rows)})
}

func (l *keptLake) total(name, what string) int {
	tbl := l.Table(name)
	if tbl == nil || tbl.CurrentSnapshot() == nil {
		return 0
	}
	n, _ := strconv.Atoi(tbl.CurrentSnapshot().Summary.Properties["total-"+what])
	return n
}

func (l *keptLake) commits() int {
	if tbl := l.Table(keptTable); tbl != nil {
		return int(tbl.Metadata().LastSequenceNumber())
	}
	return 0
}

func (l *keptLake) expectDataFiles(want int) {
	l.t.Helper()
	if got := l.total(keptTable, "data-files"); got != want {
		l.t.Fatalf("the table has %d data files, not %d", got, want)
	}
}

// onDisk gives the content of each file in a local lake's tables, and makes them all ten days old.
func (l *keptLake) onDisk() map[string]string {
	files := map[string]string{}
	l.check(filepath.WalkDir(filepath.Join(l.Dir, "warehouse", "default"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(path)
			files[path] = string(content)
			_ = os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -10)) // A running pipeline may have deleted it.
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
	return files
}

func (l *keptLake) orphan(name string) string {
	return l.WriteFile(filepath.Join("warehouse/default", name, "data/orphan.parquet"), "x")
}

func isOnDisk(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestATableFedByCronStaysInShapeWithItsRejects(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	for range 20 {
		l.grow()
		appendToFile(t, filepath.Join(l.Dir, "in.jsonl"), "{broken\n")
		l.Run(l.command(shortHistory...)...).Expect(0)
	}
	l.Audit(keptTable, rig.Want{IDs: rig.IDs(0, l.rows), Read: l.rows + 20})
	l.expectDataFiles(5)
	if rejects, snapshots := l.total(keptTable+"_rejects", "data-files"), l.Snapshots(keptTable); rejects != 5 || snapshots > 10 {
		t.Fatalf("there are %d files of rejects and %d snapshots", rejects, snapshots)
	}
}

func TestMetadataAndFilesLevelOffInAStream(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.generate("300 commits", func() bool { return l.commits() >= 300 }, shortHistory...)
	// Without upkeep there would be a snapshot, a live file and three objects for each commit.
	if snapshots, live, objects := l.Snapshots(keptTable), l.total(keptTable, "data-files"), len(l.onDisk()); snapshots > 100 || live > 100 || objects > 400 {
		t.Fatalf("there are %d snapshots, %d live files and %d objects", snapshots, live, objects)
	}
	l.Audit(keptTable, rig.Want{})
}

func TestAutoLeavesAnotherEnginesTableAloneAndWarns(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.Create(keptTable, "character string, location string, event_time timestamptz")
	orphan := l.orphan("events")
	l.onDisk()
	l.generate("110 commits", func() bool { return l.commits() >= 110 }, shortHistory...).Expect(0, "--maintain on")
	if commits := l.commits(); l.Snapshots(keptTable) != commits || l.total(keptTable, "data-files") != commits || !isOnDisk(orphan) {
		t.Fatal("the table got upkeep")
	}
	l.generate("upkeep", func() bool { return l.Snapshots(keptTable) < 50 && !isOnDisk(orphan) }, "--maintain", "on")
	l.Audit(keptTable, rig.Want{})
}

func TestAnIdleStreamCommitsNothingAndShapesShareFiles(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.WriteFile("in.jsonl", strings.Repeat(`{"id":1,"a":1}`+"\n"+`{"id":2,"b":"x"}`+"\n", 200))
	p := l.Start(l.command("--follow", "--checkpoint", "5")...)
	p.Until("the rows are committed", func() bool { return l.total(keptTable, "records") == 400 })
	before := l.Table(keptTable).MetadataLocation()
	time.Sleep(500 * time.Millisecond)
	p.Stop().Expect(0)
	l.expectDataFiles(1)
	if out := l.maintain().Expect(0).Stdout; !strings.Contains(out, "nothing to do") || l.Table(keptTable).MetadataLocation() != before {
		t.Fatalf("the idle table was changed: %s", out)
	}
}

func TestPositionsOutliveOurOwnUpkeep(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	idle := []string{"--from", "idle.jsonl", "--table", "events", "--name", "idle"}
	l.WriteFile("idle.jsonl", rig.Lines(1000, 1010))
	l.Run(idle...).Expect(0)
	l.loads(3, "--table-property", "history.expire.min-snapshots-to-keep=1", "--table-property", "history.expire.max-snapshot-age-ms=0")
	l.maintain().Expect(0)
	if n := l.Snapshots(keptTable); n > 2 {
		t.Fatalf("%d snapshots are left", n)
	}
	l.WriteFile("idle.jsonl", rig.Lines(1000, 1020))
	l.Run(idle...).Expect(0)
	l.loads(1)
	l.Audit(keptTable, rig.Want{IDs: append(rig.IDs(0, l.rows), rig.IDs(1000, 1020)...)})
}

func TestFilesOfPositionsGoWithTheirSnapshots(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	flags := append([]string{"--from", "many", "--table", "events"}, shortHistory...)
	for _, files := range []int{700, 1, 1, 1, 1, 1, 0} {
		for range files {
			l.WriteFile(fmt.Sprintf("many/%d.jsonl", l.rows), rig.Lines(l.rows, l.rows+1))
			l.rows++
		}
		l.Run(flags...).Expect(0)
		l.onDisk()
		l.maintain().Expect(0)
	}
	l.audit()
	if own, _ := filepath.Glob(filepath.Join(l.Dir, "warehouse/default/events/_ingest/*")); len(own) == 0 || len(own) > 3 {
		t.Fatalf("the files of positions are %v", own)
	}
}

func TestMaintainWorksOnAnotherEnginesTableOfFormatOne(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.Create(keptTable, rig.LinesSchema, icecat.WithProperties(iceberg.Properties{"format-version": "1", table.MaxSnapshotAgeMsKey: "1"}))
	for ; l.rows < 30; l.rows += 10 {
		l.Append(keptTable, rig.Lines(l.rows, l.rows+10))
	}
	orphan := l.orphan("events")
	before := l.onDisk()
	planned := l.maintain("--dry-run", "--sort-by", "id desc").Expect(0).Stdout
	if !strings.Contains(planned, "3 data files") || !strings.Contains(planned, "1 orphan file") || !maps.Equal(before, l.onDisk()) {
		t.Fatalf("the dry run changed something, or said only:\n%s", planned)
	}
	l.maintain("--orphan-age", "24h").Expect(2, "at least 25h")
	l.maintain("--sort-by", "nope").Expect(2, "nope")
	if l.maintain("--orphan-age", "11d").Expect(0); !isOnDisk(orphan) {
		t.Fatal("a file younger than --orphan-age was deleted")
	}

	l.maintain("--sort-by", "id desc").Expect(0)

	l.audit()
	l.expectDataFiles(1)
	if rows := l.Rows(keptTable); rows[0]["id"] != int64(29) || rows[29]["id"] != int64(0) || isOnDisk(orphan) {
		t.Fatalf("the orphan is left, or the rows are not sorted: %v", rows)
	}
}

func TestCleanUpLeavesOtherTablesAlone(t *testing.T) {
	for name, place := range map[string]func(location string) icecat.CreateTableOpt{
		"beside":        func(l string) icecat.CreateTableOpt { return icecat.WithLocation(l + "_2") },
		"nested":        func(l string) icecat.CreateTableOpt { return icecat.WithLocation(l + "/inner") },
		"among data":    func(l string) icecat.CreateTableOpt { return icecat.WithLocation(l + "/data/inner") },
		"same location": icecat.WithLocation,
		"same data folder": func(l string) icecat.CreateTableOpt {
			return icecat.WithProperties(iceberg.Properties{table.WriteDataPathKey: l + "/data"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newKeptLake(t, rig.Local(t))
			l.loads(3, shortHistory...)
			ours := l.onDisk()
			l.Create("default.other", rig.LinesSchema, place(l.Table(keptTable).Location()))
			l.Append("default.other", rig.Lines(100, 110))
			l.Run("--from", "in.jsonl", "--table", "other").Expect(0)
			if name != "same data folder" {
				l.Drop("default.other") // Now it is as a table of another catalog.
			}
			theirs := l.onDisk()
			maps.DeleteFunc(theirs, func(path, _ string) bool { return ours[path] != "" })
			orphan := l.orphan("events")
			l.onDisk()

			l.maintain().Expect(0)

			l.audit()
			after := l.onDisk()
			for path, content := range theirs {
				if after[path] != content {
					t.Errorf("%s was changed", path)
				}
			}
			if isOnDisk(orphan) != strings.HasPrefix(name, "same") {
				t.Errorf("the orphan is there: %v", isOnDisk(orphan))
			}
		})
	}
}

func TestCleanUpBesideAStreamAndAnotherEngineTakesNothingInUse(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.loads(1, shortHistory...)
	p := l.Start(l.command("--follow", "--checkpoint", "5")...)
	var foreign []int64
	for cycle := range 4 {
		for range 3 {
			l.grow()
			p.Until("the rows are committed", func() bool { return l.total(keptTable, "records") == l.rows+len(foreign) })
		}
		foreign = append(foreign, int64(1000+cycle))
		tbl := l.Append(keptTable, rig.Lines(1000+cycle, 1001+cycle))
		statistics := l.WriteFile(fmt.Sprintf("warehouse/default/events/metadata/%d.stats", cycle), "x")
		id := tbl.CurrentSnapshot().SnapshotID
		_, _, err := l.Engine().CommitTable(t.Context(), tbl.Identifier(), nil, []table.Update{
			table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: id, StatisticsPath: statistics, FileSizeInBytes: 1, BlobMetadata: []table.BlobMetadata{}}),
			table.NewSetSnapshotRefUpdate(fmt.Sprint("tag", cycle), id, table.TagRef, 0, 0, 0),
		})
		l.check(err)
		l.onDisk()
		l.maintain().Expect(0)
		if l.Audit(keptTable, rig.Want{IDs: slices.Concat(rig.IDs(0, l.rows), foreign)}); !isOnDisk(statistics) {
			t.Fatal("a statistics file was deleted")
		}
	}
	p.Stop().Expect(0)
}

func TestASnapshotFromTheFutureNeitherBlocksUpkeepNorHastensIt(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.loads(3, "--table-property", "history.expire.min-snapshots-to-keep=1", "--table-property", "history.expire.max-snapshot-age-ms=120000")
	tbl := l.Table(keptTable)
	ahead := *tbl.CurrentSnapshot()
	ahead.ParentSnapshotID, ahead.SnapshotID, ahead.SequenceNumber = new(ahead.SnapshotID), 1, ahead.SequenceNumber+1
	ahead.TimestampMs, ahead.Summary = time.Now().Add(5*time.Minute).UnixMilli(), &table.Summary{Operation: table.OpAppend}
	_, _, err := l.Engine().CommitTable(t.Context(), tbl.Identifier(), nil, []table.Update{
		table.NewAddSnapshotUpdate(&ahead), table.NewSetSnapshotRefUpdate(table.MainBranch, 1, table.BranchRef, 0, 0, 0),
	})
	l.check(err)

	l.maintain().Expect(0, "clock")

	l.audit()
	if tbl = l.Table(keptTable); l.Snapshots(keptTable) < 5 || tbl.CurrentSnapshot().Summary.Operation != table.OpReplace {
		t.Fatalf("there are %d snapshots, the last being %v", l.Snapshots(keptTable), tbl.CurrentSnapshot())
	}
	l.loads(1)
	l.audit()
}

func TestPendingRejectsAreNoOrphans(t *testing.T) {
	l := newKeptLake(t, rig.Local(t))
	l.grow()
	appendToFile(t, filepath.Join(l.Dir, "in.jsonl"), "{broken\n")
	l.Run(l.command()...).Expect(0)
	// The rejects table is put back to how a kill before its commit leaves it.
	rejects := l.Table(keptTable + "_rejects")
	_, _, err := l.Engine().CommitTable(t.Context(), rejects.Identifier(), nil, []table.Update{
		table.NewRemoveSnapshotRefUpdate(table.MainBranch),
		table.NewRemoveSnapshotsUpdate([]int64{rejects.CurrentSnapshot().SnapshotID}, false),
		table.NewRemovePropertiesUpdate([]string{"ingest.positions.main.rejects"}),
	})
	l.check(err)
	l.onDisk()
	if l.maintain().Expect(0); isOnDisk(storage.LocalPath(rejects.CurrentSnapshot().ManifestList)) {
		t.Fatal("the rejects table was not cleaned")
	}
	l.loads(1)
	l.Audit(keptTable, rig.Want{IDs: rig.IDs(0, l.rows), Read: l.rows + 1})
}
