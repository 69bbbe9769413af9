package upsert

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

const plenty = 64 << 20

// numbers makes the next chunk's batch for a table of two longs.
func (f *fixture) numbers(schema *iceberg.Schema, ids []int64, value int64) *stream.Batch {
	column := func(values []int64) arrow.Array {
		b := array.NewInt64Builder(memory.DefaultAllocator)
		b.AppendValues(values, nil)
		return b.NewArray()
	}
	rows := array.NewRecordBatch(must.Get(stream.ArrowSchema(schema)), []arrow.Array{column(ids), column(slices.Repeat([]int64{value}, len(ids)))}, int64(len(ids)))
	return &stream.Batch{Schema: schema, Rows: rows, Chunk: &stream.Chunk{Sequence: f.chunks.Add(1)}}
}

func (f *fixture) expectNumbers(want map[int64]int64) {
	f.Helper()
	_, batches, err := f.head().Table.Scan().ToArrowRecords(f.Context())
	must.Do(err)
	seen := map[int64]bool{}
	for batch, err := range batches {
		values := must.Get(batch, err).Column(1).(*array.Int64)
		for i, id := range batch.Column(0).(*array.Int64).Int64Values() {
			if value, ok := want[id]; !ok || seen[id] || value != values.Value(i) {
				f.Fatalf("key %d has the value %d, not %d (seen before: %t)", id, values.Value(i), value, seen[id])
			}
			seen[id] = true
		}
	}
	if len(seen) != len(want) {
		f.Fatalf("the table has %d keys, not %d", len(seen), len(want))
	}
}

func span(first, end int64) (ids []int64) {
	for id := first; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

func TestAnIndexFarPastItsMemoryStaysRightAndLeavesNoFile(t *testing.T) {
	f := newFixture(t, "id long, value long", 2, 256<<10, "bucket(3, id)")
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	random, want, schema := rand.New(rand.NewPCG(1, 0)), map[int64]int64{}, f.head().Table.Schema()
	for round, size := range []int{3000, 3000, 1, 2000, 1} {
		var batches []*stream.Batch
		for range 20 {
			ids, value := make([]int64, size), random.Int64()
			for i := range ids {
				ids[i] = random.Int64N(80_000) >> (20 * random.IntN(2) * random.IntN(2)) // Key 0 is hot.
				want[ids[i]] = value
			}
			batches = append(batches, f.numbers(schema, ids, value))
		}
		random.Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
		f.commit(f.write(batches...))
		f.expectNumbers(want)
		if used := f.index.memory.used.Load(); used > f.memory {
			t.Fatalf("the index holds %d bytes", used)
		}
		if round == 2 {
			f.restart()
		}
	}
	if !slices.ContainsFunc(f.index.runs, func(r *run) bool { return r.tape.stored > 0 }) {
		t.Error("nothing went to disk")
	}
	if left := must.Get(os.ReadDir(scratch)); len(left) > 0 {
		t.Errorf("a kill would leave %v", left)
	}
}

func TestAMissingTemporaryFolderIsNamed(t *testing.T) {
	f := newFixture(t, columns, 2, 0)
	batch := f.batch(f.head().Table.Schema(), put(1, "a"))
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if _, _, err := f.index.Begin().Note(batch); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Fatalf("got %v", err)
	}
}

func TestBatchesOfOneChunkAndWithoutOneKeepTheirOrder(t *testing.T) {
	f := newFixture(t, columns, 2, plenty)
	schema := f.head().Table.Schema()
	early, first, second := f.batch(schema, put(1, "early")), f.batch(schema, put(1, "first")), f.batch(schema, put(1, "second"))
	second.Chunk = first.Chunk
	f.commit(f.write(first, second, early))
	f.expect(put(1, "second").row)

	batches := []*stream.Batch{f.batch(schema, put(1, "a")), f.batch(schema, put(1, "b")), f.batch(schema, put(1, "c"))}
	batches[1].Chunk, batches[2].Chunk = nil, nil
	f.commit(f.write(batches...))
	f.expect(put(1, "c").row)
}

