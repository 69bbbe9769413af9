package stream

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// A Batch is decoded rows, as Arrow columns, and where they came from.
//
// A Batch and all that it refers to are valid only during the call that receives it: its maker
// reuses the buffers. Copy whatever must outlive the call.
type Batch struct {
	// Schema describes Rows, whose columns are those of ArrowSchema(Schema), in that order.
	Schema *iceberg.Schema
	// Rows is nil in a batch that holds only rejects.
	Rows arrow.RecordBatch

	// Chunk and Spans locate each row's record. Spans is nil where rows are the result of a query,
	// and Chunk too where that query looked across chunks.
	Chunk *Chunk
	Spans []Span

	// Deletes, if not nil, marks the rows that delete their key. Only their key columns count.
	Deletes []bool
	// Unchanged lists the cells for which a change record gave no value: each keeps the value of
	// the row that it replaces. In order of row.
	Unchanged []Cell

	Rejects []Reject
	// Tombstones counts the records without a value that were passed over, as there is no key.
	Tombstones int
}

// A Cell is one value of a batch's top-level column.
type Cell struct{ Row, Column int }

// Len is the number of rows.
func (b *Batch) Len() int {
	if b.Rows == nil {
		return 0
	}
	return int(b.Rows.NumRows())
}

// Emit hands a batch to the next stage, and returns when that stage is done with it.
type Emit func(*Batch) error

// A Reject is a record that could not be decoded, converted or placed in time.
type Reject struct {
	// Raw is the record's own bytes or, where it has none, the row as a JSON object.
	Raw    []byte
	Split  string
	Offset int64
	// Line counts from 1, and is 0 where the input has no lines.
	Line   int64
	Reason string
}

// String says where the record is and why it was refused.
func (r Reject) String() string {
	if r.Line > 0 {
		return fmt.Sprintf("%s line %d: %s", r.Split, r.Line, r.Reason)
	}
	return fmt.Sprintf("%s offset %d: %s", r.Split, r.Offset, r.Reason)
}

// ArrowSchema gives the Arrow types that hold a schema's values in a Batch.
func ArrowSchema(schema *iceberg.Schema) (*arrow.Schema, error) {
	return table.SchemaToArrowSchema(schema, nil, true, false)
}
