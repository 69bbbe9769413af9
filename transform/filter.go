package transform

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
)

// A filter is a query that only picks rows and flat columns. DuckDB then says which rows pass, and
// the columns need not go through it.
type filter struct {
	// text selects whether each row passes, and is empty for any other query.
	text string
	// columns indexes the input column of each of the result's.
	columns []int
}

var verdictSchema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "passes", Type: iceberg.BooleanType{}})

func planFilter(ctx context.Context, s *session, c *changes) (f filter) {
	if c.text == "" {
		return filter{}
	}
	for i, field := range s.output.Fields() {
		origin := c.origins[i]
		if _, flat := field.Type.(iceberg.PrimitiveType); !flat || !origin.copied || len(origin.columns) != 1 ||
			!field.Type.Equals(s.input.schema.Field(origin.columns[0]).Type) {
			return filter{}
		}
		f.columns = append(f.columns, origin.columns[0])
	}
	conn := s.planner.conn
	tree, err := editable(ctx, conn, s.query.text)
	if err != nil {
		return filter{}
	}
	where, _ := tree.top["where_clause"].(object)
	from, plain := tree.plainSource()
	if where == nil || !plain {
		return filter{}
	}
	condition, err := conn.UnparseExpression(ctx, where)
	if err != nil {
		return filter{}
	}
	// CASE, like WHERE, tries a condition only on the rows that those before it let through.
	f.text = "SELECT CASE WHEN " + condition + " THEN true ELSE false END" + from
	if schema, err := conn.Describe(f.text); err != nil || schema.NumFields() != 1 {
		return filter{}
	}
	return f
}

// run appends the rows that pass to results. It reports false if the whole query must be run,
// as when a row fails it.
func (f filter) run(ctx context.Context, w *worker, columns []arrow.Array, n int, results *parts) bool {
	var verdicts parts
	defer func() { verdicts.release() }()
	if f.text == "" || w.run(ctx, w.verdicts, columns, 0, n, &verdicts) != nil {
		return false
	}
	kept, row := make([]int, 0, n), 0
	for _, rows := range verdicts {
		passes := rows.Column(0).(*array.Boolean)
		for i := range passes.Len() {
			if passes.Value(i) {
				kept = append(kept, row+i)
			}
		}
		row += passes.Len()
	}
	if len(kept) == 0 {
		return true
	}
	picked := make([]arrow.Array, len(f.columns))
	for i, column := range f.columns {
		picked[i] = columns[column]
	}
	picked, err := gather(picked, kept)
	if err != nil {
		return false
	}
	*results = append(*results, array.NewRecordBatch(w.rows.Arrow, picked, int64(picked[0].Len())))
	return true
}
