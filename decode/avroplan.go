package decode

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
)

// An avroStep moves the values of one writer type into one column. A tree of steps is the plan for
// a schema; it follows the columns, so it is finite even where the schema is recursive.
type avroStep struct {
	op avroOp
	// null is the byte that stands for null, in a union of null and t. Otherwise it is 1, which
	// begins no union's value.
	null byte
	t    *writerType
	// c is nil for values that are passed over.
	c *column
	// steps are for a record's fields, a union's branches, or an array's or a map's items.
	steps []avroStep
}

type avroOp uint8

const (
	// These are the commonest pairs of type and column, which need no conversion.
	opString avroOp = iota
	opLong
	opDouble
	opMicros
	opPrimitive
	opRecord
	// opUnion sends every branch to one column, and opChoice each to its own field of a struct.
	opUnion
	opChoice
	opList
	opMap
	// opSpelled goes by way of JSON, for a nested value whose column has another shape.
	opSpelled
)

const notNullable = 1

// planAvro binds a type to a column, which may be nil. An error is the reason to reject the records.
func planAvro(t *writerType, c *column) (s avroStep, bad error) {
	s = avroStep{null: notNullable, t: t, c: c}
	if c == nil {
		return s, nil
	}
	if t.wire == wireUnion && len(t.fields) == 2 {
		for i, f := range t.fields {
			if f.typ.wire == wireNull {
				s, bad = planAvro(t.fields[1-i].typ, c)
				s.null = byte(2 * i)
				return s, bad
			}
		}
	}
	switch s.op = avroOpFor(t, c); s.op {
	case opRecord, opChoice:
		taken := map[*column]bool{}
		for _, f := range t.fields {
			child := c.field(f.name)
			if child != nil && taken[child] {
				return s, twoSpellings(child.path)
			}
			taken[child] = true
			if bad = s.add(f.typ, child); bad != nil {
				break
			}
		}
	case opUnion:
		for _, f := range t.fields {
			if bad = s.add(f.typ, c); bad != nil {
				break
			}
		}
	case opList, opMap:
		bad = s.add(t.elem, c.elem)
	}
	return s, bad
}

func (s *avroStep) add(t *writerType, c *column) error {
	step, bad := planAvro(t, c)
	s.steps = append(s.steps, step)
	return bad
}

func avroOpFor(t *writerType, c *column) avroOp {
	switch plain := t.meaning == meansItself; {
	case t.wire == wireString && plain && c.kind == kindString:
		return opString
	case t.wire == wireLong && c.kind == kindLong:
		return opLong
	case t.wire == wireDouble && c.kind == kindDouble:
		return opDouble
	case t.meaning >= meansLocal && t.isTemporal() && t.unit == arrow.Microsecond && c.kind == kindTimestamp && c.scale == 6:
		return opMicros
	case t.wire == wireUnion && c.kind == kindStruct && t.sole() == t:
		return opChoice
	case t.wire == wireUnion:
		return opUnion
	case t.wire == wireRecord && plain && c.kind == kindStruct:
		return opRecord
	case t.wire == wireArray && c.kind == kindList:
		return opList
	case t.wire == wireMap && c.kind == kindMap:
		return opMap
	case t.wire >= wireRecord && plain, t.meaning == meansDuration:
		return opSpelled
	}
	return opPrimitive
}

// appendRow reads a record, or a union of records, into a row of the struct s.c.
func (s *avroStep) appendRow(r *avroReader, row int) error {
	steps := s.steps
	if s.op == opChoice {
		i := r.index(len(steps))
		steps = steps[max(i, 0) : i+1]
	}
	for i := range steps {
		field := &steps[i]
		if field.c == nil {
			r.skip(field.t, s.c.shape.depth+1)
			continue
		}
		field.c.seek(row)
		if bad := field.append(r); bad != nil {
			return bad
		}
	}
	return nil
}

