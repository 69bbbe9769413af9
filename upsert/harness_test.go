package upsert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/writer"
)

const columns = "id long, part int, text string, tags list<string>"

type row struct {
	ID   int64    `json:"id"`
	Part int      `json:"part"`
	Text *string  `json:"text"`
	Tags []string `json:"tags"`
}

func (r row) String() string { return string(must.Get(json.Marshal(r))) }

// A record is a row, a delete of its key, or a row that leaves some columns as they were.
type record struct {
	row
	deletes, keepsText, keepsTags bool
}

func put(id int64, text string) record { return record{ID: id, Text: &text} }

type fixture struct {
	*testing.T
	cat    *catalog.Catalog
	branch *checkpoint.Branch
	pool   *writer.Pool
	index  *Index
	memory int64
	chunks atomic.Int64
}

func newFixture(t *testing.T, schema string, version int, memory int64, partitionBy ...string) *fixture {
	cat := must.Get(catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir()}))
	tbl := must.Get(cat.Create(t.Context(), catalog.Identifier("db", "t"), catalog.Definition{
		Schema: must.Get(catalog.ParseSchema(schema)), Key: []string{"id"}, PartitionBy: partitionBy,
		Properties: map[string]string{table.PropertyFormatVersion: fmt.Sprint(version)},
	}))
	f := &fixture{T: t, cat: cat, branch: checkpoint.NewBranch(cat, tbl, table.MainBranch), pool: writer.NewPool(64 << 20), memory: memory}
	f.restart()
	t.Cleanup(func() {
		f.index.Close()
		if used := f.index.memory.used.Load(); used != 0 {
			t.Errorf("the closed index still counts %d bytes", used)
		}
		_ = cat.Close()
	})
	return f
}

func (f *fixture) restart() {
	if f.index != nil {
		f.index.Close()
	}
	f.index = NewIndex(f.pool, []int{1}, f.memory)
}

func (f *fixture) head() *checkpoint.Head { return must.Get(f.branch.Load(f.Context())) }

func toArrow[T any](schema *iceberg.Schema, rows []T) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, must.Get(stream.ArrowSchema(schema)), strings.NewReader(string(must.Get(json.Marshal(rows)))))
	return must.Get(batch, err)
}

// batch makes the next chunk's batch.
func (f *fixture) batch(schema *iceberg.Schema, records ...record) *stream.Batch {
	b := &stream.Batch{Schema: schema, Chunk: &stream.Chunk{Split: "s", Sequence: f.chunks.Add(1)}}
	var rows []row
	for i, r := range records {
		if r.keepsText {
			r.Text, b.Unchanged = nil, append(b.Unchanged, stream.Cell{Row: i, Column: 2})
		}
		if r.keepsTags {
			r.Tags, b.Unchanged = nil, append(b.Unchanged, stream.Cell{Row: i, Column: 3})
		}
		rows, b.Deletes = append(rows, r.row), append(b.Deletes, r.deletes)
	}
	b.Rows = toArrow(nullable(schema), rows)
	return b
}

// write takes batches through a checkpoint, up to its commit.
func (f *fixture) write(batches ...*stream.Batch) *Checkpoint {
	c := f.index.Begin()
	writers := map[*iceberg.Schema]*writer.Writer{}
	for _, b := range batches {
		if writers[b.Schema] == nil {
			writers[b.Schema] = must.Get(f.pool.New(f.Context(), f.head().Table, writer.Options{Schema: b.Schema, OnFile: c.OnFile}))
		}
		rows, tags, err := c.Note(b)
		must.Do(err)
		must.Do(writers[b.Schema].WriteTagged(f.Context(), rows, tags))
	}
	for _, w := range writers {
		must.Get(w.Close(f.Context()))
	}
	must.Do(c.Close(f.Context()))
	return c
}

func (f *fixture) commit(c *Checkpoint) *checkpoint.Head {
	return must.Get(f.branch.Commit(f.Context(), func(ctx context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
		add, remove, err := c.Changes(ctx, at.Head)
		return &checkpoint.Change{Add: add, Remove: remove}, err
	}))
}

func (f *fixture) upsert(records ...record) *checkpoint.Head {
	return f.commit(f.write(f.batch(f.head().Table.Schema(), records...)))
}

func (f *fixture) change(change checkpoint.Change) {
	must.Get(f.branch.Commit(f.Context(), func(context.Context, *checkpoint.Attempt) (*checkpoint.Change, error) { return &change, nil }))
}

func (f *fixture) files() []scan.File {
	head := f.head()
	return scan.Plan(head.Table.Metadata(), must.Get(head.Files(f.Context())))
}

// rows reads the table with iceberg-go's scanner.
func (f *fixture) rows() (rows []row) {
	_, batches, err := f.head().Table.Scan().ToArrowRecords(f.Context())
	must.Do(err)
	for batch, err := range batches {
		var some []row
		must.Do(json.Unmarshal(must.Get(must.Get(batch, err).MarshalJSON()), &some))
		rows = append(rows, some...)
	}
	return rows
}

func (f *fixture) expect(want ...row) {
	f.Helper()
	text := func(rows []row) (lines []string) {
		for _, r := range rows {
			lines = append(lines, r.String())
		}
		slices.Sort(lines)
		return lines
	}
	if got, want := text(f.rows()), text(want); !slices.Equal(got, want) {
		f.Fatalf("the table holds\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// What other writers do.

func (f *fixture) dataFiles(rows []row) []iceberg.DataFile {
	tbl := f.head().Table
	w := must.Get(f.pool.New(f.Context(), tbl, writer.Options{}))
	if len(rows) > 0 {
		must.Do(w.Write(f.Context(), toArrow(tbl.Schema(), rows)))
	}
	return must.Get(w.Close(f.Context()))
}

func (f *fixture) append(rows ...row) { f.change(checkpoint.Change{Add: f.dataFiles(rows)}) }

func (f *fixture) compact() {
	change := checkpoint.Change{Add: f.dataFiles(f.rows()), Rewrite: true}
	for _, entry := range must.Get(f.head().Files(f.Context())) {
		change.Remove = append(change.Remove, entry.DataFile())
	}
	f.change(change)
}

// deleteEqual commits an equality delete for each row, in the row's partition.
func (f *fixture) deleteEqual(rows ...row) {
	tbl := f.head().Table
	var change checkpoint.Change
	for _, data := range f.dataFiles(rows) {
		change.Add = append(change.Add, must.Get(iceberg.NewDataFileBuilder(tbl.Spec(), iceberg.EntryContentEqDeletes, data.FilePath(),
			iceberg.ParquetFile, data.Partition(), nil, nil, data.Count(), data.FileSizeBytes())).EqualityFieldIDs([]int{1}).Build())
	}
	f.change(change)
}

func (f *fixture) rollBack(to *checkpoint.Head) {
	update := table.NewSetSnapshotRefUpdate(table.MainBranch, to.Snapshot.SnapshotID, table.BranchRef, 0, 0, 0)
	must.Get(f.cat.Commit(f.Context(), f.head().Table, nil, []table.Update{update}))
}
