package decode

import (
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

// A rowType is a writer's type seen as a row of the table.
type rowType struct {
	// typ has a field for each column. It is not the writer's own type if that is no record.
	typ     *writerType
	columns *iceberg.StructType
	typeFacts
}

// valueColumn holds the values of a writer whose records are not structs.
const valueColumn = "value"

func rowTypeOf(t *writerType) rowType {
	row := rowType{typ: t}
	if t.sole() != t {
		row.bad = errAvroIndex // only a broken value leaves an optional type unopened
		return row
	}
	if t.wire != wireUnion && (t.wire != wireRecord || t.meaning != meansItself) {
		row.typ = &writerType{wire: wireRecord}
		row.typ.add(valueColumn, t)
	}
	var walk typeWalk
	row.columns, _ = walk.columnType(row.typ).(*iceberg.StructType)
	row.typeFacts = walk.typeFacts
	return row
}

// spell appends a value of the writer's type as a plain JSON object.
func (row *rowType) spell(dst []byte, p payload, root *column) ([]byte, error) {
	if p.typ == row.typ {
		return p.spell(dst, root)
	}
	dst, bad := p.spell(append(dst, `{"`+valueColumn+`":`...), root.inner(valueColumn))
	return append(dst, '}'), bad
}

// A rowPlan is how the records of one writer type go into the present columns.
type rowPlan struct {
	rowType
	avro avroStep
}

// A messageDecoder is what a Decoder keeps for the messages format, until its columns change.
type messageDecoder struct {
	*Decoder
	opener opener

	plans    map[*writerType]*rowPlan
	lastType *writerType
	lastPlan *rowPlan
	steps    map[stepKey]*avroStep
	// keys are the columns of Options.Key; nil for one that the schema lacks.
	keys []*column
	// assumed is what the columns tell of change events that come without a schema.
	assumed *writerType

	spelled, kept []byte
	oldKey, key   []byte
	unchanged     []*column
	_             apart
}

type stepKey struct {
	t *writerType
	c *column
}

// maxPlans bounds a Decoder's plans against ever-new schemas: past it, they are made afresh.
const maxPlans = 1 << 10

func (messages) decode(d *Decoder, chunk *stream.Chunk) error {
	m, _ := d.cache[messages{}].(*messageDecoder)
	if m == nil || len(m.plans)+len(m.steps) > maxPlans {
		m = newMessageDecoder(d)
		d.cache[messages{}] = m
	}
	m.opener.ctx, m.opener.failed = d.ctx, nil
	defer func() { m.opener.record = record{} }()
	if d.shared.opts.CDC != "" {
		return m.opener.each(chunk, m.decodeRecord)
	}
	if file, ok := chunk.Layout.(*avroFile); ok {
		return (&blockReader{avroFile: file, visit: m.decodeRecord, decoder: m}).each(chunk)
	}
	return m.decodeMessages(chunk)
}

// takeAvro makes a complete row of the record at r, if lastPlan is for its type and it is good.
// Otherwise it leaves r and the columns as they were.
func (m *messageDecoder) takeAvro(t *writerType, r *avroReader) bool {
	if !m.plansFor(t) {
		return false
	}
	at, spare := r.at, r.spare
	if bad := m.lastPlan.avro.appendRow(r, m.row()); r.bad == nil && m.complete(bad, false) == nil {
		return true
	}
	r.at, r.spare, r.bad = at, spare, nil
	m.dropRow()
	return false
}

// decodeMessages takes a short way for plain JSON, and for Avro of the last message's schema.
func (m *messageDecoder) decodeMessages(chunk *stream.Chunk) error {
	o, p := &m.opener, &m.root.shape.tree.json
	takesJSON := o.opts.Format != Avro
	for i := range chunk.Messages {
		var err error
		value, span := chunk.Messages[i].Value, stream.Span{Start: int32(i), End: int32(i)}
		switch fits := len(value) <= stream.MaxRecordSize; {
		case fits && takesJSON && at(value, 0) == '{' && !mayBeWrapper(value):
			err = m.endRow(span, p.whole(value, p.record(value, 0)))
		case fits && isFramed(value) && schemaID(value) == o.id && o.schema != nil && o.schema.avro && m.plansFor(o.schema.typ):
			r := newAvroReader(value[frameSize:])
			err = m.endRow(span, r.end(m.lastPlan.avro.appendRow(&r, m.row())))
		default:
			err = o.visitMessage(chunk, i, m.decodeRecord)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// plansFor reports whether lastPlan reads every value of an Avro type.
func (m *messageDecoder) plansFor(t *writerType) bool {
	return t != nil && t == m.lastType && t.wire == wireRecord && m.lastPlan.bad == nil
}

func newMessageDecoder(d *Decoder) *messageDecoder {
	opts := &d.shared.opts
	m := &messageDecoder{
		Decoder: d, opener: opener{opts: opts}, assumed: anyType,
		plans: map[*writerType]*rowPlan{}, steps: map[stepKey]*avroStep{},
	}
	for _, name := range opts.Key {
		m.keys = append(m.keys, d.root.field(name))
	}
	if opts.CDC != "" {
		m.assumed = assumeDebezium(d.root)
	}
	return m
}

func (m *messageDecoder) decodeRecord(rec *record) error {
	switch {
	case rec.bad != nil:
		return m.reject(rec, rec.bad)
	case rec.value.isNull():
		return m.decodeTombstone(rec)
	case m.opener.opts.CDC != "":
		return m.decodeChange(rec)
	}
	if bad := m.complete(m.appendRow(rec.value), false); bad != nil {
		return m.reject(rec, bad)
	}
	return m.accept(rec.span, false)
}

// reject keeps the nearest thing to its bytes that a record has.
func (m *messageDecoder) reject(rec *record, why error) error {
	if m.opener.failed != nil {
		return m.opener.failed
	}
	r := m.chunk.Reject(rec.span, why.Error())
	switch {
	case r.Raw != nil:
	case m.chunk.Messages != nil:
		r.Raw = append([]byte{}, rec.key...)
	default:
		var broken error
		if r.Raw, broken = rec.value.spell(nil, nil); broken != nil || rec.bad != nil {
			r.Raw = slices.Clone(rec.value.data)
		}
	}
	return m.endRefused(r)
}

// errWider ends a record that waits for its columns. No reject is emitted from such a pass.
var errWider = errors.New("the schema must be widened first")

func (m *messageDecoder) plan(p payload) *rowPlan {
	if p.typ == m.lastType {
		return m.lastPlan
	}
	plan := m.plans[p.typ]
	if plan == nil {
		plan = &rowPlan{rowType: rowTypeOf(p.typ)}
		if plan.bad == nil {
			plan.bad = m.need(plan.columns.FieldList)
		}
		if plan.bad == nil && m.grown() {
			plan.bad = errWider
		}
		if plan.bad == nil && p.avro {
			plan.avro, plan.bad = planAvro(plan.typ, m.root)
		}
		m.plans[p.typ] = plan
	}
	m.lastType, m.lastPlan = p.typ, plan
	return plan
}

// appendRow appends a record's fields to the row being built.
func (m *messageDecoder) appendRow(p payload) (bad error) {
	if p.typ.wire == wireAny {
		if m.assumed == anyType {
			return m.appendJSON(m.root, p.data)
		}
		p.typ = m.assumed
	}
	plan := m.plan(p)
	switch {
	case plan.bad != nil:
		return plan.bad
	case p.avro:
		r := newAvroReader(p.data)
		return r.end(plan.avro.appendRow(&r, m.row()))
	case !plan.encoded && plan.typ == p.typ:
		return m.appendJSON(m.root, p.data)
	}
	if m.spelled, bad = plan.spell(m.spelled[:0], p, m.root); bad != nil {
		return bad
	}
	return m.appendJSON(m.root, m.spelled)
}

// appendValue sets one top-level column of the row being built.
func (m *messageDecoder) appendValue(c *column, p payload) (bad error) {
	c.truncate(m.row())
	c.seek(m.row())
	if p.isNull() {
		return c.appendNull()
	}
	if !p.avro {
		if p.typ.wire == wireAny {
			p.typ = m.assumed.field(c.name)
		}
		if m.spelled, bad = p.spell(m.spelled[:0], c); bad != nil {
			return bad
		}
		return m.appendJSON(c, m.spelled)
	}
	step := m.steps[stepKey{p.typ, c}]
	if step == nil {
		planned, bad := planAvro(p.typ, c)
		if bad != nil {
			return bad
		}
		step = &planned
		m.steps[stepKey{p.typ, c}] = step
	}
	r := newAvroReader(p.data)
	return r.end(step.append(&r))
}
