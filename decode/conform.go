package decode

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// Conform emits a batch of another schema, such as a query's result, in the Decoder's schema.
// Columns are matched by name, and rows that do not fit become rejects. It reads the types from
// batch.Rows, so batch.Schema may be nil. Columns whose types agree are not copied.
func (d *Decoder) Conform(ctx context.Context, batch *stream.Batch, emit stream.Emit) error {
	defer d.end()
	if err := d.begin(ctx, batch.Chunk, emit); err != nil {
		return err
	}
	d.spanless = batch.Spans == nil
	return d.passes(batch.Rejects, func() error {
		for range batch.Tombstones {
			d.endTombstone()
		}
		return d.convert(batch)
	})
}

// emitArrow ends a record for each of the rows, of which the first has the given number in its
// chunk. It makes room for their columns itself. The rows need not outlive the call.
func (d *Decoder) emitArrow(rows arrow.RecordBatch, first int) error {
	d.numbered = d.numbered[:0]
	for i := range int32(rows.NumRows()) {
		d.numbered = append(d.numbered, stream.Span{Start: int32(first) + i, End: int32(first) + i})
	}
	return d.convert(&stream.Batch{Rows: rows, Spans: d.numbered})
}

// An arrowPlan says where the columns of one Arrow schema go.
type arrowPlan struct {
	schema  *arrow.Schema
	columns []*column
	// bad, if set, is the reason to reject every row.
	bad error
}

type arrowPlanKey struct{}

func (d *Decoder) plan(schema *arrow.Schema) *arrowPlan {
	p, _ := d.cache[arrowPlanKey{}].(*arrowPlan)
	if p == nil || p.schema != schema && !p.schema.Equal(schema) {
		p = &arrowPlan{schema: schema}
		if p.bad = d.need(fieldsOf(schema.Fields())); p.bad == nil {
			p.columns, p.bad = d.root.match(schema.Fields())
		}
		d.cache[arrowPlanKey{}] = p
	}
	return p
}

func (d *Decoder) convert(in *stream.Batch) error {
	if in.Len() == 0 {
		return nil
	}
	plan := d.plan(in.Rows.Schema())
	if d.grown() {
		return nil // the next pass will have room
	}
	if plan.bad == nil && len(in.Unchanged) == 0 && d.ended >= d.emitted {
		if d.row() > 0 {
			if err := d.flush(); err != nil {
				return err
			}
		}
		if columns := d.convertColumns(in.Rows, plan); columns != nil {
			defer d.clear()
			d.ended += in.Len()
			return d.send(&stream.Batch{
				Rows: array.NewRecordBatch(d.arrow, columns, in.Rows.NumRows()), Spans: in.Spans, Deletes: in.Deletes,
			})
		}
		d.dropRow()
	}
	return d.convertRows(in, plan)
}

// convertColumns is the quick way. It gives nil if any row needs more care.
func (d *Decoder) convertColumns(rows arrow.RecordBatch, plan *arrowPlan) []arrow.Array {
	n := int(rows.NumRows())
	shared := map[*column]arrow.ArrayData{}
	fill := func(value appender) bool {
		for i := range n {
			if value(i) != nil {
				return false
			}
		}
		return true
	}
	for i, c := range plan.columns {
		if c == nil {
			continue
		}
		if shared[c] = c.share(rows.Column(i)); shared[c] == nil && !fill(c.from(rows.Column(i))) {
			return nil
		}
	}
	for _, k := range d.constants {
		if k.column == nil {
			return nil
		}
		if i := slices.Index(plan.columns, k.column); i >= 0 {
			if rows.Column(i).NullN() > 0 {
				return nil
			}
		} else if k.column.n == 0 && !fill(func(int) error { return k.column.appendText(k.text, textStyle{}) }) {
			return nil
		}
	}
	if len(d.unknown) > 0 {
		return nil
	}
	columns := make([]arrow.Array, len(d.root.fields))
	for i, c := range d.root.fields {
		data := shared[c]
		if data == nil {
			if (c.required || c.fallback != nil) && c.n < n {
				return nil
			}
			data = c.finish(n)
		}
		columns[i] = array.MakeFromData(data)
	}
	return columns
}

func (d *Decoder) convertRows(in *stream.Batch, plan *arrowPlan) error {
	values := make([]appender, len(plan.columns))
	for n, c := range plan.columns {
		if c != nil {
			values[n] = c.from(in.Rows.Column(n))
		}
	}
	json, unchanged := render.NewJSON(in.Rows.Schema()), in.Unchanged
	for i := range in.Len() {
		deletes, bad := in.Deletes != nil && in.Deletes[i], plan.bad
		count := 0
		for count < len(unchanged) && unchanged[count].Row == i {
			count++
		}
		for n, c := range plan.columns {
			switch {
			case c == nil || bad != nil || deletes && !c.isKey:
			case count > 0 && slices.Contains(unchanged[:count], stream.Cell{Row: i, Column: n}):
				d.keepCell(c)
			default:
				c.seek(d.row())
				bad = values[n](i)
			}
		}
		unchanged = unchanged[count:]
		var span stream.Span
		if in.Spans != nil {
			span = in.Spans[i]
		}
		var err error
		if bad = d.complete(bad, deletes); bad != nil {
			r := d.locate(span, bad)
			if len(r.Raw) == 0 {
				r.Raw = json.Append(nil, in.Rows, i)
			}
			err = d.endRefused(r)
		} else {
			err = d.accept(span, deletes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// locate makes the reject of a row that may have no record of its own.
func (d *Decoder) locate(span stream.Span, bad error) stream.Reject {
	switch {
	case d.chunk == nil:
		return stream.Reject{Split: "query", Reason: bad.Error()}
	case d.spanless:
		r := stream.Reject{Split: d.chunk.Split, Offset: d.chunk.Offset, Reason: bad.Error()}
		if len(d.chunk.Messages) > 0 {
			r.Offset = d.chunk.Messages[0].Offset
		}
		return r
	}
	return d.chunk.Reject(span, bad.Error())
}
