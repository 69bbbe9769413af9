// Package render writes Arrow rows as text: JSON, CSV or an aligned table.
//
// The text loads again as the same values: integers and decimals are exact, times are ISO 8601 in
// UTC, binary is base64, and NaN and the infinities are the strings "NaN", "Infinity", "-Infinity".
package render

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"math/bits"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// An appender writes one value of a column.
type appender func(buf []byte, column arrow.Array, i int) []byte

// textOf gives the appender for a type's values that are not null. It neither quotes nor escapes,
// except inside nested values, which are JSON.
func textOf(t arrow.DataType) appender {
	switch t := t.(type) {
	case *arrow.StringType:
		return func(b []byte, c arrow.Array, i int) []byte { return append(b, c.(*array.String).Value(i)...) }
	case *arrow.BooleanType:
		return func(b []byte, c arrow.Array, i int) []byte { return strconv.AppendBool(b, c.(*array.Boolean).Value(i)) }
	case *arrow.Int32Type:
		return func(b []byte, c arrow.Array, i int) []byte {
			return strconv.AppendInt(b, int64(c.(*array.Int32).Value(i)), 10)
		}
	case *arrow.Int64Type:
		return func(b []byte, c arrow.Array, i int) []byte {
			return strconv.AppendInt(b, c.(*array.Int64).Value(i), 10)
		}
	case *arrow.Float32Type, *arrow.Float64Type:
		return func(b []byte, c arrow.Array, i int) []byte {
			v, size := floatAt(c, i)
			return appendFloat(b, v, size)
		}
	case *arrow.Decimal128Type:
		return func(b []byte, c arrow.Array, i int) []byte {
			return appendDecimal(b, c.(*array.Decimal128).Value(i), int(t.Scale))
		}
	case *arrow.Date32Type:
		return func(b []byte, c arrow.Array, i int) []byte {
			return time.Unix(int64(c.(*array.Date32).Value(i))*86400, 0).UTC().AppendFormat(b, time.DateOnly)
		}
	case *arrow.Time64Type:
		return func(b []byte, c arrow.Array, i int) []byte {
			return c.(*array.Time64).Value(i).ToTime(t.Unit).AppendFormat(b, "15:04:05.999999999")
		}
	case *arrow.TimestampType:
		return func(b []byte, c arrow.Array, i int) []byte {
			b = c.(*array.Timestamp).Value(i).ToTime(t.Unit).AppendFormat(b, time.RFC3339Nano)
			if t.TimeZone == "" {
				return b[:len(b)-len("Z")]
			}
			return b
		}
	case *arrow.BinaryType, *arrow.FixedSizeBinaryType:
		return func(b []byte, c arrow.Array, i int) []byte { return base64.StdEncoding.AppendEncode(b, bytesAt(c, i)) }
	case *arrow.StructType:
		return structOf(t)
	case *arrow.MapType:
		return mapOf(t)
	case arrow.ListLikeType:
		return listOf(jsonOf(t.Elem()))
	case arrow.ExtensionType:
		if t.ExtensionName() == "arrow.uuid" {
			return appendUUID
		}
	}
	return func(b []byte, c arrow.Array, i int) []byte { return append(b, c.ValueStr(i)...) }
}

func isNull(column arrow.Array, i int) bool {
	_, untyped := column.(*array.Null) // It has no validity bitmap.
	return untyped || column.IsNull(i)
}

func isNumber(t arrow.DataType) bool {
	return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || arrow.IsDecimal(t.ID())
}

func bytesAt(column arrow.Array, i int) []byte {
	return column.(interface{ Value(int) []byte }).Value(i)
}

func floatAt(column arrow.Array, i int) (v float64, size int) {
	if c, ok := column.(*array.Float32); ok {
		return float64(c.Value(i)), 32
	}
	return column.(*array.Float64).Value(i), 64
}

// appendFloat writes the shortest text that reads back as v. A whole number keeps its ".0", so
// that it is not taken for an integer.
func appendFloat(buf []byte, v float64, size int) []byte {
	switch abs := math.Abs(v); {
	case math.IsNaN(v):
		return append(buf, "NaN"...)
	case math.IsInf(v, 1):
		return append(buf, "Infinity"...)
	case math.IsInf(v, -1):
		return append(buf, "-Infinity"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(buf, v, 'e', -1, size)
	}
	start := len(buf)
	buf = strconv.AppendFloat(buf, v, 'f', -1, size)
	if bytes.IndexByte(buf[start:], '.') < 0 {
		buf = append(buf, ".0"...)
	}
	return buf
}

func appendDecimal(buf []byte, v decimal128.Num, scale int) []byte {
	if v.Sign() < 0 {
		buf, v = append(buf, '-'), v.Negate()
	}
	var text [41]byte // 39 digits, a leading zero and the point
	at := len(text)
	hi, lo := uint64(v.HighBits()), v.LowBits()
	for n := 0; hi != 0 || lo != 0 || n <= scale; n++ {
		if n == scale && n > 0 {
			at--
			text[at] = '.'
		}
		digit := lo % 10
		if hi == 0 {
			lo /= 10
		} else {
			lo, digit = bits.Div64(hi%10, lo, 10)
			hi /= 10
		}
		at--
		text[at] = '0' + byte(digit)
	}
	return append(buf, text[at:]...)
}

func appendUUID(buf []byte, column arrow.Array, i int) []byte {
	v := bytesAt(column.(array.ExtensionArray).Storage(), i)
	for _, n := range [...]int{4, 2, 2, 2} {
		buf, v = append(hex.AppendEncode(buf, v[:n]), '-'), v[n:]
	}
	return hex.AppendEncode(buf, v)
}
