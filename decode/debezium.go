package decode

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Debezium's change events keep to these rules:
//
//   - An event that changes the source's rows changes the table's in the same way, or is rejected.
//     Only events that are known to change no row are passed over.
//   - A delete needs its key, and nothing else in it can reject it.
//   - The placeholder for an unchanged value is never stored.

// An event is the envelope of one change.
type event struct {
	op            string
	before, after payload
	// notice names an event that changes no row.
	notice string
}

var (
	errNoEnvelope = errors.New("the record is not a Debezium change event, as it has no op; " +
		"leave out --cdc if the connector flattens its events")
	errTruncate = errors.New("the source table was truncated, which is not applied: this table still has the rows from before; " +
		"delete them with a query engine, or take a new snapshot into a new table")
	errNoAfter     = errors.New("the change event has no record in after")
	errUnavailable = errors.New("the change event gives a new key a placeholder for a large value, which has no earlier row to come from; " +
		"set REPLICA IDENTITY FULL on the source table, or use Debezium's ReselectColumnsPostProcessor")
)

func openEvent(p payload) (event, error) {
	e := event{before: nullPayload, after: nullPayload}
	if !p.isRecord() {
		return e, errNoEnvelope
	}
	var op payload
	var fields, times, transactional int
	bad := p.members(func(name string, value payload) error {
		switch fields++; name {
		case "op":
			op = value
		case "before":
			e.before = value
		case "after":
			e.after = value
		case "ts_ms", "ts_us", "ts_ns":
			times++
		case "status", "id", "event_count", "data_collections":
			transactional++
		case "ddl", "tableChanges":
			e.notice = "schema changes"
		}
		return nil
	})
	switch {
	case bad != nil:
	case op.avro && op.typ.wire == wireString:
		r := newAvroReader(op.data)
		e.op, e.notice = view(r.bytes(op.typ)), ""
	case op.avro && op.typ.wire == wireEnum:
		r := newAvroReader(op.data)
		e.op, e.notice = view(r.symbol(op.typ)), ""
	case !op.avro && at(op.data, 0) == '"':
		e.op, e.notice = view(op.data[1:len(op.data)-1]), ""
	case fields > 0 && times == fields:
		e.notice = "heartbeats"
	case transactional == 4:
		e.notice = "transaction boundaries"
	case e.notice == "":
		bad = errNoEnvelope
	}
	if e.op = strings.ToLower(e.op); e.op == "m" {
		e.notice = "logical decoding messages"
	}
	return e, bad
}

func (m *messageDecoder) decodeChange(rec *record) error {
	e, bad := openEvent(rec.value)
	switch {
	case bad != nil:
	case e.notice != "":
		m.shared.passOver(e.notice)
		m.ended++
		return nil
	case e.op == "r" || e.op == "c" || e.op == "u":
		return m.decodeUpsert(rec, &e)
	case e.op == "d" && len(m.keys) == 0:
		bad = errors.New("the change event deletes a row, which needs --upsert-key")
	case e.op == "d":
		if bad = m.appendOldKey(rec, &e); bad == nil {
			return m.endDelete(rec.span, nil)
		}
		bad = fmt.Errorf("cannot tell which row the change event deletes: %w", bad)
	case e.op == "t":
		bad = errTruncate
	default:
		bad = errors.New("the change event has the unknown op " + strconv.Quote(excerpt(e.op)))
	}
	return m.reject(rec, bad)
}

// passOver names a kind of event that changes no row, once.
func (s *Decoders) passOver(notice string) {
	if _, said := s.passedOver.LoadOrStore(notice, true); !said {
		slog.Info("passing over Debezium's " + notice + ", which change no row")
	}
}

func (m *messageDecoder) appendOldKey(rec *record, e *event) error {
	if e.before.isRecord() {
		if bad := m.appendKey(e.before); bad == nil || rec.key == nil {
			return bad
		}
		m.dropRow()
	}
	return m.appendMessageKey(rec.key)
}

func (m *messageDecoder) decodeUpsert(rec *record, e *event) error {
	if !e.after.isRecord() {
		return m.reject(rec, errNoAfter)
	}
	hadKey := e.op == "u" && e.before.isRecord() && m.appendKey(e.before) == nil
	if hadKey {
		m.oldKey = m.keyBytes(m.oldKey[:0])
	}
	if !e.before.isNull() {
		m.dropRow()
	}
	bad := m.appendAfter(e.after)
	if bad == nil && !slices.Contains(m.keys, nil) {
		bad = m.checkKey()
	}
	moved := false
	if bad == nil && hadKey {
		m.key = m.keyBytes(m.key[:0])
		moved = !bytes.Equal(m.key, m.oldKey)
	}
	// Debezium sends a change of primary key as a delete and a create.
	if bad == nil && len(m.unchanged) > 0 && (moved || e.op == "c") {
		bad = errUnavailable
	}
	switch bad = m.complete(bad, false); {
	case bad != nil:
		return m.reject(rec, bad)
	case !moved || m.ended < m.emitted:
		return m.accept(rec.span, false)
	}
	// The record is two rows, which end as one so that no batch is cut between them. Their keys
	// differ, so their order does not matter.
	m.spans = append(m.spans, rec.span)
	return m.endDelete(rec.span, m.appendKey(e.before))
}

