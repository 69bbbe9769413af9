package decode

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"
)

// The methods here append a typed format's value to a column of any type. Where the types differ
// the value goes by way of its text, so that one set of rules decides what is exact.

// appendSpelled appends a value that was just written as text.
func (c *column) appendSpelled(text []byte) error {
	// Writing it to a local array would put that array on the heap.
	c.packed = text[:0]
	return c.appendText(text, textStyle{})
}

// spelling is the buffer to write a value in for appendSpelled.
func (c *column) spelling() []byte { return c.packed[:0] }

// appendScalar is appendSpelled for a value that is not text, and so is not base64 either.
func (c *column) appendScalar(text []byte) error {
	if c.kind >= kindUUID {
		return c.refuse(text, causeType)
	}
	return c.appendSpelled(text)
}

func (c *column) appendBool(v bool) error {
	if c.kind == kindBool {
		c.pushBool(v)
		return nil
	}
	return c.appendScalar(strconv.AppendBool(c.spelling(), v))
}

func (c *column) appendInt(v int64) error {
	switch {
	case c.kind == kindLong:
		c.push64(v)
	case c.kind == kindInt && v == int64(int32(v)):
		c.push32(int32(v))
	default:
		return c.appendScalar(strconv.AppendInt(c.spelling(), v, 10))
	}
	return nil
}

func (c *column) appendUint(v uint64) error {
	if v <= math.MaxInt64 {
		return c.appendInt(int64(v))
	}
	return c.appendScalar(strconv.AppendUint(c.spelling(), v, 10))
}

// appendFloat appends a float of 32 or 64 bits.
func (c *column) appendFloat(f float64, size int) error {
	if c.kind == kindDouble || c.kind == kindFloat && (size == 32 || float64(float32(f)) == f) {
		c.pushFloat(f)
		return nil
	}
	if (c.kind == kindLong || c.kind == kindInt) && f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return c.appendInt(int64(f))
	}
	return c.appendScalar(spellFloat(c.spelling(), f, size))
}

func spellFloat(dst []byte, f float64, size int) []byte {
	switch abs := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, size)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, size)
}

// appendDecimal appends unscaled × 10^-scale.
func (c *column) appendDecimal(unscaled decimal128.Num, scale int) error {
	switch {
	case c.kind == kindDecimal && c.scale == scale && unscaled.FitsInPrecision(int32(c.size)):
		c.pushDecimal(unscaled)
		return nil
	case scale == 0 && fitsLong(unscaled):
		return c.appendInt(int64(unscaled.LowBits()))
	}
	return c.appendScalar(spellDecimal(c.spelling(), unscaled, scale))
}

func spellDecimal(dst []byte, unscaled decimal128.Num, scale int) []byte {
	if fitsLong(unscaled) {
		return placePoint(strconv.AppendInt(dst, int64(unscaled.LowBits()), 10), len(dst), scale)
	}
	return placePoint(unscaled.BigInt().Append(dst, 10), len(dst), scale)
}

// placePoint divides the integer that is written at dst[start:] by 10^scale.
func placePoint(dst []byte, start, scale int) []byte {
	if dst[start] == '-' {
		start++
	}
	if scale < 0 || scale > 2*38 {
		return strconv.AppendInt(append(dst, 'e'), -int64(scale), 10)
	}
	for len(dst)-start <= scale {
		dst = insertByte(dst, start, '0')
	}
	if scale > 0 {
		dst = insertByte(dst, len(dst)-scale, '.')
	}
	return dst
}

func insertByte(s []byte, at int, b byte) []byte {
	s = append(s, 0)
	copy(s[at+1:], s[at:])
	s[at] = b
	return s
}

// appendBytes appends a binary value. A string column takes it if it is valid UTF-8.
func (c *column) appendBytes(b []byte) error {
	switch {
	case c.kind == kindBinary || (c.kind == kindFixed || c.kind == kindUUID) && len(b) == c.size:
		c.pushBytes(b)
		return nil
	case c.kind == kindString:
		return c.appendText(b, textStyle{})
	}
	return c.refuse(base64.StdEncoding.AppendEncode(nil, b), "(binary, in base64) "+causeType)
}

// appendUUID appends a UUID's 16 bytes.
func (c *column) appendUUID(b []byte) error {
	if c.kind == kindString && len(b) == 16 {
		return c.appendSpelled(append(c.spelling(), uuid.UUID(b).String()...))
	}
	return c.appendBytes(b)
}

// appendDate appends a number of days since 1970.
func (c *column) appendDate(days int64) error {
	const far = 1 << 40 // out of range, but safe to multiply
	return c.appendMoment(moment{sec: min(max(days, -far), far) * secondsPerDay, parts: hasDate})
}

// appendTime appends a time since midnight.
func (c *column) appendTime(v int64, unit arrow.TimeUnit) error {
	return c.appendMoment(momentOf(v, unit, hasTime))
}

// appendTimestamp appends a time since 1970: an instant if zoned, else a clock's reading.
func (c *column) appendTimestamp(v int64, unit arrow.TimeUnit, zoned bool) error {
	if zoned {
		return c.appendMoment(momentOf(v, unit, hasDate|hasTime|hasZone))
	}
	return c.appendMoment(momentOf(v, unit, hasDate|hasTime))
}

func momentOf(v int64, unit arrow.TimeUnit, parts momentParts) moment {
	var t time.Time
	switch unit {
	case arrow.Second:
		return moment{sec: v, parts: parts}
	case arrow.Millisecond:
		t = time.UnixMilli(v)
	case arrow.Microsecond:
		t = time.UnixMicro(v)
	default:
		t = time.Unix(0, v)
	}
	return moment{sec: t.Unix(), nano: int32(t.Nanosecond()), parts: parts}
}

func (c *column) appendMoment(m moment) error {
	cause := causeType
	switch c.kind {
	case kindTimestamp, kindDate, kindTime:
		if cause = c.pushMoment(m); cause == "" {
			return nil
		}
	case kindString:
		return c.appendSpelled(m.spell(c.spelling()))
	}
	return c.refuse(m.spell(nil), cause)
}
