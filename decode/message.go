package decode

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/ingest-dev/ingest/stream"
)

// messages is the format of records that say for themselves how they are encoded, or that must be
// looked into before their row is known: Kafka's messages, Avro's records and change events.
type messages struct{}

func (messages) Format() string { return JSON }

// A record is one of those, opened.
type record struct {
	span  stream.Span
	value payload
	// key is that of a Kafka message.
	key []byte
	// bad, if set, is the reason to reject the record.
	bad error
}

// An opener takes the frames and wrappers off values and keys.
type opener struct {
	ctx  context.Context
	opts *Options
	// failed is an error of the registry, which ends the decoding.
	failed error
	record record

	// The next value mostly has the schema of the last.
	id     uint32
	schema *writerSchema
	// head is the last wrapper up to its payload, which has the type wrapped.
	head    []byte
	wrapped *writerType
	// wrappers holds schemas by their text, which takes up weight bytes; nil for other JSON.
	wrappers map[string]*writerType
	weight   int
}

// each opens the records of a chunk.
func (o *opener) each(chunk *stream.Chunk, visit func(*record) error) error {
	text := func(span stream.Span, bad error) error {
		rec := &o.record
		*rec = record{span: span, value: nullPayload, bad: bad}
		if value := chunk.Data[span.Start:span.End]; len(value) > stream.MaxRecordSize {
			rec.bad = errRecordSize
		} else if bad == nil {
			rec.value = o.unwrap(value, true)
		}
		return visit(rec)
	}
	switch layout := chunk.Layout.(type) {
	case *avroFile:
		return (&blockReader{avroFile: layout, visit: visit}).each(chunk)
	case jsonValues:
		var p parser
		return p.eachValue(chunk.Data, func(b []byte) int { return p.skip(b, 0, 0) }, text)
	}
	for span := range lines(chunk.Data) {
		if err := text(span, nil); err != nil {
			return err
		}
	}
	for i := range chunk.Messages {
		if err := o.visitMessage(chunk, i, visit); err != nil {
			return err
		}
	}
	return nil
}

func (o *opener) visitMessage(chunk *stream.Chunk, i int, visit func(*record) error) error {
	m, rec := &chunk.Messages[i], &o.record
	rec.span, rec.key = stream.Span{Start: int32(i), End: int32(i)}, m.Key
	if rec.value, rec.bad = o.openValue(m.Value); o.failed != nil {
		return o.failed
	}
	return visit(rec)
}

// frameSize is the length of Confluent's header: a zero byte, and the id of the writer's schema.
const frameSize = 5

func isFramed(b []byte) bool { return len(b) >= frameSize && b[0] == 0 }

func schemaID(framed []byte) uint32 { return binary.BigEndian.Uint32(framed[1:]) }

var (
	errNoRegistry = errors.New("the message begins with a zero byte, as those written through a schema registry do; " +
		"give that registry's address with --schema-registry")
	errNotFramed = errors.New("the message does not begin with the zero byte and schema id of a registry's Avro; " +
		"with --schema-registry, leave out --format avro if the topic holds JSON too")
	errEmptyValue = errors.New("the message's value is empty")
)

func (o *opener) openValue(value []byte) (payload, error) {
	switch {
	case value == nil:
		return nullPayload, nil
	case len(value) == 0:
		return nullPayload, errEmptyValue
	case len(value) > stream.MaxRecordSize:
		return nullPayload, errRecordSize
	case isFramed(value):
		return o.unframe(value)
	case o.opts.Format == "avro":
		return nullPayload, errNotFramed
	}
	return o.unwrap(value, o.opts.CDC != ""), nil
}

func (o *opener) unframe(b []byte) (payload, error) {
	if o.opts.Registry == nil {
		return nullPayload, errNoRegistry
	}
	// A schema that is bad may only be unknown as yet, so the registry decides when to ask again.
	if id := schemaID(b); o.schema == nil || o.id != id || o.schema.bad != nil {
		o.id = id
		if o.schema, o.failed = o.opts.Registry.schema(o.ctx, id); o.failed != nil {
			return nullPayload, o.failed
		}
	}
	switch s := o.schema; {
	case s.bad != nil:
		return nullPayload, s.bad
	case s.avro && s.typ.wire == wireBytes: // Confluent's serializers leave out the length
		body := b[frameSize:]
		return avroPayload(s.typ, append(binary.AppendVarint(nil, int64(len(body))), body...)), nil
	case s.avro:
		return avroPayload(s.typ, b[frameSize:]), nil
	default:
		return jsonPayload(s.typ, trimJSON(b[frameSize:])), nil
	}
}

