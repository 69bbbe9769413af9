package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/google/uuid"
	"github.com/segmentio/asm/utf8"
)

// A textStyle is what a file has shown about the way it spells values.
type textStyle struct {
	// decimalComma reads 1,5 as one and a half.
	decimalComma bool
	// order settles dates such as 03/04/2026, unless --date-format does.
	order dateOrder
}

// view reads bytes as a string, which must not outlive them.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// validUTF8 uses vector instructions where the processor has them.
func validUTF8(b []byte) bool { return utf8.Valid(b) }

// excerpt shortens users' text for a message.
func excerpt(s string) string {
	const limit = 80
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}

// refuse says why a value cannot be stored in the column. cause continues "the value …".
func (c *column) refuse(value []byte, cause string) error {
	return errors.New("column " + c.path + " (" + c.typeName() + "): " + strconv.Quote(excerpt(view(value))) + " " + cause)
}

func (c *column) typeName() string {
	if c.kind >= kindStruct {
		return c.typ.Type()
	}
	return c.typ.String()
}

const (
	causeType     = "is not of that type"
	causeRange    = "is out of range"
	causeEncoding = "is not valid UTF-8"
)

func trim(text []byte) []byte {
	if len(text) > 0 && (text[0] <= ' ' || text[len(text)-1] <= ' ') {
		return bytes.TrimSpace(text)
	}
	return text
}

// appendText is the one conversion from text to every type. White space around a value counts
// only in a string. A nested column takes JSON.
func (c *column) appendText(text []byte, style textStyle) error {
	if c.kind == kindString {
		if !validUTF8(text) {
			return c.refuse(text, causeEncoding)
		}
		c.pushBytes(text)
		return nil
	}
	text = trim(text)
	switch c.kind {
	case kindLong, kindInt, kindDouble, kindFloat, kindDecimal:
		return c.appendNumeral(text, style)
	case kindTimestamp, kindDate, kindTime:
		m, cause := c.dates.read(text, style.order, &c.day)
		if cause == "" {
			cause = c.pushMoment(m)
		}
		if cause != "" {
			return c.refuse(text, cause)
		}
	case kindBool:
		v, ok := readBool(text)
		if !ok {
			return c.refuse(text, "is neither true nor false")
		}
		c.pushBool(v)
	case kindUUID:
		id, err := uuid.ParseBytes(text)
		// The library takes any two bytes for the braces of {…}.
		if err != nil || len(text) == 38 && (text[0] != '{' || text[37] != '}') {
			return c.refuse(text, "is not a UUID")
		}
		c.pushBytes(id[:])
	case kindBinary, kindFixed:
		return c.appendBase64(text)
	case kindStruct, kindList, kindMap:
		return c.appendNestedText(text)
	default:
		return c.refuse(text, "cannot be stored, as that type is not supported")
	}
	return nil
}

func (c *column) appendNumeral(text []byte, style textStyle) error {
	if n, end := readNumber(text, 0); end == len(text) && !style.decimalComma {
		return c.appendNumber(n, text)
	}
	if plain, ok := plainNumeral(c.scratch[:0], text, style); ok {
		c.scratch = plain
		if n, end := readNumber(plain, 0); end == len(plain) {
			return c.appendNumber(n, plain)
		}
	}
	if f, ok := readNonFinite(text); ok && (c.kind == kindDouble || c.kind == kindFloat) {
		c.pushFloat(f)
		return nil
	}
	if _, end := readNumber(bytes.Replace(text, []byte{','}, []byte{'.'}, 1), 0); end == len(text) && bytes.IndexAny(text, ",.") == len(text)-4 {
		return c.refuse(text, "is not a number with one reading: its mark may be a decimal one, or stand between thousands")
	}
	return c.refuse(text, "is not a number")
}

// groupSpaces stand between thousands in French, Nordic and Slavic numbers.
const groupSpaces = " \u00a0\u202f"

