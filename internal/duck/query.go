package duck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/ingest-dev/ingest/stream"
)

// A Query is one planned statement, which can be run many times.
type Query struct {
	// Schema describes the rows, whose Arrow types are Arrow.
	Schema *iceberg.Schema
	Arrow  *arrow.Schema

	conn      *Conn
	statement bindings.PreparedStatement
	exported  *arrow.Schema
}

// Describe gives the Iceberg schema that holds a statement's result, all optional. It refuses a
// column that no table could hold.
func (c *Conn) Describe(text string) (*iceberg.Schema, error) { return c.describe(text, &mapper{}) }

func (c *Conn) describe(text string, m *mapper) (*iceberg.Schema, error) {
	statement, err := c.prepare(text)
	if err != nil {
		return nil, err
	}
	defer bindings.DestroyPrepare(&statement)
	if bindings.NParams(statement) > 0 {
		return nil, fmt.Errorf("the query has a parameter, $%s; write its value in its place", bindings.ParameterName(statement, 1))
	}
	fields := make([]iceberg.NestedField, bindings.PreparedStatementColumnCount(statement))
	m.lastID = len(fields)
	for i := range fields {
		fields[i] = iceberg.NestedField{ID: i + 1, Name: bindings.PreparedStatementColumnName(statement, bindings.IdxT(i))}
		if fields[i].Type, err = m.typeOf(bindings.PreparedStatementColumnLogicalType(statement, bindings.IdxT(i))); err != nil {
			return nil, fmt.Errorf("column %s: %w", Ident(fields[i].Name), err)
		}
	}
	return iceberg.NewSchema(0, fields...), nil
}

// Check reports what is wrong with a statement, without running it.
func (c *Conn) Check(text string) error {
	statement, err := c.prepare(text)
	bindings.DestroyPrepare(&statement)
	return err
}

func (c *Conn) prepare(text string) (bindings.PreparedStatement, error) {
	var statement bindings.PreparedStatement
	if bindings.Prepare(c.native, text, &statement) == bindings.StateError {
		err := &Error{Message: bindings.PrepareError(statement)}
		bindings.DestroyPrepare(&statement)
		return statement, err
	}
	return statement, nil
}

// Show plans one statement (see Statements) whose result is for a person: a type that Iceberg
// lacks becomes text, and columns may share a name.
func (c *Conn) Show(text string) (*Query, error) {
	m := &mapper{show: true}
	schema, err := c.describe(text, m)
	if err != nil {
		return nil, err
	}
	if m.cast {
		return c.Select(text, schema)
	}
	return c.plan(text, schema) // Not all statements can be subqueries.
}

// Select plans a SELECT whose columns are cast, by position, to those of schema.
func (c *Conn) Select(text string, schema *iceberg.Schema) (*Query, error) {
	// DuckDB plans a query again whenever it runs, so casts that change nothing still cost.
	m := &mapper{}
	if own, err := c.describe(text, m); err == nil && !m.cast && SameTypes(own, schema) {
		return c.plan(text, schema)
	}
	casts := make([]string, schema.NumFields())
	for i, field := range schema.Fields() {
		name, err := exportName(field.Type)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", Ident(field.Name), err)
		}
		casts[i] = fmt.Sprintf("CAST(#%d AS %s)", i+1, name)
	}
	return c.plan("SELECT "+strings.Join(casts, ", ")+" FROM (\n"+text+"\n)", schema)
}

// SameTypes reports whether DuckDB hands over the columns of two schemas in the same way.
func SameTypes(a, b *iceberg.Schema) bool { return slices.EqualFunc(a.Fields(), b.Fields(), sameType) }

func sameType(a, b iceberg.NestedField) bool {
	nameA, errA := exportName(a.Type)
	nameB, errB := exportName(b.Type)
	return errA == nil && errB == nil && nameA == nameB
}

func (c *Conn) plan(text string, schema *iceberg.Schema) (*Query, error) {
	fields, err := stream.ArrowSchema(schema)
	if err != nil {
		return nil, err
	}
	statement, err := c.prepare(text)
	if err != nil {
		return nil, err
	}
	return &Query{Schema: schema, Arrow: fields, conn: c, statement: statement}, nil
}

// Close frees the query, and must come before its connection's.
func (q *Query) Close() { bindings.DestroyPrepare(&q.statement) }

// Run streams the result to receive, up to VectorSize rows at a time. Retain rows to keep them
// past the call. An error can follow rows that were already received.
func (q *Query) Run(ctx context.Context, receive func(rows arrow.RecordBatch) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		bindings.Interrupt(q.conn.native)
		close(interrupted)
	})
	err := q.run(receive)
	if !stop() {
		<-interrupted
		return context.Cause(ctx)
	}
	return err
}

func (q *Query) run(receive func(arrow.RecordBatch) error) error {
	var result bindings.Result
	defer bindings.DestroyResult(&result)
	if bindings.ExecutePreparedStreaming(q.statement, &result) == bindings.StateError {
		return &Error{kind: bindings.ResultErrorType(&result), Message: bindings.ResultError(&result)}
	}
	options := bindings.ResultGetArrowOptions(&result)
	defer bindings.DestroyArrowOptions(&options)
	if q.exported == nil {
		var err error
		if q.exported, err = exportedSchema(options, &result); err != nil {
			return err
		}
	}
	for {
		chunk := bindings.FetchChunk(result)
		if chunk.Ptr == nil {
			break
		}
		if err := q.deliver(options, chunk, receive); err != nil {
			return err
		}
	}
	if message := bindings.ResultError(&result); message != "" {
		return &Error{kind: bindings.ResultErrorType(&result), Message: message}
	}
	return nil
}

func (q *Query) deliver(options bindings.ArrowOptions, chunk bindings.DataChunk, receive func(arrow.RecordBatch) error) error {
	exported, err := exportChunk(options, chunk, q.exported)
	bindings.DestroyDataChunk(&chunk)
	if err != nil {
		return err
	}
	defer exported.Release()
	rows, err := conformRows(exported, q.Arrow)
	if err != nil {
		return err
	}
	defer rows.Release()
	return receive(rows)
}

// A Plan is one stage of DuckDB's planning, drawn as text.
type Plan struct{ Name, Text string }

// Plans gives a statement's parsed, optimized and physical plans.
func (c *Conn) Plans(ctx context.Context, text string) ([]Plan, error) {
	if _, err := c.ExecContext(ctx, "SET explain_output = 'all'"); err != nil {
		return nil, err
	}
	rows, err := c.QueryContext(ctx, "EXPLAIN "+text)
	if err != nil {
		return nil, err
	}
	names := map[string]string{"logical_plan": "parsed", "logical_opt": "optimized", "physical_plan": "physical"}
	var plans []Plan
	for rows.Next() {
		var key, drawing string
		if err := rows.Scan(&key, &drawing); err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		plans = append(plans, Plan{Name: names[key], Text: drawing})
	}
	return plans, rows.Err()
}