func TestOwnFilesAreNeverReadBack(t *testing.T) {
	f := newFixture(t, columns, 2, plenty)
	f.upsert(put(1, "a"), put(2, "a"), put(3, "a"), put(3, "b"))
	hidden := f.files()[0]
	paths := []string{storage.LocalPath(hidden.FilePath()), storage.LocalPath(hidden.Deletes[0].FilePath())}
	for _, path := range paths {
		must.Do(os.Rename(path, path+".away"))
	}
	f.upsert(put(1, "c"))
	f.upsert(put(3, "d"))
	for _, path := range paths {
		must.Do(os.Rename(path+".away", path))
	}
	f.expect(put(1, "c").row, put(2, "a").row, put(3, "d").row)
}

func TestAFileKeepsOneDeleteFileAndGoesWithItsLastRow(t *testing.T) {
	for _, version := range []int{2, 3} {
		f := newFixture(t, columns, version, plenty)
		f.upsert(put(1, "a"), put(2, "a"), put(3, "a"))
		for id := range int64(2) {
			head := f.upsert(record{ID: id + 1, deletes: true})
			if entries := must.Get(head.Files(t.Context())); len(entries) != 2 || f.files()[0].Deletes[0].Count() != id+1 {
				t.Fatalf("version %d: %d files after %d deletes", version, len(entries), id+1)
			}
		}
		if entries := must.Get(f.upsert(put(3, "b")).Files(t.Context())); len(entries) != 1 {
			t.Fatalf("version %d: %d files for one row", version, len(entries))
		}
		f.expect(put(3, "b").row)
	}
}

func TestALargeDeleteFileIsNotRewrittenForAFewRows(t *testing.T) {
	f := newFixture(t, "id long, value long", 2, plenty)
	schema, want := f.head().Table.Schema(), map[int64]int64{}
	for value, ids := range [][]int64{span(0, 80_000), span(0, 70_000), {70_001}, {70_002}, {70_003}} {
		f.commit(f.write(f.numbers(schema, ids, int64(value))))
		for _, id := range ids {
			want[id] = int64(value)
		}
	}
	var counts []int64
	for _, file := range f.files() {
		for _, deletes := range file.Deletes {
			counts = append(counts, deletes.Count())
		}
	}
	if slices.Sort(counts); !slices.Equal(counts, []int64{3, 70_000}) {
		t.Errorf("the delete files have %v rows", counts)
	}
	f.expectNumbers(want)
}

func TestAnUpgradeToVectorsKeepsThePositionDeletes(t *testing.T) {
	f := newFixture(t, columns, 2, plenty)
	f.upsert(put(1, "a"), put(2, "a"), put(3, "a"))
	f.upsert(put(1, "b"))
	c := f.write(f.batch(f.head().Table.Schema(), put(2, "b")))
	_, _, err := c.Changes(t.Context(), f.head())
	must.Do(err)
	must.Get(f.cat.Commit(t.Context(), f.head().Table, nil, []table.Update{table.NewUpgradeFormatVersionUpdate(3)}))
	for _, entry := range must.Get(f.commit(c).Files(t.Context())) {
		if file := entry.DataFile(); file.ContentType() != iceberg.EntryContentData && file.FileFormat() != iceberg.PuffinFile {
			t.Errorf("%s is still listed", file.FilePath())
		}
	}
	f.expect(put(1, "b").row, put(2, "b").row, put(3, "a").row)
}

func TestARetryAfterAnUnrelatedCommitWritesNothingAgain(t *testing.T) {
	f := newFixture(t, columns, 2, plenty)
	f.upsert(put(1, "a"), put(2, "a"))
	c := f.write(f.batch(f.head().Table.Schema(), record{ID: 1, keepsText: true}))
	first, _, err := c.Changes(t.Context(), f.head())
	must.Do(err)
	f.append(put(9, "other").row)
	again, _, err := c.Changes(t.Context(), f.head())
	if must.Do(err); len(first) != 2 || !checkpoint.SameFiles(first, again) {
		t.Fatalf("the attempts add %v and %v", first, again)
	}
}

