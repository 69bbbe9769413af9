package decode

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/ingest-dev/ingest/stream"
)

// A payload is one value as its writer encoded it, without any frame or wrapper around it.
type payload struct {
	// typ is anyType for JSON that came without a schema.
	typ  *writerType
	avro bool
	data []byte
}

var nullPayload = payload{typ: nullType}

// jsonPayload takes a JSON value that has no white space around it.
func jsonPayload(t *writerType, data []byte) payload {
	if string(data) == "null" {
		return nullPayload
	}
	return payload{typ: t, data: data}
}

// avroPayload takes an Avro value, and looks inside a union unless its branches are columns.
func avroPayload(t *writerType, data []byte) payload {
	if t.wire == wireUnion {
		r := newAvroReader(data)
		if branch := r.branch(t); r.bad == nil && (branch.wire == wireNull || t.sole() != t) {
			t, data = branch, data[r.at:]
		}
	}
	return payload{typ: t, avro: true, data: data}
}

func (p payload) isNull() bool { return p.typ.wire == wireNull && len(p.data) == 0 }

func (p payload) isRecord() bool {
	if p.avro {
		return p.typ.wire == wireRecord && p.typ.meaning == meansItself
	}
	return at(p.data, 0) == '{'
}

// members calls visit for each field of a record. An error is the reason to reject the record.
func (p payload) members(visit func(name string, value payload) error) error {
	if !p.avro {
		return eachItem(p.data, func(name, value []byte) error {
			return visit(view(name), jsonPayload(p.typ.field(view(name)), value))
		})
	}
	r := newAvroReader(p.data)
	for _, f := range p.typ.fields {
		start := r.at
		if r.skip(f.typ, 1); r.bad != nil {
			break
		}
		if bad := visit(f.name, avroPayload(f.typ, p.data[start:r.at])); bad != nil {
			return bad
		}
	}
	return r.end(nil)
}

// eachItem checks a JSON object or array, which is all of b, and calls visit for each of its items.
func eachItem(b []byte, visit func(name, value []byte) error) error {
	var p parser
	b = slices.Clip(b)
	open, i := at(b, 0), 0
	if open != '{' && open != '[' {
		return errNoObject
	}
	for first := true; i >= 0; first = false {
		var more bool
		if i, more = p.next(b, i, first, open+2); !more { // } and ] are two after { and [
			break
		}
		var name, unquoted []byte
		if open == '{' {
			if at(b, i) != '"' {
				return p.whole(b, p.unexpected(b, i, wantedKey))
			}
			name, i = p.text(b, i, &unquoted)
			if i = p.colon(b, i); i < 0 {
				break
			}
		}
		start := i
		if i = p.skip(b, i, 1); i >= 0 {
			i = p.done(i, visit(name, b[start:i]))
		}
	}
	return p.whole(b, i)
}

// spell appends the value as plain JSON, with dates and decimals written out. c, if not nil, is the
// column that it is meant for.
func (p payload) spell(dst []byte, c *column) ([]byte, error) {
	if !p.avro {
		return spellJSON(dst, p.data, p.typ, c)
	}
	r := newAvroReader(p.data)
	dst = r.spell(dst, p.typ, 0)
	return dst, r.end(nil)
}

// spellJSON rewrites the values that Kafka Connect encodes. One that is not encoded as its type
// says is copied, for its column to convert or refuse.
func spellJSON(dst, value []byte, t *writerType, c *column) ([]byte, error) {
	switch first := at(value, 0); {
	case t.isTemporal() && first == '"' && t.meaning != meansInstant:
		return append(append(dst, t.bare(value[:len(value)-1])...), '"'), nil
	case t.isTemporal() && t.wire != wireString && !takesNumbers(c):
		if v, err := strconv.ParseInt(view(value), 10, 64); err == nil {
			return append(t.moment(v).spell(append(dst, '"')), '"'), nil
		}
	case t.meaning == meansDecimal && first == '"':
		return spellBase64Decimal(dst, value, t.scale)
	case t.meaning == meansScaled && first == '{':
		return spellScaled(dst, value)
	case t.wire == wireMap && first == '[':
		return spellPairs(dst, value, t, c)
	case (t.wire == wireRecord || t.wire == wireMap) && first == '{', t.wire == wireArray && first == '[':
		dst = append(dst, first)
		bad := eachItem(value, func(name, item []byte) (bad error) {
			if dst = separate(dst); first == '{' {
				dst = append(quote(dst, name), ':')
			}
			dst, bad = spellJSON(dst, item, t.inner(view(name)), c.inner(view(name)))
			return bad
		})
		return append(dst, first+2), bad
	}
	return append(dst, value...), nil
}

// inner is the type of a record's field, or of the items of an array or a map.
func (t *writerType) inner(name string) *writerType {
	if t.elem != nil {
		return t.elem
	}
	return t.field(name)
}

// inner is the column of a struct's field, or of the items of a list or a map. c may be nil.
func (c *column) inner(name string) *column {
	switch {
	case c == nil:
		return nil
	case c.elem != nil:
		return c.elem
	}
	return c.field(name)
}

// spellPairs writes a map that came as [[key, value], …] as an object.
func spellPairs(dst, pairs []byte, t *writerType, c *column) ([]byte, error) {
	dst = append(dst, '{')
	bad := eachItem(pairs, func(_, pair []byte) error {
		parts := make([][]byte, 0, 2)
		bad := eachItem(pair, func(_, part []byte) error {
			parts = append(parts, part)
			return nil
		})
		if bad != nil || pair[0] != '[' || len(parts) != 2 || string(parts[0]) == "null" {
			return errors.New("an entry of a map is not [key, value]")
		}
		key, bad := spellJSON(nil, parts[0], cmp.Or(t.key, anyType), nil)
		if bad != nil {
			return bad
		}
		if key[0] != '"' {
			key = quote(nil, key)
		}
		dst, bad = spellJSON(append(append(separate(dst), key...), ':'), parts[1], t.elem, c.inner(""))
		return bad
	})
	return append(dst, '}'), bad
}

// observeLoose shows a shape those parts of a spelled value whose type the schema leaves open.
func (s *shape) observeLoose(t *writerType, value []byte) error {
	first := at(value, 0)
	switch t = t.sole(); {
	case first == 'n':
		return nil
	case t.isLoose():
		return s.observeJSON(value)
	case s.isLeaf() || s.depth >= stream.MaxNesting || t.wire < wireRecord || first != '{' && first != '[':
		return nil
	}
	return eachItem(value, func(name, item []byte) error {
		if t.elem == nil {
			return s.field(view(name)).observeLoose(t.field(view(name)), item)
		}
		if s.elem == nil {
			return nil
		}
		return s.elem.observeLoose(t.elem, item)
	})
}
