package writer

import (
	"bytes"
	"cmp"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// A value longer than longestBound is kept only to one byte past it, which shows that it was cut.
	longestBound       = 4096
	longestFooterBound = 512
)

// stats sums up the values of one leaf.
type stats struct {
	entries, nulls, nans int64
	// textBytes sums the lengths of a chunk's values of varying width, by which readers size their batches.
	textBytes int64
	// min and max are in PLAIN form, without a length. They leave out NaN, put -0 below +0,
	// and are nil if there is no other value or the leaf is repeated.
	min, max []byte
}

// observe widens the bounds to cover PLAIN values.
func (s *stats) observe(l *leaf, plain []byte) {
	if len(plain) == 0 || l.maxRep > 0 {
		return
	}
	var low, high []byte
	switch l.physical {
	case format.Boolean:
		low, high = []byte{1}, []byte{0}
		if bytes.IndexByte(plain, 0) >= 0 {
			low[0] = 0
		}
		if bytes.IndexByte(plain, 1) >= 0 {
			high[0] = 1
		}
	case format.Int32:
		low, high = integerRange(arrow.GetData[int32](plain))
	case format.Int64:
		low, high = integerRange(arrow.GetData[int64](plain))
	case format.Float:
		low, high = floatRange(arrow.GetData[int32](plain), math.MaxInt32, 0x7F800000)
	case format.Double:
		low, high = floatRange(arrow.GetData[int64](plain), math.MaxInt64, 0x7FF0000000000000)
	case format.ByteArray:
		low, high = spanRange(plain)
	default:
		low, high = plain[:l.width], plain[:l.width]
		for ; len(plain) > 0; plain = plain[l.width:] {
			if value := plain[:l.width]; l.compare(value, low) < 0 {
				low = value
			} else if l.compare(value, high) > 0 {
				high = value
			}
		}
	}
	s.widen(l, low, high)
}

func (s *stats) widen(l *leaf, low, high []byte) {
	if low == nil {
		return
	}
	low, high = low[:min(len(low), longestBound+1)], high[:min(len(high), longestBound+1)]
	if s.min == nil || l.compare(low, s.min) < 0 {
		s.min = bytes.Clone(low)
	}
	if s.max == nil || l.compare(high, s.max) > 0 {
		s.max = bytes.Clone(high)
	}
}

func (s *stats) merge(l *leaf, other *stats) {
	s.entries += other.entries
	s.nulls += other.nulls
	s.nans += other.nans
	s.widen(l, other.min, other.max)
}

func (l *leaf) compare(a, b []byte) int {
	switch l.physical {
	case format.Int32:
		return cmp.Compare(int32(le.Uint32(a)), int32(le.Uint32(b)))
	case format.Int64:
		return cmp.Compare(int64(le.Uint64(a)), int64(le.Uint64(b)))
	case format.Float:
		return cmp.Compare(ordered(int32(le.Uint32(a)), math.MaxInt32), ordered(int32(le.Uint32(b)), math.MaxInt32))
	case format.Double:
		return cmp.Compare(ordered(int64(le.Uint64(a)), math.MaxInt64), ordered(int64(le.Uint64(b)), math.MaxInt64))
	}
	if _, signed := l.typ.(iceberg.DecimalType); signed && a[0] != b[0] {
		return cmp.Compare(int8(a[0]), int8(b[0]))
	}
	return bytes.Compare(a, b)
}

func integerRange[T int32 | int64](values []T) (low, high []byte) {
	lo, hi := values[0], values[0]
	for _, v := range values {
		lo, hi = min(lo, v), max(hi, v)
	}
	return arrow.GetBytes([]T{lo}), arrow.GetBytes([]T{hi})
}

// ordered maps a float's bits to an integer that sorts as the float does, and back again.
func ordered[T int32 | int64](bits, magnitude T) T { return bits ^ (T(int64(bits)>>63) & magnitude) }

func floatRange[T int32 | int64](values []T, magnitude, infinity T) (low, high []byte) {
	lo, hi := magnitude, ^magnitude
	for _, bits := range values {
		if bits&magnitude <= infinity {
			v := ordered(bits, magnitude)
			lo, hi = min(lo, v), max(hi, v)
		}
	}
	if lo > hi {
		return nil, nil
	}
	return arrow.GetBytes([]T{ordered(lo, magnitude)}), arrow.GetBytes([]T{ordered(hi, magnitude)})
}

func countNaNs(plain []byte, width int) int64 {
	if width == 4 {
		return countNaNsOf(arrow.GetData[float32](plain))
	}
	return countNaNsOf(arrow.GetData[float64](plain))
}

func countNaNsOf[T float32 | float64](values []T) (count int64) {
	for _, v := range values {
		if math.IsNaN(float64(v)) {
			count++
		}
	}
	return count
}

func spanRange(plain []byte) (low, high []byte) {
	low = plain[4 : 4+le.Uint32(plain)]
	high = low
	lowLead, highLead := lead(low), lead(low)
	for len(plain) > 0 {
		value := plain[4 : 4+le.Uint32(plain)]
		plain = plain[4+len(value):]
		first := lead(value)
		if first <= lowLead && bytes.Compare(value, low) < 0 {
			low, lowLead = value, first
		} else if first >= highLead && bytes.Compare(value, high) > 0 {
			high, highLead = value, first
		}
	}
	return low, high
}

// lead is a value's first eight bytes as a number, which settles most comparisons without a call.
func lead(value []byte) (first uint64) {
	if len(value) >= 8 {
		return be.Uint64(value)
	}
	for i, b := range value {
		first |= uint64(b) << (56 - 8*i)
	}
	return first
}

// footer gives a chunk's statistics. Bounds there are exact or absent.
func (s *stats) footer(l *leaf) format.Statistics {
	out := format.Statistics{NullCount: s.nulls}
	// Some engines sort NaN above every number, and would skip it by the bounds of the rest.
	// Iceberg's Java reader compares the bounds of UUIDs as signed numbers.
	if s.min == nil || s.nans > 0 || max(len(s.min), len(s.max)) > longestFooterBound ||
		l.typ == (iceberg.UUIDType{}) && !bytes.Equal(s.min, s.max) {
		return out
	}
	out.MinValue, out.MaxValue = s.min, s.max
	if l.physical == format.Float || l.physical == format.Double {
		out.MinValue, out.MaxValue = signZero(s.min, 0x80), signZero(s.max, 0)
	}
	return out
}

// signZero gives a zero the sign that Parquet asks for: minus in a minimum and plus in a maximum.
func signZero(float []byte, sign byte) []byte {
	last := len(float) - 1
	if float[last]&0x7F != 0 || bytes.Count(float[:last], []byte{0}) < last {
		return float
	}
	return append(make([]byte, last, last+1), sign)
}
