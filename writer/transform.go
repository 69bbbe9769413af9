package writer

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go/format"
	"github.com/twmb/murmur3"
)

// A partitionField applies one transform to whole vectors.
type partitionField struct {
	id        int
	source    *leaf // nil for void
	transform iceberg.Transform
	result    iceberg.Type
	// width is that of the results: 8 for numbers, which are widened to 64 bits, and 0 for bytes and decimals.
	width int
}

func newPartitionFields(spec *iceberg.PartitionSpec, leaves []*leaf) ([]partitionField, error) {
	var fields []partitionField
	for _, field := range spec.Fields() {
		f := partitionField{id: field.FieldID, transform: field.Transform}
		switch field.Transform.(type) {
		case iceberg.VoidTransform:
			fields = append(fields, f)
			continue
		case iceberg.IdentityTransform, iceberg.BucketTransform, iceberg.TruncateTransform,
			iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
		default:
			return nil, fmt.Errorf("partition field %s has the unknown transform %s: change the table's partitioning", field.Name, field.Transform)
		}
		i := slices.IndexFunc(leaves, func(l *leaf) bool { return l.id == field.SourceID() && l.maxRep == 0 })
		if i < 0 || !field.Transform.CanTransform(leaves[i].typ) {
			return nil, fmt.Errorf("partition field %s has no column that %s applies to: change the table's partitioning", field.Name, field.Transform)
		}
		f.source, f.result, f.width = leaves[i], field.Transform.ResultType(leaves[i].typ), 8
		switch f.result.(type) {
		case iceberg.StringType, iceberg.BinaryType, iceberg.FixedType, iceberg.UUIDType, iceberg.DecimalType:
			f.width = 0
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// apply transforms the values of v, using the memory of space.
func (f *partitionField) apply(v *vector, space *vector) vector {
	if f.width == 0 {
		return f.applyToBytes(v, space)
	}
	l := f.source
	out := arrow.GetData[int64](sized(&space.data, 8*v.count(l)))
	_, decimal := l.typ.(iceberg.DecimalType)
	if decimal || l.physical == format.ByteArray || l.physical == format.FixedLenByteArray {
		buckets := uint32(f.transform.(iceberg.BucketTransform).NumBuckets)
		var full [16]byte
		for i := range out {
			value := v.value(l, i)
			if decimal {
				full = bigEndian(decimalOf(l, value))
				value = shortest(full[:])
			}
			out[i] = int64(murmur3.Sum32(value) & math.MaxInt32 % buckets)
		}
		return vector{data: space.data}
	}
	widenNumbers(out, l, v.data)
	perHour := int64(time.Hour / time.Microsecond)
	if l.nanosecond() {
		perHour = int64(time.Hour)
	}
	switch t := f.transform.(type) {
	case iceberg.BucketTransform:
		if l.nanosecond() {
			floorDivide(out, 1000)
		}
		for i, n := range out {
			out[i] = int64(murmurLong(uint64(n)) & math.MaxInt32 % uint32(t.NumBuckets))
		}
	case iceberg.TruncateTransform:
		floorDivide(out, int64(t.Width))
		for i := range out {
			out[i] *= int64(t.Width)
		}
	case iceberg.HourTransform:
		floorDivide(out, perHour)
	case iceberg.DayTransform, iceberg.MonthTransform, iceberg.YearTransform:
		if l.physical == format.Int64 {
			floorDivide(out, 24*perHour)
		}
		if t != (iceberg.DayTransform{}) {
			daysToMonths(out)
		}
		if t == (iceberg.YearTransform{}) {
			floorDivide(out, 12)
		}
	}
	return vector{data: space.data}
}

// widenNumbers makes each value 64 bits: a float's are those of a double, with one NaN for all.
func widenNumbers(out []int64, l *leaf, plain []byte) {
	switch l.physical {
	case format.Boolean:
		for i, b := range plain {
			out[i] = int64(b)
		}
	case format.Int32:
		for i, n := range arrow.GetData[int32](plain) {
			out[i] = int64(n)
		}
	case format.Int64:
		copy(out, arrow.GetData[int64](plain))
	case format.Float:
		floatBits(out, arrow.GetData[float32](plain))
	case format.Double:
		floatBits(out, arrow.GetData[float64](plain))
	}
}

func floatBits[T float32 | float64](out []int64, values []T) {
	for i, v := range values {
		if out[i] = int64(math.Float64bits(float64(v))); math.IsNaN(float64(v)) {
			out[i] = 0x7FF8000000000000
		}
	}
}

// floorDivide divides toward minus infinity. Neighbours mostly share a quotient, which spares the division.
func floorDivide(values []int64, by int64) {
	var quotient, from int64
	for i, n := range values {
		if n < from || uint64(n-from) >= uint64(by) {
			if quotient = n / by; n%by < 0 {
				quotient--
			}
			if from = quotient * by; from > n { // it wrapped, below the least int64
				values[i], quotient, from = quotient, 0, 0
				continue
			}
		}
		values[i] = quotient
	}
}

func daysToMonths(values []int64) {
	var lastDay, lastMonth int64
	for i, day := range values {
		if day != lastDay {
			year, month, _ := time.Unix(day*86400, 0).UTC().Date()
			lastDay, lastMonth = day, int64(year-1970)*12+int64(month-1)
		}
		values[i] = lastMonth
	}
}

// murmurLong is the 32-bit Murmur3 hash of a long's eight little-endian bytes, unrolled.
func murmurLong(n uint64) uint32 {
	mix := func(h, k uint32) uint32 {
		return bits.RotateLeft32(h^bits.RotateLeft32(k*0xCC9E2D51, 15)*0x1B873593, 13)*5 + 0xE6546B64
	}
	h := mix(mix(0, uint32(n)), uint32(n>>32)) ^ 8
	h = (h ^ h>>16) * 0x85EBCA6B
	h = (h ^ h>>13) * 0xC2B2AE35
	return h ^ h>>16
}

// applyToBytes does identity and truncate. Decimals come out in 16 big-endian bytes.
func (f *partitionField) applyToBytes(v *vector, space *vector) vector {
	l, count := f.source, v.count(f.source)
	truncate, cut := f.transform.(iceberg.TruncateTransform)
	if l.width == 0 {
		if !cut {
			return *v
		}
		ends, text := sized(&space.ends, count), l.typ == iceberg.StringType{}
		for i, start := range v.starts {
			size := min(int(v.ends[i]-start), truncate.Width)
			if text {
				size = len(textPrefix(v.value(l, i), truncate.Width))
			}
			ends[i] = start + int32(size)
		}
		return vector{data: v.data, starts: v.starts, ends: ends}
	}
	data, width := v.data, l.width
	if _, decimal := l.typ.(iceberg.DecimalType); decimal {
		data, width = sized(&space.data, 16*count), 16
		for i := range count {
			n := decimalOf(l, v.value(l, i))
			if cut {
				n = floorDecimal(n, uint64(truncate.Width))
			}
			*(*[16]byte)(data[16*i:]) = bigEndian(n)
		}
	}
	offsets := sized(&space.starts, count+1)
	for i := range offsets {
		offsets[i] = int32(i * width)
	}
	return vector{data: data, starts: offsets[:count], ends: offsets[1:]}
}

// value turns a result, in PLAIN form, into the Go value that iceberg-go uses in a partition.
func (f *partitionField) value(plain []byte) any {
	if f.width == 0 {
		switch t := f.result.(type) {
		case iceberg.StringType:
			return string(plain[4:])
		case iceberg.UUIDType:
			return uuid.UUID(plain[4:])
		case iceberg.DecimalType:
			return iceberg.Decimal{Val: fromBigEndian(plain[4:]), Scale: t.Scale()}
		}
		return bytes.Clone(plain[4:])
	}
	n := int64(le.Uint64(plain))
	switch f.result.(type) {
	case iceberg.BooleanType:
		return n != 0
	case iceberg.Int32Type:
		return int32(n)
	case iceberg.Float32Type:
		return float32(math.Float64frombits(uint64(n)))
	case iceberg.Float64Type:
		return math.Float64frombits(uint64(n))
	case iceberg.DateType:
		return iceberg.Date(n)
	case iceberg.TimeType:
		return iceberg.Time(n)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.Timestamp(n)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return iceberg.TimestampNano(n)
	}
	return n
}
