package transform

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

const onlyPlainQueries = "--sql must be one SELECT of columns and expressions FROM input, with or without WHERE, so that each change stays one row"

// changes carries deletes and unchanged cells through a query. They go through a form of it that
// has no WHERE, and so gives one row for each row: a delete holds only a key, which no filter can
// judge. Its last column is what the WHERE would have said.
type changes struct {
	cdc bool
	// text is empty if the query has no such form.
	text    string
	schema  *iceberg.Schema
	origins []origin
	input   *input
}

func planChanges(ctx context.Context, s *session, cdc bool) *changes {
	c := &changes{cdc: cdc, input: s.input}
	conn, q := s.planner.conn, s.query
	text, width, passes := q.text, q.width, "true"
	if tree, err := editable(ctx, conn, q.text); err == nil && tree.whereToColumn() {
		if text, err = conn.Unparse(ctx, tree.top); err != nil {
			return c
		}
		width, passes = width+1, fmt.Sprintf("coalesce(c%d::BOOLEAN, false)", width)
	}
	text = fmt.Sprintf("SELECT %s, %s FROM (\n%s\n) %s", q.picked(), passes, text, alias(width))
	plan, err := s.planOf(ctx, text, true)
	if err != nil {
		return c
	}
	if c.origins = plan.origins(); len(c.origins) == len(q.picks)+1 {
		last := iceberg.NestedField{ID: q.schema.HighestFieldID() + 1, Name: "__passes", Type: iceberg.BooleanType{}}
		c.text, c.schema = text, iceberg.NewSchema(0, append(slices.Clone(q.schema.Fields()), last)...)
		s.input.alsoRead(plan.columnsRead())
	}
	return c
}

// run sends each stretch of the batch through the form of the query that its rows need, in order.
func (c *changes) run(ctx context.Context, w *worker, batch *stream.Batch, columns []arrow.Array, out *stream.Batch, results *parts) error {
	refuse := func(row int, reason string) { out.Rejects = append(out.Rejects, reject(batch, row, reason)) }
	isChange := func(row int) bool { return c.cdc || deletes(batch, row) || len(unchangedIn(batch, row)) > 0 }
	for from, to := 0, 0; from < batch.Len(); from = to {
		if reason := c.obstacle(batch, from); reason != "" {
			refuse(from, reason)
			to++
			continue
		}
		for to < batch.Len() && isChange(to) == isChange(from) && c.obstacle(batch, to) == "" {
			to++
		}
		try := func(from, to int) error { return c.runChanges(ctx, w, batch, columns, from, to, out, results) }
		if !isChange(from) {
			try = func(from, to int) error {
				before := len(*results)
				err := w.run(ctx, w.rows, columns, from, to, results)
				for _, rows := range (*results)[before:] {
					out.Deletes = append(out.Deletes, make([]bool, rows.NumRows())...)
				}
				return err
			}
		}
		if err := sieve(from, to, try, refuse); err != nil {
			return err
		}
	}
	return nil
}

func (c *changes) runChanges(ctx context.Context, w *worker, batch *stream.Batch, columns []arrow.Array, row, to int, out *stream.Batch, results *parts) error {
	var marked parts
	defer func() { marked.release() }()
	if err := w.run(ctx, w.changes, columns, row, to, &marked); err != nil {
		return err
	}
	width := len(c.origins) - 1
	for _, rows := range marked {
		passes := rows.Column(width).(*array.Boolean)
		for i := range passes.Len() {
			gone := deletes(batch, row) || !passes.Value(i)
			if cells := unchangedIn(batch, row); !gone && len(cells) > 0 {
				for column, origin := range c.origins[:width] {
					if c.lacking(batch, cells, origin) != "" {
						out.Unchanged = append(out.Unchanged, stream.Cell{Row: len(out.Deletes), Column: column})
					}
				}
			}
			out.Deletes = append(out.Deletes, gone)
			row++
		}
		*results = append(*results, array.NewRecordBatch(w.rows.Arrow, rows.Columns()[:width], rows.NumRows()))
	}
	return nil
}

// obstacle says why a row cannot go through the query, or is empty.
func (c *changes) obstacle(batch *stream.Batch, row int) string {
	cells := unchangedIn(batch, row)
	if c.text == "" && (deletes(batch, row) || len(cells) > 0) {
		return "to apply a delete, " + onlyPlainQueries
	}
	if len(cells) == 0 || deletes(batch, row) {
		return ""
	}
	for _, origin := range c.origins {
		if name := c.lacking(batch, cells, origin); name != "" && !origin.copied {
			return "--sql computes with the column " + name + ", whose value this change leaves out; have the database send whole rows (REPLICA IDENTITY FULL)"
		}
	}
	return ""
}

// lacking names a column of an origin that is among cells, or is empty.
func (c *changes) lacking(batch *stream.Batch, cells []stream.Cell, origin origin) string {
	for _, cell := range cells {
		for _, column := range origin.columns {
			if name := batch.Rows.ColumnName(cell.Column); name == c.input.arrow.Field(column).Name {
				return name
			}
		}
	}
	return ""
}

func deletes(batch *stream.Batch, row int) bool { return batch.Deletes != nil && batch.Deletes[row] }

func unchangedIn(batch *stream.Batch, row int) []stream.Cell {
	from := func(row int) int {
		return sort.Search(len(batch.Unchanged), func(i int) bool { return batch.Unchanged[i].Row >= row })
	}
	return batch.Unchanged[from(row):from(row+1)]
}
