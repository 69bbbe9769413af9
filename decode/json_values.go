package decode

import (
	"bytes"
	"errors"
	"slices"

	"github.com/ingest-dev/ingest/stream"
)

// appendJSON appends one JSON value, which is all of b, to c. If c is d.root, the value must be an
// object, whose members go to the row being built; end that with d.endRow or d.endDelete. An error
// is the reason to reject the record. b must stay as it is until the row ends.
func (d *Decoder) appendJSON(c *column, b []byte) error {
	p, b := &d.root.shape.tree.json, slices.Clip(b)
	if c == d.root {
		return p.whole(b, p.record(b, skipSpace(b, 0)))
	}
	return p.whole(b, p.value(c, b, skipSpace(b, 0)))
}

// appendNestedText appends JSON that came as text, such as a CSV cell.
func (c *column) appendNestedText(text []byte) error {
	if first := at(text, 0); first != '{' && first != '[' {
		return c.refuse(text, causeType)
	}
	d := c.shape.tree.json.decoder
	known := len(d.unknown)
	err := d.appendJSON(c, text)
	for i := known; i < len(d.unknown); i++ {
		d.unknown[i].value = bytes.Clone(d.unknown[i].value) // text may be in a buffer that is reused
	}
	return err
}

var errNoObject = errors.New("the record is not a JSON object")

// record reads the object at i into the row being built.
func (p *parser) record(b []byte, i int) int {
	if at(b, i) != '{' {
		return p.noObject(b, i)
	}
	return p.object(p.decoder.root, p.decoder.row(), b, i)
}

func (p *parser) noObject(b []byte, i int) int {
	if p.skip(b, i, 0) < 0 {
		return -1
	}
	return p.fail(errNoObject)
}

// object reads the members of the object at i into a row of the struct s.
func (p *parser) object(s *column, row int, b []byte, i int) int {
	if s.overfull(row) {
		return p.fail(errListed)
	}
	for k := s.keys.first(); ; {
		if k.leads(b, i) && k.leadsOn(b, i) {
			k, i = k.next, i+k.size
		} else if at(b, i) == '}' {
			return i + 1
		} else if k, i = p.member(&s.keys, k, s, b, i); k == nil {
			return i
		}
		c := k.column
		if c == nil {
			if i = p.unknown(s, row, k, b, i); i < 0 {
				return i
			}
			continue
		}
		if c.n != row {
			if c.n > row && c.keyID != k.id && !c.isNull(row) {
				if i = skipSpace(b, i); at(b, i) != 'n' {
					return p.fail(twoSpellings(c.path))
				}
				if i = p.literal(b, i); i < 0 {
					return i
				}
				continue
			}
			if c.n > row {
				c.truncate(row) // of two equal keys, the last counts
			}
			c.seek(row)
		}
		c.keyID = k.id
		if i = p.value(c, b, i); i < 0 {
			return i
		}
	}
}

// unknown passes a value that has no column.
func (p *parser) unknown(s *column, row int, k *key, b []byte, i int) int {
	i = skipSpace(b, i)
	d, end := p.decoder, p.skip(b, i, s.shape.depth+1)
	switch {
	case end < 0 || b[i] == 'n':
	case d.shared.evolves():
		if empty := end == i+2 && b[i] != '"' && !isDigit(b[i+1]); !empty {
			d.unknown = append(d.unknown, unknownValue{parent: s, row: row, name: k.name, value: b[i:end], json: true})
		}
	case !k.leftOut:
		k.leftOut = true
		d.shared.leaveOut(s, k.name)
	}
	return end
}