// append reads one value. The reader's own failure comes before the reason that it gives.
func (s *avroStep) append(r *avroReader) error {
	c := s.c
	if s.null != notNullable {
		switch branch := r.take(1); {
		case len(branch) == 0 || branch[0]&^2 != 0:
			r.fail(errAvroIndex)
			return r.bad
		case branch[0] == s.null:
			return c.appendNull()
		}
	}
	switch s.op {
	case opString:
		text := r.take(r.long())
		if !utf8.Valid(text) {
			return c.refuse(text, causeEncoding)
		}
		c.pushBytes(text)
	case opLong:
		c.push64(r.long())
	case opDouble:
		if b := r.take(8); len(b) == 8 {
			c.push64(int64(binary.LittleEndian.Uint64(b)))
		}
	case opMicros:
		v := r.long()
		if v < 0 || !(moment{sec: v / 1e6, parts: hasDate}).inRange() {
			return c.appendMoment(s.t.moment(v))
		}
		c.push64(v)
	case opPrimitive:
		return s.appendPrimitive(r)
	default:
		return s.appendNested(r)
	}
	return r.bad
}

func (s *avroStep) appendNested(r *avroReader) error {
	c := s.c
	// Symbols and names take more room than the bytes that stand for them, and offsets have 32 bits.
	if len(c.bytes) > math.MaxInt32/2 {
		return errAvroSize
	}
	switch s.op {
	case opUnion:
		if i := r.index(len(s.steps)); i >= 0 {
			return s.steps[i].append(r)
		}
	case opRecord, opChoice:
		if peek := *r; s.op == opChoice && peek.branch(s.t).wire == wireNull {
			*r = peek
			return c.appendNull()
		}
		row := c.beginStruct()
		if bad := s.appendRow(r, row); bad != nil {
			return bad
		}
		return c.endStruct(row)
	case opList, opMap:
		return s.appendItems(r)
	case opSpelled:
		if text := r.spell(c.spelling(), s.t, c.shape.depth); r.bad == nil {
			return c.appendSpelled(text)
		}
	}
	return r.bad
}

func (s *avroStep) appendItems(r *avroReader) error {
	c := s.c
	for left := int64(0); r.more(&left); {
		if c.elem.overfull(c.elem.n) {
			return errListed
		}
		if s.op == opMap {
			if bad := c.key.appendText(r.take(r.long()), textStyle{}); bad != nil {
				return bad
			}
		}
		if bad := s.steps[0].append(r); bad != nil {
			return bad
		}
	}
	switch {
	case r.bad != nil:
		return r.bad
	case s.op == opMap:
		return c.endMap()
	}
	return c.endList()
}

func (s *avroStep) appendPrimitive(r *avroReader) error {
	t, c := s.t, s.c
	if t.meaning == meansDecimal || t.meaning == meansScaled {
		unscaled, scale := r.decimal(t)
		if n, ok := smallUnscaled(unscaled); ok {
			return c.appendDecimal(n, scale)
		}
		text, bad := spellUnscaled(c.spelling(), unscaled, scale)
		if bad != nil {
			return c.refuse(nil, bad.Error())
		}
		return c.appendScalar(text)
	}
	switch t.wire {
	case wireBool:
		return c.appendBool(r.bool())
	case wireInt, wireLong:
		if t.isTemporal() && !takesNumbers(c) {
			return c.appendMoment(t.moment(r.integer(t)))
		}
		return c.appendInt(r.integer(t))
	case wireFloat, wireDouble:
		return c.appendFloat(r.float(t))
	case wireString:
		return c.appendText(t.bare(r.bytes(t)), textStyle{})
	case wireEnum:
		if len(c.bytes) > math.MaxInt32/2 {
			return errAvroSize
		}
		return c.appendText(r.symbol(t), textStyle{})
	case wireBytes, wireFixed:
		if t.meaning == meansUUID {
			return c.appendUUID(r.bytes(t))
		}
		return c.appendBytes(r.bytes(t))
	}
	return c.appendNull()
}
