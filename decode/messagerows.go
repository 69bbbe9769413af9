package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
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
	return m.opener.each(chunk, m.decodeRecord)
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

func (m *messageDecoder) decodeTombstone(rec *record) error {
	// Debezium's tombstone only follows its delete, and is all that a file's null can be.
	if len(m.keys) == 0 || rec.key == nil && m.opener.opts.CDC != "" {
		m.endTombstone()
		return nil
	}
	if bad := m.appendMessageKey(rec.key); bad != nil {
		return m.reject(rec, fmt.Errorf("cannot tell which row the tombstone deletes: %w", bad))
	}
	return m.endDelete(rec.span, nil)
}

// appendKey sets the key columns, and no others, from a record's fields.
func (m *messageDecoder) appendKey(p payload) error {
	bad := p.members(func(name string, value payload) error {
		if c := m.root.field(name); c != nil && slices.Contains(m.keys, c) {
			return m.appendValue(c, value)
		}
		return nil
	})
	if bad != nil {
		return bad
	}
	return m.checkKey()
}

func (m *messageDecoder) checkKey() error {
	for i, c := range m.keys {
		if c == nil || c.n <= m.row() || c.isNull(m.row()) {
			return errors.New("there is no value for " + m.opener.opts.Key[i] + ", which --upsert-key names")
		}
	}
	return nil
}

// appendMessageKey sets the key columns from a message's key, however that is encoded.
func (m *messageDecoder) appendMessageKey(key []byte) error {
	if key == nil {
		return errors.New("the message has no key")
	}
	var only *column
	if len(m.keys) == 1 {
		if only = m.keys[0]; only == nil {
			return m.checkKey()
		}
		only.seek(m.row())
		if n, ok := binaryInteger(key); ok && (only.kind == kindLong || only.kind == kindInt) {
			return only.appendInt(n)
		}
	}
	p, bad := m.opener.unwrap(key, true), error(nil)
	var scan parser
	switch first := at(p.data, 0); {
	case isFramed(key) && (m.opener.opts.Registry != nil || only == nil || !holdsBytes(only, key)):
		if p, bad = m.opener.unframe(key); bad != nil {
			return bad
		}
	case only == nil || p.typ != anyType && string(key) != "null":
	case (first == '{' || first == '"') && scan.skip(p.data, 0, 0) == len(p.data):
	case holdsBytes(only, key):
		return only.appendBytes(key)
	default:
		return only.appendText(key, textStyle{})
	}
	if p.isRecord() {
		return m.appendKey(p)
	}
	if only == nil {
		return errors.New("the message's key is one value, but --upsert-key names several columns")
	}
	if bad := m.appendValue(only, p); bad != nil {
		return bad
	}
	return m.checkKey()
}

func holdsBytes(c *column, b []byte) bool {
	return c.kind == kindBinary || (c.kind == kindFixed || c.kind == kindUUID) && len(b) == c.size
}

// binaryInteger reads what Kafka's IntegerSerializer and LongSerializer write, where that can be
// neither text nor a registry's frame, whose id is never 0.
func binaryInteger(key []byte) (int64, bool) {
	switch {
	case len(key) == 4 && (key[0] < '\t' || key[0] == 0xff):
		return int64(int32(binary.BigEndian.Uint32(key))), true
	case len(key) == 8 && (binary.BigEndian.Uint64(key) < 1<<24 || key[0] == 0xff):
		return int64(binary.BigEndian.Uint64(key)), true
	}
	return 0, false
}
