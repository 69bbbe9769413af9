package maintain

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/test/must"
)

// compactAround rewrites all files as one group, lets something happen, and only then commits.
func (f *fixture) compactAround(meanwhile func(*rewrite)) (done compacted) {
	base := f.head()
	files := f.contents().files
	rewrites := must.Get(f.keeper.rewriteAll(f.Context(), base, [][]scan.File{files}))
	meanwhile(rewrites[0])
	must.Do(f.keeper.replace(f.Context(), base, rewrites, &done))
	return done
}

func TestCompactionAppliesDeletesAndThenFindsNothingToDo(t *testing.T) {
	for _, version := range []string{"1", "2", "3"} {
		f := newFixture(t, catalog.Definition{PartitionBy: []string{"part"}, Properties: props{"format-version": version}})
		f.fill(0, 50)
		var gone []int64
		if version != "1" {
			gone = []int64{0, 7, 48}
			f.delete(gone...)
		}
		f.tidy()
		f.expect(without(span(0, 50), gone...))
		f.expectFiles(2, 0)
		before := f.head().Table.MetadataLocation()
		if f.tidy(); len(f.outcomes) > 0 || f.head().Table.MetadataLocation() != before {
			t.Fatalf("a second run on format %s did %v", version, f.outcomes)
		}
	}
}

func TestRowsDeletedDuringCompactionStayDeleted(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		for _, order := range []string{"", "part, id desc"} {
			f := newFixture(t, catalog.Definition{SortBy: []string{order}, Properties: props{"format-version": version}})
			f.fill(0, 60)
			// Small limits spread the rows over several outputs.
			f.update(table.NewSetPropertiesUpdate(props{table.WriteTargetFileSizeBytesKey: "300", table.ParquetRowGroupLimitKey: "17"}))
			f.delete(1, 2, 25, 59)
			late := append(span(30, 40), 0, 3, 24, 26, 58)
			done := f.compactAround(func(*rewrite) { f.delete(late...) })
			if done.inputs != 6 || done.outputs < 2 {
				t.Fatalf("the compaction did not get through as several files: %+v", done)
			}
			f.expect(without(span(0, 60), append(late, 1, 2, 25, 59)...))
		}
	}
}

func TestEqualityDeletesHoldAcrossCompaction(t *testing.T) {
	f := newFixture(t, catalog.Definition{})
	f.fill(0, 30)
	f.deleteEqual(4, 5)
	f.fill(5, 6)
	f.compactAround(func(*rewrite) { f.delete(11); f.deleteEqual(20) })
	f.expect(without(span(0, 30), 4, 11, 20))
	f.expectFiles(1, 2)
	f.tidy()
	f.expect(without(span(0, 30), 4, 11, 20))
	f.expectFiles(1, 0)
}

func TestACompactionThatWasOvertakenIsDropped(t *testing.T) {
	for name, meanwhile := range map[string]func(*fixture, *rewrite){
		"by another": func(f *fixture, _ *rewrite) { f.tidy() },
		"by an overwrite of one file": func(f *fixture, r *rewrite) {
			first := slices.IndexFunc(r.inputs, func(file scan.File) bool { return file.Sequence == 1 })
			f.change(checkpoint.Change{Add: f.write(lines(span(0, 10)...)), Remove: []iceberg.DataFile{r.inputs[first].DataFile}})
		},
		"by the age of orphans": func(_ *fixture, r *rewrite) { r.began = r.began.Add(-checkpoint.MaxFileAge - time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, catalog.Definition{})
			f.fill(0, 40)
			if done := f.compactAround(func(r *rewrite) { meanwhile(f, r) }); done.inputs != 0 {
				t.Fatalf("it was committed: %+v", done)
			}
			f.expect(span(0, 40))
			f.expectStored()
		})
	}
}

func TestARollbackDuringCompactionKeepsTheRowsThatItRestores(t *testing.T) {
	f := newFixture(t, catalog.Definition{})
	whole := f.fill(0, 30)
	f.delete(7)
	f.compactAround(func(*rewrite) {
		f.update(table.NewSetSnapshotRefUpdate(table.MainBranch, whole.Snapshot.SnapshotID, table.BranchRef, 0, 0, 0))
	})
	f.expect(span(0, 30))
}

func TestDanglingDeleteFilesAreRetired(t *testing.T) {
	f := newFixture(t, catalog.Definition{})
	f.fill(0, 10)
	f.delete(3)
	f.change(checkpoint.Change{Add: f.write(lines(1, 2)), Remove: []iceberg.DataFile{f.contents().files[0].DataFile}})
	f.expectFiles(1, 1)
	f.tidy()
	f.expectFiles(1, 0)
	f.expect([]int64{1, 2})
}

func TestCompactionKeepsRowLineage(t *testing.T) {
	f := newFixture(t, catalog.Definition{SortBy: []string{"id desc"}, Properties: props{"format-version": "3"}})
	f.fill(0, 30)
	f.delete(12)
	lineage := func() map[string]string {
		byID := map[string]string{}
		for _, row := range f.rows(table.WithRowLineage()) {
			byID[string(row["id"])] = fmt.Sprintf("%s %s", row["_row_id"], row["_last_updated_sequence_number"])
		}
		return byID
	}
	before := lineage()
	f.tidy()
	f.expectFiles(1, 0)
	if after := lineage(); before["13"] != "13 2" || !maps.Equal(before, after) {
		t.Fatalf("the lineage was\n%v\nand is\n%v", before, after)
	}
}

