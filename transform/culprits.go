package transform

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// culprits finds the held rows on which the query fails even when they are alone.
//
// A row is rejected in the last of its windows and only spared in the others, so it is rejected
// once, whatever restarts fall between them.
type culprits struct {
	*held
	// lister reads a window's rows, while the planner tries them and held's connection notes them.
	lister *duck.Conn
	listed *iceberg.Schema
	probe  *duck.Query
	noted  *duck.Appender
	ids    *arrow.Schema
	json   *render.JSON
	values *arrow.Schema
}

func newCulprits(ctx context.Context, h *held) (c *culprits, err error) {
	id := iceberg.NestedField{ID: h.schema.HighestFieldID() + 1, Name: "__id", Type: iceberg.Int64Type{}}
	c = &culprits{held: h, listed: iceberg.NewSchema(0, append(slices.Clone(h.schema.Fields()), id)...)}
	c.values = arrow.NewSchema(h.fields.Fields()[len(bookkeeping):], nil)
	c.json = render.NewJSON(c.values)
	if c.ids, err = stream.ArrowSchema(iceberg.NewSchema(0, id)); err != nil {
		return nil, err
	}
	if c.noted, err = h.conn.CreateTable(ctx, "culprits", iceberg.NewSchema(0, id)); err != nil {
		return nil, err
	}
	if c.lister, err = h.connect(ctx); err != nil {
		return nil, err
	}
	c.probe, err = h.prepare(h.planner.conn, h.query.result(), h.query.schema)
	return c, err
}

// deliverDespite emits the result of a SELECT over one window, without the rows that make it fail.
// failed is the error that remains when no single row is to blame.
func (c *culprits) deliverDespite(ctx context.Context, window int64, text string, emit stream.Emit) (failed, err error) {
	failed, err = c.deliver(ctx, c.over(window, false, text), emit)
	if !duck.BadValue(failed) {
		return failed, err
	}
	if _, err := c.conn.ExecContext(ctx, "CREATE OR REPLACE TABLE culprits (__id BIGINT)"); err != nil {
		return nil, failure(err)
	}
	var cleared bool
	err = c.rejectFrom(ctx, window, false, emit, func(rows arrow.RecordBatch, bad func(int, string)) error {
		found, err := c.search(ctx, rows, bad)
		cleared = cleared || found < int(rows.NumRows())
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := c.noted.Flush(); err != nil {
		return nil, failure(err)
	}
	if !cleared {
		return nil, nil // A window without rows has no result.
	}
	return c.deliver(ctx, c.over(window, true, text), emit)
}

// search notes the culprits among rows, and counts them.
func (c *culprits) search(ctx context.Context, rows arrow.RecordBatch, bad func(int, string)) (int, error) {
	columns := make([]arrow.Array, c.input.arrow.NumFields())
	for i, column := range c.input.queried {
		columns[column] = rows.Column(len(bookkeeping) + i)
	}
	var ids []int64
	var results parts
	defer func() { results.release() }()
	err := c.sift(ctx, c.planner, c.probe, columns, int(rows.NumRows()), &results, func(row int, reason string) {
		ids = append(ids, rows.Column(int(rows.NumCols())-1).(*array.Int64).Value(row))
		bad(row, reason)
	})
	if err != nil || len(ids) == 0 {
		return 0, err
	}
	return len(ids), c.noted.Append(array.NewRecordBatch(c.ids, []arrow.Array{longs(ids)}, int64(len(ids))))
}

// rejectRest refuses the rows of a window that deliverDespite could not blame.
func (c *culprits) rejectRest(ctx context.Context, window int64, reason string, emit stream.Emit) error {
	return c.rejectFrom(ctx, window, true, emit, func(rows arrow.RecordBatch, bad func(int, string)) error {
		for row := range int(rows.NumRows()) {
			bad(row, reason)
		}
		return nil
	})
}

// rejectFrom shows a window's rows to judge, and emits as rejects those that it calls bad.
func (c *culprits) rejectFrom(ctx context.Context, window int64, sparing bool, emit stream.Emit, judge func(rows arrow.RecordBatch, bad func(int, string)) error) error {
	q, err := c.lister.Select("SELECT *, rowid"+c.rowsOf(window, sparing), c.listed)
	if err != nil {
		return failure(err)
	}
	defer q.Close()
	return q.Run(ctx, func(rows arrow.RecordBatch) error {
		long := func(column, row int) int64 { return rows.Column(column).(*array.Int64).Value(row) }
		values := array.NewRecordBatch(c.values, rows.Columns()[len(bookkeeping):rows.NumCols()-1], rows.NumRows())
		defer values.Release()
		out := &stream.Batch{Schema: c.output}
		err := judge(rows, func(row int, reason string) {
			if last, split, offset := long(1, row), long(2, row), long(3, row); last == window {
				out.Rejects = append(out.Rejects, stream.Reject{Raw: c.json.Append(nil, values, row), Split: c.splits[split].name, Offset: offset, Reason: reason})
			}
		})
		if err != nil {
			return err
		}
		return emitAny(out, emit)
	})
}