// keyBytes appends a form of the present row's key that is equal only for equal keys.
func (m *messageDecoder) keyBytes(dst []byte) []byte {
	for _, c := range m.keys {
		value := c.valueBytes(m.row())
		dst = append(binary.AppendUvarint(dst, uint64(len(value))), value...)
	}
	return dst
}

// appendAfter is appendRow, but lists in m.unchanged the columns that hold the placeholder.
func (m *messageDecoder) appendAfter(after payload) error {
	m.unchanged = m.unchanged[:0]
	found := false
	bad := after.members(func(name string, value payload) error {
		if value.isPlaceholder() {
			found = true
			if c := m.root.field(name); c != nil {
				m.unchanged = append(m.unchanged, c)
			}
		}
		return nil
	})
	switch {
	case bad != nil:
	case !found:
		return m.appendRow(after)
	case !after.avro:
		m.kept = withoutPlaceholders(m.kept[:0], after, m.root)
		bad = m.appendRow(payload{typ: after.typ, data: m.kept})
	default:
		if bad = m.plan(after).bad; bad != nil {
			return bad
		}
		bad = after.members(func(name string, value payload) error {
			if c := m.root.field(name); c != nil && !slices.Contains(m.unchanged, c) {
				return m.appendValue(c, value)
			}
			return nil
		})
	}
	for _, c := range m.unchanged {
		m.keepCell(c)
	}
	return bad
}

// withoutPlaceholders copies a valid JSON object. A placeholder that has no column under root stays,
// to make one: another worker may be storing the real value in it at this moment.
func withoutPlaceholders(dst []byte, object payload, root *column) []byte {
	dst = append(dst, '{')
	_ = eachItem(object.data, func(name, value []byte) error {
		if jsonPayload(anyType, value).isPlaceholder() {
			if root.inner(view(name)) != nil {
				return nil
			}
			if value[0] == '{' {
				value = []byte(`""`) // its key must not become a field
			}
		}
		dst = append(append(quote(separate(dst), name), ':'), value...)
		return nil
	})
	return append(dst, '}')
}

const placeholder = "__debezium_unavailable_value"

// placeholders are the forms, in compact JSON, that the placeholder takes in a column of text,
// bytes or hstore, and in arrays of text, bytes, integers and UUIDs.
var placeholders = func() []string {
	text := strconv.Quote(placeholder)
	encoded := strconv.Quote(base64.StdEncoding.EncodeToString([]byte(placeholder)))
	hstore := "{" + text + ":" + text + "}"
	id := uuid.UUID(md5.Sum([]byte(placeholder))) // Java's UUID.nameUUIDFromBytes
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return []string{
		text, encoded, hstore, strconv.Quote(hstore), "[" + text + "]", "[" + encoded + "]",
		strings.ReplaceAll(fmt.Sprintf("%d", []byte(placeholder)), " ", ","), `["` + id.String() + `"]`,
	}
}()

func (p payload) isPlaceholder() bool {
	const longest = 1024 // room for an indented array of integers
	text := p.data
	if len(text) < len(placeholder) || len(text) > longest {
		return false
	}
	var buf [longest]byte
	switch {
	case !p.avro && text[0] != '"':
		var scan parser
		text = scan.compact(buf[:0], text)
	case !p.avro:
	case p.typ.wire == wireArray || bytes.Contains(text, []byte(placeholder)):
		text, _ = p.spell(nil, nil) // a value that cannot be spelled is not among them
	default:
		return false
	}
	return slices.Contains(placeholders, view(text))
}

// assumeDebezium gives the encodings that are beyond doubt without a schema: a number in a date
// column counts days, and an object in a decimal column is a VariableScaleDecimal.
func assumeDebezium(root *column) *writerType {
	t := &writerType{wire: wireRecord}
	for _, c := range root.fields {
		switch {
		case root.field(c.name) != c:
		case c.kind == kindDate:
			t.add(c.name, &writerType{wire: wireInt, meaning: meansDate})
		case c.kind == kindDecimal:
			t.add(c.name, &writerType{wire: wireRecord, meaning: meansScaled})
		}
	}
	if len(t.fields) == 0 {
		return anyType
	}
	return t
}

// observeChange infers the columns of after. A delete shows them too, in case there is nothing else.
func (o *rowObserver) observeChange(p payload) {
	e, bad := openEvent(p)
	row := e.after
	if e.op == "d" {
		row = e.before
	}
	if bad != nil || !row.isRecord() {
		return
	}
	if !row.avro {
		row.data = withoutPlaceholders(nil, row, nil)
	}
	o.observe(row)
}