// value appends the value at i to c. It takes the commonest pairs of value and type itself.
func (p *parser) value(c *column, b []byte, i int) int {
	switch first := at(b, i); {
	case first == '"' && c.kind == kindString:
		end, ascii := plainRun(b, i+1)
		c.bytes = append(c.bytes, b[i+1:end]...)
		if ascii && at(b, end) == '"' {
			i = end + 1
		} else if c.bytes, i = p.unquote(c.bytes, b, i+1, end); i < 0 {
			return p.inColumn(c)
		}
		c.w32 = append(c.w32, int32(len(c.bytes)))
		c.n++
		return i
	case c.kind == kindLong && first-'1' <= 8:
		v, end := readDigits(b, i, 0)
		if next := at(b, end); end-i <= 18 && next != '.' && next|0x20 != 'e' {
			c.push64(int64(v))
			return end
		}
	case c.kind == kindDouble && first-'-' <= '9'-'-':
		if bits, size := readDouble(b, i); size > 0 {
			c.push64(bits)
			return i + size
		}
	case c.kind == kindBool:
		if v, size := readLowerBool(b, i); size > 0 {
			c.pushBool(v)
			return i + size
		}
	case first == '"' && (c.kind == kindTimestamp || c.kind == kindDate) && c.dates.layout == "":
		if m, size := readISO(b[i+1:], &c.day); size > 0 && at(b, i+1+size) == '"' && c.pushMoment(m) == "" {
			return i + size + 2
		}
	case first == '{' && c.kind == kindStruct && c.musts == nil && c.shape.depth < stream.MaxNesting:
		return p.object(c, c.beginStruct(), b, i)
	}
	return p.anyValue(c, b, i)
}

// inColumn adds the column's name to the reason why a string was refused.
func (p *parser) inColumn(c *column) int {
	if p.err == errEncoding || p.err == errSurrogate {
		p.err = errors.New("column " + c.path + ": " + p.err.Error())
	}
	return -1
}

func (p *parser) anyValue(c *column, b []byte, i int) int {
	switch at(b, i) {
	case '"':
		text, end := p.text(b, i, &c.unquoted)
		if end < 0 {
			return p.inColumn(c)
		}
		return p.done(end, c.appendText(text, textStyle{}))
	case '{', '[':
		return p.nested(c, b, i)
	case 't', 'f', 'n':
		switch end := p.literal(b, i); {
		case end < 0:
			return end
		case b[i] == 'n':
			return p.done(end, c.appendNull())
		default:
			return p.done(end, c.appendBool(b[i] == 't'))
		}
	case ' ', '\t', '\r', '\n':
		return p.value(c, b, skipSpace(b, i))
	}
	n, end := p.number(b, i)
	if end < 0 {
		return end
	}
	switch {
	case c.kind >= kindLong && c.kind <= kindDecimal:
		return p.done(end, c.appendNumber(n, b[i:end]))
	case c.kind >= kindUUID:
		return p.fail(c.refuse(b[i:end], causeType))
	}
	return p.done(end, c.appendText(b[i:end], textStyle{}))
}

// nested appends the object or array at i. A string column takes it as JSON text.
func (p *parser) nested(c *column, b []byte, i int) int {
	switch {
	case c.shape.depth >= stream.MaxNesting:
		return p.fail(errNesting)
	case b[i] == '{' && c.kind == kindStruct:
		row := c.beginStruct()
		if i = p.object(c, row, b, i); i < 0 {
			return i
		}
		return p.done(i, c.endStruct(row))
	case b[i] == '{' && c.kind == kindMap:
		return p.entries(c, b, i)
	case b[i] == '[' && c.kind == kindList:
		for first := true; i >= 0; first = false {
			var more bool
			if !first && at(b, i) == ',' {
				i++
			} else if i, more = p.next(b, i, first, ']'); !more {
				break
			}
			i = p.value(c.elem, b, i)
		}
		if i < 0 {
			return i
		}
		return p.done(i, c.endList())
	}
	end := p.skip(b, i, c.shape.depth)
	if end < 0 {
		return end
	}
	if c.kind != kindString {
		return p.fail(c.refuse(b[i:end], causeType))
	}
	c.unquoted = p.compact(c.unquoted[:0], b[i:end])
	return p.done(end, c.appendText(c.unquoted, textStyle{}))
}

// entries appends the object at i to a map, whose keys are converted from text.
func (p *parser) entries(c *column, b []byte, i int) int {
	for first := true; i >= 0; first = false {
		var more bool
		if i, more = p.next(b, i, first, '}'); !more {
			break
		}
		if at(b, i) != '"' {
			return p.unexpected(b, i, wantedKey)
		}
		if i = p.colon(b, p.value(c.key, b, i)); i >= 0 {
			i = p.value(c.elem, b, i)
		}
	}
	if i < 0 {
		return i
	}
	return p.done(i, c.endMap())
}
