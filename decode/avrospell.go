package decode

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/stream"
)

// spell writes a value as plain JSON, in the shape of its column.
func (r *avroReader) spell(dst []byte, t *writerType, depth int) []byte {
	if depth > stream.MaxNesting {
		r.fail(errNesting)
	} else if len(dst) > stream.MaxRecordSize {
		r.fail(errAvroSize)
	}
	if r.bad != nil {
		return dst
	}
	if t.meaning == meansDecimal || t.meaning == meansScaled {
		unscaled, scale := r.decimal(t)
		dst, bad := spellUnscaled(dst, unscaled, scale)
		if bad != nil {
			r.fail(bad)
		}
		return dst
	}
	switch t.wire {
	case wireUnion:
		i := r.index(len(t.fields))
		if i < 0 {
			return dst
		}
		branch := t.fields[i]
		if branch.typ.wire == wireNull || t.sole() != t {
			return r.spell(dst, branch.typ, depth)
		}
		return append(r.spellMember(append(dst, '{'), []byte(branch.name), branch.typ, depth), '}')
	case wireRecord:
		dst = append(dst, '{')
		for _, f := range t.fields {
			dst = r.spellMember(separate(dst), []byte(f.name), f.typ, depth)
		}
		return append(dst, '}')
	case wireMap:
		dst = append(dst, '{')
		for left := int64(0); r.more(&left); {
			dst = r.spellMember(separate(dst), r.take(r.long()), t.elem, depth)
		}
		return append(dst, '}')
	case wireArray:
		dst = append(dst, '[')
		for left := int64(0); r.more(&left); {
			dst = r.spell(separate(dst), t.elem, depth+1)
		}
		return append(dst, ']')
	}
	return r.spellPrimitive(dst, t)
}

func (r *avroReader) spellMember(dst, name []byte, t *writerType, depth int) []byte {
	return r.spell(append(r.spellString(dst, name), ':'), t, depth+1)
}

func (r *avroReader) spellString(dst, text []byte) []byte {
	if !utf8.Valid(text) {
		r.fail(errAvroText)
	}
	return quote(dst, text)
}

func (r *avroReader) spellPrimitive(dst []byte, t *writerType) []byte {
	switch t.wire {
	case wireBool:
		return strconv.AppendBool(dst, r.bool())
	case wireInt, wireLong:
		if t.isTemporal() {
			return append(t.moment(r.integer(t)).spell(append(dst, '"')), '"')
		}
		return strconv.AppendInt(dst, r.integer(t), 10)
	case wireFloat, wireDouble:
		f, size := r.float(t)
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return append(spellFloat(append(dst, '"'), f, size), '"')
		}
		return spellFloat(dst, f, size)
	case wireString:
		return r.spellString(dst, t.bare(r.bytes(t)))
	case wireEnum:
		return r.spellString(dst, r.symbol(t))
	case wireBytes, wireFixed:
		b := r.bytes(t)
		switch le := binary.LittleEndian; {
		case r.bad != nil:
			return dst
		case t.meaning == meansUUID:
			return strconv.AppendQuote(dst, uuid.UUID(b).String())
		case t.meaning == meansDuration:
			return fmt.Appendf(dst, `{"months":%d,"days":%d,"millis":%d}`, le.Uint32(b), le.Uint32(b[4:]), le.Uint32(b[8:]))
		}
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
	}
	return append(dst, "null"...)
}

// separate writes the comma that a JSON member or element needs, unless it is the first.
func separate(dst []byte) []byte {
	if n := len(dst); n > 0 && dst[n-1] != '{' && dst[n-1] != '[' {
		return append(dst, ',')
	}
	return dst
}

// quote writes text as a JSON string.
func quote(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			dst = append(dst, '\\', b)
		case b < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, b)
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}