func TestKeysAndUnchangedValuesOutlastAWiderSchema(t *testing.T) {
	f := newFixture(t, "id int, part int, text string", 2, plenty)
	f.upsert(put(1, "a"), put(2, "a"))
	narrow := f.head().Table.Schema()
	wide := must.Get(f.cat.Widen(t.Context(), f.head().Table, must.Get(catalog.ParseSchema(columns)))).Schema()
	tagged := record{ID: 2, Tags: []string{"t"}, keepsText: true}
	f.commit(f.write(f.batch(narrow, record{ID: 1, Part: 7, keepsText: true}, put(2, "b")), f.batch(wide, tagged)))
	f.expect(row{ID: 1, Part: 7, Text: new("a")}, row{ID: 2, Text: new("b"), Tags: []string{"t"}})
}

func TestARequiredValueThatNoRowHasIsAReject(t *testing.T) {
	f := newFixture(t, "id long, part int, text string not null", 2, plenty)
	schema := f.head().Table.Schema()
	f.upsert(put(1, "a"))
	c := f.write(f.batch(schema, record{ID: 1, Part: 5, keepsText: true}, record{ID: 2, keepsText: true}))
	rejects := must.Get(c.Rejects(t.Context(), schema, func(context.Context) (*checkpoint.Head, error) { return f.head(), nil }))
	if len(rejects) != 1 || !strings.Contains(string(rejects[0].Raw), `"id":2`) || !strings.Contains(rejects[0].Reason, "column text") {
		t.Fatalf("the rejects are %v", rejects)
	}
	f.commit(c)
	f.expect(row{ID: 1, Part: 5, Text: new("a")})
}

func TestManyUnchangedValuesAreFilledInLittleMemory(t *testing.T) {
	f := newFixture(t, columns, 2, 0)
	schema := f.head().Table.Schema()
	var want []row
	var inserts, updates []*stream.Batch
	for ids := range slices.Chunk(span(0, 3000), 100) {
		var before, after []record
		for _, id := range ids {
			before, after = append(before, put(id, fmt.Sprint(id))), append(after, record{ID: 2999 - id, Part: 1, keepsText: true})
			want = append(want, row{ID: id, Part: 1, Text: new(fmt.Sprint(id))})
		}
		inserts, updates = append(inserts, f.batch(schema, before...)), append(updates, f.batch(schema, after...))
	}
	f.commit(f.write(inserts...))
	f.commit(f.write(updates...))
	f.expect(want...)
}

func TestTheIndexDoesNotGrowWithUpdates(t *testing.T) {
	f := newFixture(t, "id long, value long", 2, plenty)
	for value := range int64(40) {
		f.commit(f.write(f.numbers(f.head().Table.Schema(), span(value%5*100, value%5*100+150), value)))
		entries := 0
		for _, r := range f.index.runs {
			entries += r.count
		}
		if entries > 2*550 || len(f.index.runs) > 4 {
			t.Fatalf("%d entries in %d runs for 550 keys", entries, len(f.index.runs))
		}
	}
}

func TestJoinFindsKeysThatShareTheirUpperHalfAcrossPages(t *testing.T) {
	ix := NewIndex(nil, nil, 0)
	all, keys := ix.newRun(), ix.newRun()
	defer all.tape.free()
	defer keys.tape.free()
	for i := range uint64(3 * blockEntries) {
		must.Do(all.add(entry{scan.Hash{Hi: i / 1000, Lo: i / 300}, place(i)}))
	}
	must.Do(keys.add(entry{key: scan.Hash{Hi: 4, Lo: 14}}))
	must.Do(all.finish())
	must.Do(keys.finish())
	var found []int64
	must.Do(join(t.Context(), keys, all, func(_, e entry) { found = append(found, int64(e.place)) }))
	if !slices.Equal(found, span(4200, 4500)) {
		t.Fatalf("found %v", found)
	}
}