func trimJSON(b []byte) []byte {
	for len(b) > 0 && isSpace(b[len(b)-1]) {
		b = b[:len(b)-1]
	}
	return b[recordStart(b, 0):]
}

func mayBeWrapper(b []byte) bool {
	i := skipSpace(b, 1)
	if i+8 > len(b) {
		return false
	}
	first := b[i : i+8]
	return string(first) == `"schema"` || string(first) == `"payload`
}

// unwrap opens Kafka Connect's {"schema": …, "payload": …}, and takes other JSON as it is. Only
// where Connect is expected does a null schema make a wrapper, or a bare null a tombstone.
func (o *opener) unwrap(b []byte, expected bool) payload {
	b = trimJSON(b)
	plain := payload{typ: anyType, data: b}
	if !mayBeWrapper(b) {
		if expected {
			return jsonPayload(anyType, b)
		}
		return plain
	}
	if start := len(o.head); start > 0 && bytes.HasPrefix(b, o.head) && b[len(b)-1] == '}' {
		var p parser
		if p.skip(slices.Clip(b), start, 1) == len(b)-1 {
			return jsonPayload(o.wrapped, b[start:len(b)-1])
		}
	}
	var schema, inner []byte
	bad := eachItem(b, func(name, value []byte) error {
		switch string(name) {
		case "schema":
			schema = value
		case "payload":
			inner = value
		default:
			return errNoObject
		}
		return nil
	})
	if bad != nil || inner == nil {
		return plain
	}
	if expected && string(schema) == "null" {
		return jsonPayload(anyType, inner)
	}
	t := o.connectType(schema)
	if t == nil {
		return plain
	}
	if head, ok := bytes.CutSuffix(b[:len(b)-1], inner); ok && len(head) > len(schema) && b[skipSpace(b, 1)+1] == 's' {
		o.head, o.wrapped = append(o.head[:0], head...), t
	}
	return jsonPayload(t, inner)
}

// maxWrapperWeight bounds the schemas that are remembered: past it, the table starts afresh.
const maxWrapperWeight = 4 << 20

func (o *opener) connectType(schema []byte) *writerType {
	if at(schema, 0) != '{' {
		return nil
	}
	t, known := o.wrappers[string(schema)]
	if !known {
		if o.weight += 100 + len(schema); o.wrappers == nil || o.weight > maxWrapperWeight {
			o.wrappers, o.weight = map[string]*writerType{}, 0
		}
		t = parseConnectSchema(schema)
		o.wrappers[string(schema)] = t
	}
	return t
}

func (messages) infer(ctx context.Context, root *shape, chunk *stream.Chunk) error {
	o := opener{ctx: ctx, opts: root.tree.opts}
	observer := rowObserver{root: root, rows: map[*writerType]rowType{}}
	_, oneSchema := chunk.Layout.(*avroFile)
	err := o.each(chunk, func(rec *record) error {
		switch {
		case oneSchema && len(observer.rows) > 0 && !observer.loose:
			return errSeenAll
		case rec.bad != nil || rec.value.isNull():
		case o.opts.CDC != "":
			observer.observeChange(rec.value)
		default:
			observer.observe(rec.value)
		}
		return nil
	})
	if err == errSeenAll {
		return nil
	}
	return err
}

var errSeenAll = errors.New("the other records can show nothing new")

// A rowObserver infers columns from writers' schemas, and from values where those say too little.
type rowObserver struct {
	root    *shape
	rows    map[*writerType]rowType
	loose   bool
	spelled []byte
}

func (o *rowObserver) observe(p payload) {
	if p.typ.wire == wireAny {
		_ = o.root.settle(o.root.observeJSON(p.data))
		return
	}
	row, seen := o.rows[p.typ]
	if !seen {
		if row = rowTypeOf(p.typ); row.bad == nil {
			row.bad = o.root.settle(o.root.observeType(row.columns))
		}
		o.rows[p.typ], o.loose = row, o.loose || row.loose
	}
	// JSON may have fields that its schema does not name.
	if row.bad == nil && (row.loose || !p.avro) {
		var bad error
		if o.spelled, bad = row.spell(o.spelled[:0], p, nil); bad == nil {
			_ = o.root.settle(o.root.observeLoose(row.typ, o.spelled))
		}
	}
}
