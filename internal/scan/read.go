package scan

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// A Reader reads the files of one table. It is safe for concurrent use. It remembers the delete files
// that apply to several data files, so make a new one for each piece of work.
type Reader struct {
	fs     iceio.IO
	meta   table.Metadata
	shared sync.Map
}

// NewReader reads with the table's storage, schemas and name mapping.
func NewReader(ctx context.Context, tbl *table.Table) (*Reader, error) {
	fs, err := tbl.FS(ctx)
	return &Reader{fs: fs, meta: tbl.Metadata()}, err
}

// A Batch is consecutive rows of a file. It is the caller's to keep, and needs no Release.
type Batch struct {
	// Rows has the columns of stream.ArrowSchema for the schema that was asked for.
	Rows arrow.RecordBatch
	// First is the first row's position in the file.
	First int64
	// Deleted marks the deleted rows. It is nil if there are none.
	Deleted []bool
}

// Live gives the rows that are not deleted.
func (b Batch) Live() (arrow.RecordBatch, error) { return Without(b.Rows, b.Deleted) }

// Without leaves out the marked rows. The result may share memory with rows.
func Without(rows arrow.RecordBatch, marked []bool) (arrow.RecordBatch, error) {
	if !slices.Contains(marked, true) {
		return rows, nil
	}
	var kept []int32
	for row, mark := range marked {
		if !mark {
			kept = append(kept, int32(row))
		}
	}
	columns := make([]arrow.Array, rows.NumCols())
	for i, column := range rows.Columns() {
		var err error
		if columns[i], err = Take(column, kept); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(rows.Schema(), columns, int64(len(kept))), nil
}

// Read passes on all rows of a file, in order, and says which are deleted.
//
// Columns are found by field id or name mapping, and promoted to the schema's types. One that the
// file lacks has its identity partition's value, its initial default or null. The schema may hold
// iceberg.RowID and iceberg.LastUpdatedSequenceNumber, which get their inherited values.
func (r *Reader) Read(ctx context.Context, f File, schema *iceberg.Schema, each func(Batch) error) error {
	deleted, err := r.Deleted(ctx, f)
	if err != nil {
		return err
	}
	return r.Columns(ctx, f, schema, nil, func(b Batch) error {
		first, end := uint(b.First), uint(b.First+b.Rows.NumRows())
		for at, ok := deleted.NextSet(first); ok && at < end; at, ok = deleted.NextSet(at + 1) {
			if b.Deleted == nil {
				b.Deleted = make([]bool, end-first)
			}
			b.Deleted[at-first] = true
		}
		return each(b)
	})
}

// inherit fills in the row lineage that a file leaves to its manifest entry.
func inherit(f File, schema *iceberg.Schema, b Batch) (arrow.RecordBatch, error) {
	rows := b.Rows
	for i, field := range schema.Fields() {
		if !iceberg.IsMetadataColumn(field.ID) || rows.Column(i).NullN() == 0 || f.FirstRowID() == nil {
			continue
		}
		value, step := f.Sequence, int64(0)
		if field.ID == iceberg.RowIDFieldID {
			value, step = *f.FirstRowID()+b.First, 1
		}
		stored, filled := rows.Column(i).(*array.Int64), array.NewInt64Builder(memory.DefaultAllocator)
		filled.Reserve(stored.Len())
		for row := range stored.Len() {
			if stored.IsNull(row) {
				filled.UnsafeAppend(value + step*int64(row))
			} else {
				filled.UnsafeAppend(stored.Value(row))
			}
		}
		var err error
		if rows, err = rows.SetColumn(i, filled.NewArray()); err != nil {
			return nil, err
		}
	}
	return rows, nil
}
