package upsert

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/writer"
)

// inTable is the base of a patch for which no row of the table has been found.
const inTable = ^place(0)

// A patch is a held row that is the last record of its key. A checkpoint keeps them in order of key.
type patch struct {
	key scan.Hash
	// base is the written row that has the cells which the held rows of this key all leave unchanged.
	base place
	row  uint32
	// fromTable says that the base is not of this checkpoint, and so depends on the head.
	fromTable bool
}

func (p *patch) hasBase() bool { return p.base != inTable && p.base.file() != nowhere }

// rebase tells a key's patch of a row in the table. Of several, the newest counts.
func (c *Checkpoint) rebase(found entry) {
	p := &c.patches[sort.Search(len(c.patches), func(i int) bool { return !less(c.patches[i].key, found.key) })]
	if !p.fromTable {
		return
	}
	files := c.index.files
	if p.base == inTable || cmp.Or(cmp.Compare(files[found.place.file()].Sequence, files[p.base.file()].Sequence), cmp.Compare(found.place, p.base)) > 0 {
		p.base, c.filled = found.place, nil
	}
}

// lacking names a column of those given for which a patch has no value at all.
func (c *Checkpoint) lacking(p patch, fields []iceberg.NestedField) string {
	for _, field := range fields {
		if !p.hasBase() && c.held.source(int(p.row), field.ID) == noRow {
			return field.Name
		}
	}
	return ""
}

// unchanged lists the columns that some held row leaves unchanged, and of those the required ones.
func (c *Checkpoint) unchanged(schema *iceberg.Schema) (all, required []iceberg.NestedField) {
	for _, field := range schema.Fields() {
		if slices.ContainsFunc(c.held.batches, func(b *heldBatch) bool { return b.unchanged[field.ID] != nil }) {
			if all = append(all, field); field.Required {
				required = append(required, field)
			}
		}
	}
	return all, required
}

// Rejects gives up the records that leave a required column unchanged in a row that does not exist.
// It follows Close, and asks for the head only if there may be such records.
func (c *Checkpoint) Rejects(ctx context.Context, schema *iceberg.Schema, load func(context.Context) (*checkpoint.Head, error)) ([]stream.Reject, error) {
	_, required := c.unchanged(schema)
	if len(required) == 0 || len(c.patches) == 0 {
		return nil, nil
	}
	head, err := load(ctx)
	if err != nil {
		return nil, err
	}
	c.index.mu.Lock()
	defer c.index.mu.Unlock()
	if err := c.lookUp(ctx, head); err != nil {
		return nil, err
	}
	refused := slices.DeleteFunc(slices.Clone(c.patches), func(p patch) bool { return c.lacking(p, required) == "" })
	slices.SortFunc(refused, byRow)
	var rejects []stream.Reject
	var batch *heldBatch
	var rows arrow.RecordBatch
	var json *render.JSON
	for _, p := range refused {
		if b := c.held.batchOf(int(p.row)); b != batch {
			if rows, err = c.held.read(ctx, b, b.schema); err != nil {
				return nil, err
			}
			batch, json = b, render.NewJSON(rows.Schema())
		}
		row := int(p.row) - batch.first
		reject := stream.Reject{Raw: json.Append(nil, rows, row), Split: batch.split,
			Reason: fmt.Sprintf("the change event leaves the required column %s unchanged, but the table has no row with its key", c.lacking(p, required))}
		if batch.offsets != nil {
			reject.Offset = batch.offsets[row]
		}
		rejects = append(rejects, reject)
		// From now on the record only deletes, whatever a later head holds.
		i := sort.Search(len(c.patches), func(i int) bool { return !less(c.patches[i].key, p.key) })
		c.patches[i].fromTable = false
	}
	return rejects, nil
}

func byRow(a, b patch) int { return cmp.Compare(a.row, b.row) }

// fill writes the patches as whole rows. It takes up as many held batches at a time as fit in memory.
func (c *Checkpoint) fill(ctx context.Context, head *checkpoint.Head) ([]iceberg.DataFile, error) {
	f := &filler{Checkpoint: c, schema: head.Table.Schema(), bases: maps.Clone(c.index.files)}
	for _, own := range c.files {
		f.bases[own.number] = own.file
	}
	var err error
	if f.reader, err = scan.NewReader(ctx, head.Table); err != nil {
		return nil, err
	}
	if f.out, err = c.index.pool.New(ctx, head.Table, writer.Options{Schema: f.schema, Parallelism: 1}); err != nil {
		return nil, err
	}
	defer f.out.Abort()
	var required []iceberg.NestedField
	f.open, required = c.unchanged(f.schema)
	// What lacks a required value was rejected, or another writer has just deleted its row.
	patches := slices.DeleteFunc(slices.Clone(c.patches), func(p patch) bool { return c.lacking(p, required) != "" })
	slices.SortFunc(patches, byRow)
	for len(patches) > 0 {
		n, err := f.takeUp(ctx, patches)
		if err == nil {
			err = f.complete(ctx, patches[:n])
		}
		if err != nil {
			return nil, err
		}
		patches = patches[n:]
	}
	files, err := f.out.Close(ctx)
	return append([]iceberg.DataFile{}, files...), err
}

