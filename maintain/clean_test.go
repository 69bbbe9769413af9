package maintain

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/test/must"
)

func (f *fixture) setRef(name string, at *checkpoint.Head, kind table.RefType, maxAge int64, keep int) {
	f.update(table.NewSetSnapshotRefUpdate(name, at.Snapshot.SnapshotID, kind, maxAge, 0, keep))
}

func (f *fixture) expectSnapshots(want int) {
	f.Helper()
	if got := len(f.head().Table.Metadata().Snapshots()); got != want {
		f.Fatalf("the table has %d snapshots, not %d", got, want)
	}
}

func TestExpiryKeepsJustWhatRefsNeed(t *testing.T) {
	f := newFixture(t, catalog.Definition{Properties: forgetful})
	tagged, short := f.fill(0, 20), f.fill(20, 30)
	behind, forked := f.fill(30, 40), f.fill(40, 50)
	f.setRef("tag", tagged, table.TagRef, 0, 0)
	f.setRef("short", short, table.TagRef, 1, 0)
	f.setRef("fork", forked, table.BranchRef, 0, 2)
	f.fill(50, 70)
	f.setRef(table.MainBranch, short, table.BranchRef, 0, 0)
	f.fill(100, 120)

	f.tidy()

	f.expectSnapshots(4)
	f.expect(append(span(0, 30), span(100, 120)...))
	for end, head := range map[int64]*checkpoint.Head{20: tagged, 40: behind, 50: forked} {
		f.expect(span(0, end), table.WithSnapshotID(head.Snapshot.SnapshotID))
	}
	if f.head().Table.SnapshotByName("short") != nil {
		t.Error("a tag outlived its age")
	}
	f.expectStored()
}

func TestYoungSnapshotsStayEvenIfRolledBack(t *testing.T) {
	f := newFixture(t, catalog.Definition{Properties: props{table.MinSnapshotsToKeepKey: "1"}})
	first := f.fill(0, 10)
	f.fill(10, 30)
	f.setRef(table.MainBranch, first, table.BranchRef, 0, 0)
	f.tidy()
	f.expectSnapshots(3)
	if e := must.Get(planExpiry(f.head().Table.Metadata(), time.Now().Add(61*time.Minute))); len(e.snapshots) != 2 || e.snapshots[first.Snapshot.SnapshotID] {
		t.Fatalf("an hour later, %v expire", e.snapshots)
	}
}

func TestExpiryKeepsAFileThatWasAddedAgainAndOneFromElsewhere(t *testing.T) {
	f := newFixture(t, catalog.Definition{Properties: forgetful})
	own, imported := f.write(lines(1)), newFixture(t, catalog.Definition{}).write(lines(2))
	f.change(checkpoint.Change{Add: slices.Concat(own, imported)})
	f.change(checkpoint.Change{Remove: slices.Concat(own, imported)})
	f.change(checkpoint.Change{Add: own})
	f.tidy()
	f.expect([]int64{1})
	f.expectStored()
	must.Get(os.Stat(storage.LocalPath(imported[0].FilePath())))
}

func TestARunningPipelineExpiresInBatches(t *testing.T) {
	f := newFixture(t, catalog.Definition{Properties: forgetful})
	f.keeper = f.newKeeper(false)
	f.fill(0, 10*leastBatch)
	f.tidy()
	f.expectSnapshots(leastBatch)
	f.fill(100, 110)
	f.tidy()
	f.expectSnapshots(1)
}

func TestNothingIsDeletedWithoutGarbageCollectionOrInADryRun(t *testing.T) {
	for _, dry := range []bool{false, true} {
		f := newFixture(t, catalog.Definition{Properties: forgetful})
		if f.keeper.DryRun = dry; !dry {
			f.update(table.NewSetPropertiesUpdate(iceberg.Properties{table.GCEnabledKey: "false"}))
		}
		f.fill(0, 30)
		f.plant("data/orphan.parquet")
		f.age(10 * OrphanAge)
		before := f.stored()
		f.tidy()
		must.Do(f.keeper.Sweep(t.Context(), OrphanAge))
		after := f.stored()
		if slices.ContainsFunc(before, func(path string) bool { return !slices.Contains(after, path) }) || dry && (len(after) != len(before) || len(f.outcomes) != 4) {
			t.Fatalf("with a dry run %v, the files\n%v\nbecame\n%v\nafter %v", dry, before, after, f.outcomes)
		}
	}
}

func TestAManifestThatWasCutShortStopsAllDeletion(t *testing.T) {
	f := newFixture(t, catalog.Definition{Properties: forgetful})
	manifest := storage.LocalPath(must.Get(f.fill(0, 30).Manifests(t.Context()))[0].FilePath())
	// Avro's header and each of its blocks end with the same marker.
	content := string(must.Get(os.ReadFile(manifest)))
	must.Do(os.Truncate(manifest, int64(strings.Index(content, content[len(content)-16:])+16)))
	f.plant("data/orphan.parquet")
	f.age(10 * OrphanAge)
	before := f.stored()
	if f.keeper.Tidy(t.Context()) == nil || f.keeper.Sweep(t.Context(), OrphanAge) == nil {
		t.Error("the damage was not reported")
	}
	if after := f.stored(); slices.ContainsFunc(before, func(path string) bool { return !slices.Contains(after, path) }) {
		t.Fatalf("the files\n%v\nbecame\n%v", before, after)
	}
}

func TestOnlyOldFilesThatNothingNeedsAreOrphans(t *testing.T) {
	f := newFixture(t, catalog.Definition{})
	data := f.write(lines(1))[0]
	respelled := must.Get(iceberg.NewDataFileBuilder(f.head().Table.Spec(), iceberg.EntryContentData,
		"file:"+strings.Replace(storage.LocalPath(data.FilePath()), "/data/", "//data/", 1), iceberg.ParquetFile, nil, nil, nil, 1, data.FileSizeBytes())).Build()
	head := f.change(checkpoint.Change{Add: []iceberg.DataFile{respelled}})
	statistics := f.plant("metadata/1.stats")
	f.update(table.NewSetStatisticsUpdate(table.StatisticsFile{
		SnapshotID: head.Snapshot.SnapshotID, StatisticsPath: "file://" + statistics, FileSizeInBytes: 1, BlobMetadata: []table.BlobMetadata{},
	}))
	kept := []string{statistics, f.plant("notes.txt"), f.plant("data/_SUCCESS"), f.plant("metadata/version-hint.text")}
	for _, orphan := range []string{"data/part=1/a.parquet", "metadata/b.avro", "metadata/00001-c.metadata.json", "_ingest/d.json"} {
		f.plant(orphan)
	}
	f.age(OrphanAge + time.Minute)
	young := f.plant("data/young.parquet")
	must.Do(os.Chtimes(young, time.Time{}, time.Now().Add(time.Minute-OrphanAge)))

	must.Do(f.keeper.Sweep(t.Context(), OrphanAge))

	f.expectStored(append(kept, young)...)
}

func TestOldMetadataFilesGoWhereTheCatalogLeavesThem(t *testing.T) {
	f := newFixture(t, catalog.Definition{Properties: forgetful})
	f.update(table.NewSetPropertiesUpdate(iceberg.Properties{table.MetadataDeleteAfterCommitEnabledKey: "false"}))
	for id := range int64(14) {
		f.keeper.Saw(f.fill(id, id+1).Table)
	}
	f.update(table.NewSetPropertiesUpdate(iceberg.Properties{table.MetadataDeleteAfterCommitEnabledKey: "true"}))
	f.tidy()
	f.expectStored()
}
