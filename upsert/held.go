package upsert

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/bits-and-blooms/bitset"

	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/stream"
)

// noRow stands where no held row is meant.
const noRow = -1

// heldRows are the rows with unchanged cells, numbered as they arrive. They cannot be written until
// the rows that they replace are known, which is when the checkpoint before has been committed.
type heldRows struct {
	tape    tape
	batches []*heldBatch
	tags    []place
	// previous is the held row that each one replaces, if that is held too.
	previous []int32
}

type heldBatch struct {
	schema *iceberg.Schema
	rows   block
	// first is the number of the batch's first row.
	first int
	// unchanged marks rows by the field id of a top-level column.
	unchanged map[int]*bitset.BitSet
	split     string
	offsets   []int64
}

// holdBack keeps the rows with unchanged cells, and marks all rows that are not to be written now.
func (c *Checkpoint) holdBack(batch *stream.Batch, number uint32) (skipped []bool, err error) {
	held := &heldBatch{schema: batch.Schema, unchanged: map[int]*bitset.BitSet{}}
	skipped, others := make([]bool, batch.Len()), slices.Repeat([]bool{true}, batch.Len())
	copy(skipped, batch.Deletes)
	fields := batch.Schema.Fields()
	var tags []place
	for _, cell := range batch.Unchanged {
		if batch.Deletes != nil && batch.Deletes[cell.Row] {
			continue
		}
		if others[cell.Row] {
			skipped[cell.Row], others[cell.Row], tags = true, false, append(tags, placeOf(number, cell.Row))
			if batch.Spans != nil {
				held.split, held.offsets = batch.Chunk.Split, append(held.offsets, batch.Chunk.OffsetOf(batch.Spans[cell.Row]))
			}
		}
		id := fields[cell.Column].ID
		if held.unchanged[id] == nil {
			held.unchanged[id] = &bitset.BitSet{}
		}
		held.unchanged[id].Set(uint(len(tags) - 1))
	}
	if len(tags) == 0 {
		return skipped, nil
	}
	rows, err := scan.Without(batch.Rows, others)
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	w := ipc.NewWriter(&buf, ipc.WithSchema(rows.Schema()))
	if err := cmp.Or(w.Write(rows), w.Close()); err != nil {
		return nil, fmt.Errorf("keep rows with unchanged values: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &c.held
	held.first = len(h.tags)
	held.rows, err = h.tape.put(buf.Bytes())
	h.batches, h.tags, h.previous = append(h.batches, held), append(h.tags, tags...), append(h.previous, slices.Repeat([]int32{noRow}, len(tags))...)
	return skipped, err
}

func (h *heldRows) batchOf(row int) *heldBatch {
	return h.batches[sort.Search(len(h.batches), func(i int) bool { return h.batches[i].first > row })-1]
}

// source is the newest held row, from this one back, that has a value for a column; or noRow.
func (h *heldRows) source(row, id int) int {
	for ; row != noRow; row = int(h.previous[row]) {
		b := h.batchOf(row)
		if marks := b.unchanged[id]; marks == nil || !marks.Test(uint(row-b.first)) {
			break
		}
	}
	return row
}

// read gives a batch's rows in the columns of a later schema.
func (h *heldRows) read(ctx context.Context, b *heldBatch, schema *iceberg.Schema) (rows arrow.RecordBatch, err error) {
	data, err := load(&h.tape, b.rows, 0, b.rows.size, new([]byte))
	if err != nil {
		return nil, err
	}
	reader, err := ipc.NewReader(bytes.NewReader(data))
	if err == nil {
		rows, err = reader.Read()
	}
	if err == nil {
		rows, err = table.ToRequestedSchema(ctx, nullable(schema), b.schema, rows, table.SchemaOptions{IncludeFieldIDs: true})
	}
	if err != nil {
		return nil, fmt.Errorf("take up rows with unchanged values: %w", err)
	}
	return rows, nil
}

// nullable makes the top-level columns optional, as an unchanged cell holds a null.
func nullable(schema *iceberg.Schema) *iceberg.Schema {
	fields := schema.Fields()
	for i := range fields {
		fields[i].Required = false
	}
	return iceberg.NewSchema(schema.ID, fields...)
}