func TestCompactionSortsAndChangesNoValue(t *testing.T) {
	schema := must.Get(catalog.ParseSchema("id long, x double, ts timestamptz, s string, in struct<n: int>, u uuid, d decimal(20,2), m map<string,list<int>>"))
	rows := []string{
		`{"id":1,"x":"NaN","ts":"2026-01-02T01:00:00Z","s":"éb","in":{"n":-3},"u":"ff000000-0000-0000-0000-000000000000","d":"-0.01","m":[{"key":"a","value":[1,null]}]}`,
		`{"id":2,"x":0.0,"ts":"1969-12-31T23:00:00Z","s":"éa","in":{"n":5},"u":"00000000-0000-0000-0000-000000000001","d":"12.00","m":[]}`,
		`{"id":3}`,
		`{"id":4,"x":-0.0,"ts":"2026-01-02T00:00:00Z","s":"","in":{"n":null},"u":"7f000000-0000-0000-0000-000000000000","d":"-100.50"}`,
		`{"id":5,"x":-1.5,"ts":"2026-01-01T00:00:00Z","s":"z","in":{"n":0},"u":"80000000-0000-0000-0000-000000000000","d":"0.00"}`,
	}
	for order, want := range map[string][]int64{
		"x":                          {3, 5, 4, 2, 1},
		"x desc":                     {1, 2, 4, 5, 3},
		"day(ts) desc, id":           {1, 4, 5, 2, 3},
		"truncate(1, s), id":         {3, 4, 5, 1, 2},
		"in.n nulls last, id desc":   {1, 5, 2, 4, 3},
		"truncate(10, in.n), id":     {3, 4, 1, 2, 5},
		"u":                          {3, 2, 4, 5, 1},
		"truncate(100, d)":           {3, 4, 1, 5, 2},
		"bucket(1, u) desc, id desc": {5, 4, 2, 1, 3},
	} {
		f := newFixture(t, catalog.Definition{Schema: schema, SortBy: []string{order}})
		f.change(checkpoint.Change{Add: append(f.write(strings.Join(rows[:3], "")), f.write(strings.Join(rows[3:], ""))...)})
		values := func() (all []string) {
			for _, row := range f.rows() {
				all = append(all, fmt.Sprintf("%s", row))
			}
			return slices.Sorted(slices.Values(all))
		}
		before := values()
		f.tidy()
		if got := f.ids(); !slices.Equal(got, want) {
			t.Errorf("by %s the order is %v, not %v", order, got, want)
		}
		if after := values(); !slices.Equal(before, after) {
			t.Errorf("by %s the rows were\n%v\nand are\n%v", order, before, after)
		}
	}
}

func TestADamagedFileHoldsUpOnlyItsPartition(t *testing.T) {
	f := newFixture(t, catalog.Definition{PartitionBy: []string{"part"}})
	f.fill(0, 30)
	damaged := storage.LocalPath(f.contents().files[0].FilePath())
	must.Do(os.Truncate(damaged, 20))
	if err := f.keeper.Tidy(t.Context()); err == nil || !strings.Contains(err.Error(), damaged) {
		t.Fatalf("the error does not name the file: %v", err)
	}
	f.expectFiles(4, 0)
}

func TestOneInstanceAtATimeDoesUpkeep(t *testing.T) {
	f := newFixture(t, catalog.Definition{})
	first, second := f.newKeeper(false), f.newKeeper(false)
	f.fill(0, 160)
	must.Do(first.Tidy(t.Context()))
	f.expectFiles(1, 0)
	f.fill(160, 320)
	must.Do(second.Tidy(t.Context()))
	f.expectFiles(17, 0)
	first.Release(t.Context())
	must.Do(second.Tidy(t.Context()))
	f.expectFiles(2, 0)
}

// A sized file has only a size.
type sized struct {
	iceberg.DataFile
	rows, bytes int64
	rewrites    int
}

func (s *sized) Count() int64         { return s.rows }
func (s *sized) FileSizeBytes() int64 { return s.bytes }

func TestTiersKeepFewFilesAndRewriteRowsAFewTimes(t *testing.T) {
	const target = 512 << 20
	for _, mostRows := range []int64{3, 5000, 500_000} {
		random := rand.New(rand.NewPCG(uint64(mostRows), 0))
		var small []scan.File
		plan := func() [][]scan.File {
			candidates := make([]candidate, len(small))
			for i, f := range small {
				candidates[i] = busy.weigh(f)
			}
			return busy.group(candidates, target)
		}
		for commit := range 20_000 {
			rows := 1 + random.Int64N(mostRows)
			if small = append(small, scan.File{DataFile: &sized{rows: rows, bytes: 1000 + 30*rows}}); commit%8 != 0 {
				continue
			}
			for _, group := range plan() {
				merged := &sized{}
				for _, f := range group {
					merged.rows, merged.rewrites = merged.rows+f.Count(), max(merged.rewrites, f.DataFile.(*sized).rewrites+1)
					small = slices.DeleteFunc(small, func(other scan.File) bool { return other.DataFile == f.DataFile })
				}
				if merged.bytes = 1000 + 30*merged.rows; merged.bytes <= target/2 {
					small = append(small, scan.File{DataFile: merged})
				}
				if merged.rewrites > 5 {
					t.Fatalf("with up to %d rows a commit, a row was rewritten %d times", mostRows, merged.rewrites)
				}
			}
			if len(small) > 60 || len(plan()) > 0 {
				t.Fatalf("with up to %d rows a commit, %d small files are left, and %d groups are still due", mostRows, len(small), len(plan()))
			}
		}
	}
}