// plainNumeral rewrites a number with a decimal point and no grouping. Grouping is taken only
// where a decimal mark follows, as 1,234 alone could be either.
func plainNumeral(dst, text []byte, style textStyle) ([]byte, bool) {
	mark, group := byte('.'), byte(',')
	if style.decimalComma {
		mark, group = group, mark
	}
	at, first := bytes.IndexByte(text, mark), bytes.IndexByte(text, group)
	if first < 0 && at > 0 && bytes.ContainsAny(text[:at], groupSpaces) {
		return plainNumeral(dst, bytes.Map(func(r rune) rune {
			if strings.ContainsRune(groupSpaces, r) {
				return rune(group)
			}
			return r
		}, text), style)
	}
	if at < 0 {
		couldBeGroup := first > 0 && len(text)-first == 4 && text[0] != '0'
		return append(dst, text...), !couldBeGroup
	}
	if first >= 0 && (first > at || (at-first)%4 != 0 || first == 0 || !isDigit(text[first-1])) {
		return nil, false
	}
	for i, b := range text {
		switch {
		case first >= 0 && i >= first && i < at && (at-i)%4 == 0:
			if b != group {
				return nil, false
			}
		case i == at:
			dst = append(dst, '.')
		default:
			dst = append(dst, b)
		}
	}
	return dst, true
}

func readNonFinite(text []byte) (float64, bool) {
	sign := 1
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		if text[0] == '-' {
			sign = -1
		}
		text = text[1:]
	}
	if isWord(text, "nan") {
		return math.NaN(), true
	}
	return math.Inf(sign), isWord(text, "inf") || isWord(text, "infinity")
}

// isWord compares text with a word of small ASCII letters, without regard to case.
func isWord(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, b := range text {
		if b|0x20 != word[i] {
			return false
		}
	}
	return true
}

// readLowerBool is the quick way for true and false at b[i:]. It gives their length, or 0.
// No branch depends on which of the two it is.
func readLowerBool(b []byte, i int) (value bool, size int) {
	const trueWord, falseWord = 0x65757274, 0x65736c6166
	if i+8 > cap(b) {
		return false, 0
	}
	w := word(b, i)
	isFalse := w >> 1 & 1 // a bit that f has and t lacks
	size = 4 + int(isFalse)
	if (w^trueWord^-isFalse&(trueWord^falseWord))<<((32-8*isFalse)&63) != 0 || i+size > len(b) {
		return false, 0
	}
	return isFalse == 0, size
}

func readBool(text []byte) (value, ok bool) {
	switch {
	case isWord(text, "false"), isWord(text, "f"), isWord(text, "no"), isWord(text, "n"), string(text) == "0":
		return false, true
	case isWord(text, "true"), isWord(text, "t"), isWord(text, "yes"), isWord(text, "y"), string(text) == "1":
		return true, true
	}
	return false, false
}

func (c *column) appendBase64(text []byte) error {
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	value, err := encoding.AppendDecode(c.scratch[:0], bytes.TrimRight(text, "="))
	c.scratch = value
	if err != nil {
		return c.refuse(text, "is not base64")
	}
	if c.kind == kindFixed && len(value) != c.size {
		return c.refuse(text, "holds "+strconv.Itoa(len(value))+" bytes")
	}
	c.pushBytes(value)
	return nil
}

// The push methods append a value that is already in the column's own form.

func (c *column) pushBytes(b []byte) {
	c.bytes = append(c.bytes, b...)
	if c.kind == kindString || c.kind == kindBinary {
		c.w32 = append(c.w32, int32(len(c.bytes)))
	}
	c.n++
}

func (c *column) push64(v int64) {
	c.w64 = append(c.w64, v)
	c.n++
}

func (c *column) push32(v int32) {
	c.w32 = append(c.w32, v)
	c.n++
}

func (c *column) pushFloat(f float64) {
	if c.kind == kindDouble {
		c.push64(int64(math.Float64bits(f)))
	} else {
		c.push32(int32(math.Float32bits(float32(f))))
	}
}

func (c *column) pushBool(v bool) {
	var b byte
	if v {
		b = 1
	}
	c.bytes = append(c.bytes, b)
	c.n++
}
