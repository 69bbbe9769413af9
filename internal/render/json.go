package render

import (
	"math"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// JSON writes the rows of one schema as JSON objects. It is safe for concurrent use.
type JSON struct{ members []member }

// NewJSON prepares for rows of the schema.
func NewJSON(schema *arrow.Schema) *JSON { return &JSON{membersOf(schema.Fields())} }

// Append writes row i as one object, without a newline.
func (j *JSON) Append(buf []byte, rows arrow.RecordBatch, i int) []byte {
	buf = append(buf, '{')
	for n, m := range j.members {
		buf = m.value(append(buf, m.prefix...), rows.Column(n), i)
	}
	return append(buf, '}')
}

// A member is one field of an object. Its prefix is the comma, the quoted name and the colon.
type member struct {
	prefix []byte
	value  appender
}

func membersOf(fields []arrow.Field) []member {
	members := make([]member, len(fields))
	for n, field := range fields {
		var prefix []byte
		if n > 0 {
			prefix = []byte{','}
		}
		members[n] = member{append(AppendString(prefix, field.Name), ':'), jsonOf(field.Type)}
	}
	return members
}

// jsonOf gives the appender for a type's values as JSON, nulls included.
func jsonOf(t arrow.DataType) appender {
	var value appender
	switch id := t.ID(); {
	case id == arrow.FLOAT32 || id == arrow.FLOAT64:
		value = func(b []byte, c arrow.Array, i int) []byte {
			v, size := floatAt(c, i)
			return AppendFloat(b, v, size)
		}
	case isNumber(t) || id == arrow.BOOL || arrow.IsNested(id):
		value = textOf(t)
	default:
		value = quotedOf(t)
	}
	return func(b []byte, c arrow.Array, i int) []byte {
		if isNull(c, i) {
			return append(b, "null"...)
		}
		return value(b, c, i)
	}
}

// quotedOf gives the appender for a type's text as a JSON string.
func quotedOf(t arrow.DataType) appender {
	if t.ID() == arrow.STRING {
		return func(b []byte, c arrow.Array, i int) []byte { return AppendString(b, c.(*array.String).Value(i)) }
	}
	text := textOf(t)
	return func(b []byte, c arrow.Array, i int) []byte {
		start := len(b)
		b = text(append(b, '"'), c, i)
		for _, char := range b[start+1:] {
			if !plain[char] {
				return AppendString(b[:start], string(b[start+1:]))
			}
		}
		return append(b, '"')
	}
}

func structOf(t *arrow.StructType) appender {
	members := membersOf(t.Fields())
	return func(b []byte, c arrow.Array, i int) []byte {
		b = append(b, '{')
		for n, m := range members {
			b = m.value(append(b, m.prefix...), c.(*array.Struct).Field(n), i)
		}
		return append(b, '}')
	}
}

func listOf(element appender) appender {
	return func(b []byte, c arrow.Array, i int) []byte {
		list := c.(array.ListLike)
		start, end := list.ValueOffsets(i)
		b = append(b, '[')
		for at := start; at < end; at++ {
			if at > start {
				b = append(b, ',')
			}
			b = element(b, list.ListValues(), int(at))
		}
		return append(b, ']')
	}
}

// mapOf writes a map as an object, whose names are the text of the keys.
func mapOf(t *arrow.MapType) appender {
	key, item := quotedOf(t.KeyType()), jsonOf(t.ItemType())
	return func(b []byte, c arrow.Array, i int) []byte {
		entries := c.(*array.Map)
		start, end := entries.ValueOffsets(i)
		b = append(b, '{')
		for at := start; at < end; at++ {
			if at > start {
				b = append(b, ',')
			}
			b = item(append(key(b, entries.Keys(), int(at)), ':'), entries.Items(), int(at))
		}
		return append(b, '}')
	}
}

// AppendFloat writes a float of the given size in bits as JSON: a number, or a string if it is not finite.
func AppendFloat(buf []byte, v float64, size int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return append(appendFloat(append(buf, '"'), v, size), '"')
	}
	return appendFloat(buf, v, size)
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (table [256]bool) {
	for char := ' '; char <= '~'; char++ {
		table[char] = char != '"' && char != '\\'
	}
	return table
}()

// AppendString writes s as a JSON string. Every control character is escaped, also those that
// JSON would allow, so the result is safe on a terminal. Invalid UTF-8 becomes U+FFFD.
func AppendString(buf []byte, s string) []byte {
	buf = append(buf, '"')
	done := 0
	for i := 0; i < len(s); {
		if plain[s[i]] {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		if size == 1 || unicode.IsControl(r) {
			buf = appendEscape(append(buf, s[done:i]...), r)
			done = i + size
		}
		i += size
	}
	return append(append(buf, s[done:]...), '"')
}

// appendEscape spells a character of the Basic Multilingual Plane as JSON does.
func appendEscape(buf []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(buf, '\\', byte(r))
	case '\n':
		return append(buf, `\n`...)
	case '\r':
		return append(buf, `\r`...)
	case '\t':
		return append(buf, `\t`...)
	}
	const digits = "0123456789abcdef"
	return append(buf, '\\', 'u', digits[r>>12&15], digits[r>>8&15], digits[r>>4&15], digits[r&15])
}

// AppendPrintable writes text with every character that could steer a terminal spelled out.
func AppendPrintable(buf, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.Is(unicode.Bidi_Control, r) {
			buf = appendEscape(buf, r)
		} else {
			buf = utf8.AppendRune(buf, r)
		}
		text = text[size:]
	}
	return buf
}
