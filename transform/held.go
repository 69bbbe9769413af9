package transform

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// The table held has these columns before those that the query reads: the numbers of the first and
// the last window that a row is in, and where its record is.
var bookkeeping = []string{"__first", "__last", "__split", "__offset"}

// held keeps rows in a DuckDB table, which spills, until their windows close. The whole input is
// window 0.
type held struct {
	*session
	// conn has no view named input, so that a query can only see the rows that it is given.
	conn     *duck.Conn
	schema   *iceberg.Schema
	fields   *arrow.Schema
	appender *duck.Appender
	// relation lists input's columns, with nulls for those that are not read.
	relation string

	splits   []heldSplit
	splitIDs map[string]int64
	// interleaved says that splits arrive in no fixed order.
	interleaved bool
	// rows counts those in the table, of closed windows too.
	rows int64

	splitColumn, offsetColumn []int64
	culprits                  *culprits
}

type heldSplit struct {
	name, topic string
	partition   int32
}

func newHeld(ctx context.Context, s *session, interleaved bool) (h *held, err error) {
	h = &held{session: s, splitIDs: map[string]int64{}, interleaved: interleaved}
	var fields []iceberg.NestedField
	for i, name := range bookkeeping {
		fields = append(fields, iceberg.NestedField{ID: s.input.schema.HighestFieldID() + 1 + i, Name: name, Type: iceberg.Int64Type{}})
	}
	var relation []string
	for i, field := range s.input.schema.Fields() {
		column := duck.Ident(field.Name)
		if slices.Contains(s.input.queried, i) {
			fields = append(fields, field)
		} else if typeName, err := duck.TypeName(field.Type); err == nil {
			column = "NULL::" + typeName + " AS " + column
		}
		if !slices.Contains(s.input.hidden, field.Name) {
			relation = append(relation, column)
		}
	}
	h.schema, h.relation = iceberg.NewSchema(0, fields...), strings.Join(relation, ", ")
	if h.fields, err = stream.ArrowSchema(h.schema); err != nil {
		return nil, err
	}
	if h.conn, err = s.connect(ctx); err != nil {
		return nil, err
	}
	// Rows would reach first() or list() out of order if a filter could put small batches aside, or
	// if sizes decided which side of a join is streamed.
	settings := "SET enable_caching_operators = false"
	if s.query.plan.across() != "" {
		settings += "; SET disabled_optimizers = 'join_order,build_side_probe_side'"
	}
	if _, err := h.conn.ExecContext(ctx, settings); err != nil {
		return nil, err
	}
	if h.appender, err = h.conn.CreateTable(ctx, "held", h.schema); err != nil {
		return nil, err
	}
	if h.culprits, err = newCulprits(ctx, h); err != nil {
		return nil, err
	}
	if err := h.conn.Check(h.over(0, false, s.query.result())); err != nil {
		return nil, badSQL(err)
	}
	return h, nil
}

// add holds each row of a batch for its windows first to last, if there are any.
func (h *held) add(batch *stream.Batch, columns []arrow.Array, first, last []int64) error {
	chunk := batch.Chunk
	id, known := h.splitIDs[chunk.Split]
	if !known {
		id = int64(len(h.splits))
		h.splitIDs[chunk.Split] = id
		h.splits = append(h.splits, heldSplit{chunk.Split, chunk.Topic, chunk.Partition})
	}
	h.splitColumn, h.offsetColumn = h.splitColumn[:0], h.offsetColumn[:0]
	for _, span := range batch.Spans {
		h.splitColumn, h.offsetColumn = append(h.splitColumn, id), append(h.offsetColumn, chunk.OffsetOf(span))
	}
	arrays := []arrow.Array{longs(first), longs(last), longs(h.splitColumn), longs(h.offsetColumn)}
	for _, i := range h.input.queried {
		arrays = append(arrays, columns[i])
	}
	rows := array.NewRecordBatch(h.fields, arrays, int64(batch.Len()))
	defer rows.Release()
	h.rows += rows.NumRows()
	if err := h.appender.Append(rows); err != nil {
		return failure(err)
	}
	return nil
}