// A filler puts rows together from held rows and their bases.
type filler struct {
	*Checkpoint
	schema *iceberg.Schema
	// open are the columns that may have to come from elsewhere.
	open   []iceberg.NestedField
	bases  map[uint32]*file
	reader *scan.Reader
	out    *writer.Writer

	// columns holds a null and then the rows of some held batches, each from its entry in starts.
	columns []arrow.Array
	starts  map[*heldBatch]int
	arrow   *arrow.Schema
}

// takeUp reads the held batches that the first n patches need.
func (f *filler) takeUp(ctx context.Context, patches []patch) (n int, err error) {
	var parts [][]arrow.Array
	f.starts = map[*heldBatch]int{}
	rows, size := 1, int64(0)
	need := func(row int) error {
		if row == noRow || f.starts[f.held.batchOf(row)] > 0 {
			return nil
		}
		b := f.held.batchOf(row)
		read, err := f.held.read(ctx, b, f.schema)
		if err != nil {
			return err
		}
		for i, column := range read.Columns() {
			if i == len(parts) {
				parts = append(parts, []arrow.Array{array.MakeArrayOfNull(memory.DefaultAllocator, column.DataType(), 1)})
			}
			parts[i] = append(parts[i], column)
		}
		f.arrow, f.starts[b], rows, size = read.Schema(), rows, rows+int(read.NumRows()), size+int64(b.rows.size)
		return nil
	}
	// The batch that fills the memory is finished, or each of its rows would take it up again.
	for ; n < len(patches) && (size < f.index.working/4 || f.starts[f.held.batchOf(int(patches[n].row))] > 0 && size < f.index.working); n++ {
		err := need(int(patches[n].row))
		for _, field := range f.open {
			err = cmp.Or(err, need(f.held.source(int(patches[n].row), field.ID)))
		}
		if err != nil {
			return 0, err
		}
	}
	f.columns = make([]arrow.Array, len(parts))
	for i := 0; i < len(parts) && err == nil; i++ {
		f.columns[i], err = array.Concatenate(parts[i], memory.DefaultAllocator)
	}
	return n, err
}

// complete writes patches, reading each of their base files once.
func (f *filler) complete(ctx context.Context, patches []patch) error {
	var whole []patch
	byFile := map[uint32][]patch{}
	for _, p := range patches {
		needsBase := slices.ContainsFunc(f.open, func(field iceberg.NestedField) bool { return f.held.source(int(p.row), field.ID) == noRow })
		if needsBase && p.hasBase() {
			byFile[p.base.file()] = append(byFile[p.base.file()], p)
			continue
		}
		if whole = append(whole, p); needsBase {
			f.index.warnOnce.Do(func() {
				slog.Warn("a change event leaves a value unchanged, but the table has no row with its key, so the value is null; take a new snapshot of the source table to fill it in",
					"column", f.lacking(p, f.open))
			})
		}
	}
	for some := range slices.Chunk(whole, blockEntries) {
		if err := f.write(ctx, some, scan.Batch{}); err != nil {
			return err
		}
	}
	open := nullable(iceberg.NewSchema(0, f.open...))
	for number, patches := range byFile {
		slices.SortFunc(patches, func(a, b patch) int { return cmp.Compare(a.base, b.base) })
		positions := make([]int64, len(patches))
		for i, p := range patches {
			positions[i] = int64(p.base.row())
		}
		err := f.reader.Columns(ctx, f.bases[number].File, open, positions, func(base scan.Batch) error {
			from, _ := slices.BinarySearch(positions, base.First)
			to, _ := slices.BinarySearch(positions, base.First+base.Rows.NumRows())
			return f.write(ctx, patches[from:to], base)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// write writes patches whose bases are all in one batch, or which need none.
func (f *filler) write(ctx context.Context, patches []patch, base scan.Batch) (err error) {
	if len(patches) == 0 {
		return nil
	}
	columns := make([]arrow.Array, len(f.columns))
	for i, field := range f.schema.Fields() {
		open := slices.IndexFunc(f.open, func(other iceberg.NestedField) bool { return other.ID == field.ID })
		// picks are rows of the held values, and then of those followed by the base's.
		held, picks := make([]int32, len(patches)), make([]int32, len(patches))
		for j, p := range patches {
			picks[j] = int32(j)
			if row := f.held.source(int(p.row), field.ID); row != noRow {
				b := f.held.batchOf(row)
				held[j] = int32(f.starts[b] + row - b.first)
			} else if base.Rows != nil {
				picks[j] = int32(int64(len(patches)) + int64(p.base.row()) - base.First)
			}
		}
		columns[i], err = scan.Take(f.columns[i], held)
		if err == nil && open >= 0 && base.Rows != nil {
			if columns[i], err = array.Concatenate([]arrow.Array{columns[i], base.Rows.Column(open)}, memory.DefaultAllocator); err == nil {
				columns[i], err = scan.Take(columns[i], picks)
			}
		}
		if err != nil {
			return fmt.Errorf("fill in the unchanged values of %s: %w", field.Name, err)
		}
	}
	return f.out.Write(ctx, array.NewRecordBatch(f.arrow, columns, int64(len(patches))))
}