// longs shows values as an Arrow array, without a copy.
func longs(values []int64) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.NewInt64Data(array.NewData(arrow.PrimitiveTypes.Int64, len(values), buffers, nil, 0, 0))
}

// inOrder ends a SELECT from held so that it gives the source's order.
func (h *held) inOrder() string {
	if place := h.place(); place != "rowid" {
		return " ORDER BY " + place
	}
	return ""
}

// place is an expression that rises in the source's order: that of arrival, or where arrival is a
// matter of chance, that of topic, partition and offset.
func (h *held) place() string {
	if !h.interleaved || len(h.splits) < 2 {
		return "rowid"
	}
	sorted := slices.SortedFunc(slices.Values(h.splits), func(a, b heldSplit) int {
		if a.topic == b.topic && a.partition != b.partition {
			return int(a.partition - b.partition)
		}
		return strings.Compare(a.name, b.name)
	})
	ranks := make([]string, len(sorted))
	for rank, split := range sorted {
		ranks[h.splitIDs[split.name]] = fmt.Sprint(rank)
	}
	return "([" + strings.Join(ranks, ", ") + "][__split + 1]::BIGINT << 40) + rowid"
}

// rowsOf is the FROM and what follows it for one window's rows, with or without the culprits.
func (h *held) rowsOf(window int64, sparing bool) string {
	from := fmt.Sprintf(" FROM held WHERE __first <= %d AND __last >= %[1]d", window)
	order := h.inOrder()
	if sparing {
		from += " AND rowid NOT IN (FROM culprits)"
		if order == "" {
			order = " ORDER BY rowid"
		}
	}
	return from + order
}

// over makes input one window's rows for a SELECT.
func (h *held) over(window int64, sparing bool, text string) string {
	return withInput("SELECT "+h.columns()+h.rowsOf(window, sparing), text)
}

// columns are those of placedInput.
func (h *held) columns() string { return h.relation + ", " + h.place() + " AS " + placeColumn }

// withInput runs a query over rows that have the columns of placedInput.
func withInput(rows, query string) string {
	return fmt.Sprintf("WITH %s AS NOT MATERIALIZED (%s), input AS NOT MATERIALIZED (SELECT * EXCLUDE (%s) FROM %[1]s) FROM (\n%[4]s\n)",
		placedInput, rows, placeColumn, query)
}

// flush makes all rows visible to queries.
func (h *held) flush() error {
	if err := h.appender.Flush(); err != nil {
		return failure(err)
	}
	return nil
}

// deliver emits the result of a SELECT, or nothing of it if it fails.
func (h *held) deliver(ctx context.Context, text string, emit stream.Emit) (failed, err error) {
	q, failed := h.conn.Select(text, h.output)
	if failed != nil {
		return failed, nil
	}
	defer q.Close()
	result := &spool{folder: h.db.Scratch()}
	defer result.discard()
	if failed := q.Run(ctx, result.add); failed != nil {
		return failed, nil
	}
	return nil, result.replay(func(rows arrow.RecordBatch) error {
		return emitAny(&stream.Batch{Schema: h.output, Rows: rows}, emit)
	})
}

// dropBefore forgets the rows that are in no window from open on.
func (h *held) dropBefore(ctx context.Context, open int64) error {
	if err := h.flush(); err != nil {
		return err
	}
	var left int64
	if err := h.conn.QueryRowContext(ctx, fmt.Sprint("SELECT count(*) FROM held WHERE __last >= ", open)).Scan(&left); err != nil {
		return failure(err)
	}
	// DELETE frees no memory, so the rows that are left are copied, once they are the lesser half.
	if left > h.rows/2 {
		return nil
	}
	h.rows = left
	_, err := h.conn.ExecContext(ctx, fmt.Sprint("CREATE OR REPLACE TABLE held AS FROM held WHERE __last >= ", open))
	if err != nil {
		return failure(err)
	}
	return nil
}
