package maintain

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
)

// A sortKey is a transform of a column, such as day(ts) or bucket(16, id).
type sortKey struct {
	path      []int
	source    iceberg.Type
	transform iceberg.Transform
}

// of gives bytes that sort as the transform's results do.
func (k sortKey) of(rows arrow.RecordBatch) arrow.Array {
	levels := []arrow.Array{rows.Column(k.path[0])}
	for _, i := range k.path[1:] {
		levels = append(levels, levels[len(levels)-1].(*array.Struct).Field(i))
	}
	keys := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	var key []byte
	for row := range int(rows.NumRows()) {
		var result iceberg.Optional[iceberg.Literal]
		if !slices.ContainsFunc(levels, func(level arrow.Array) bool { return level.IsNull(row) }) {
			value := k.literal(levels[len(levels)-1], row)
			result = k.transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: value != nil, Val: value})
		}
		if result.Valid {
			key = appendOrdered(key[:0], result.Val)
			keys.Append(key)
		} else {
			keys.AppendNull()
		}
	}
	return keys.NewArray()
}

// literal is nil for the types that only the void transform takes.
func (k sortKey) literal(column arrow.Array, row int) iceberg.Literal {
	switch c := column.(type) {
	case *array.Int32:
		return iceberg.Int32Literal(c.Value(row))
	case *array.Int64:
		return iceberg.Int64Literal(c.Value(row))
	case *array.Date32:
		return iceberg.DateLiteral(c.Value(row))
	case *array.Time64:
		return iceberg.TimeLiteral(c.Value(row))
	case *array.Timestamp:
		if c.DataType().(*arrow.TimestampType).Unit == arrow.Nanosecond {
			return iceberg.TimestampNsLiteral(c.Value(row))
		}
		return iceberg.TimestampLiteral(c.Value(row))
	case *array.Decimal128:
		return iceberg.DecimalLiteral{Val: c.Value(row), Scale: k.source.(iceberg.DecimalType).Scale()}
	case *array.String:
		return iceberg.StringLiteral(c.Value(row))
	case *array.Binary:
		return iceberg.BinaryLiteral(c.Value(row))
	case *array.FixedSizeBinary:
		return iceberg.FixedLiteral(c.Value(row))
	case *extensions.UUIDArray:
		return iceberg.UUIDLiteral(c.Value(row))
	}
	return nil
}

func appendOrdered(key []byte, result iceberg.Literal) []byte {
	signed := func(n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)^1<<63) }
	switch v := result.(type) {
	case iceberg.Int32Literal:
		return signed(int64(v))
	case iceberg.DateLiteral:
		return signed(int64(v))
	case iceberg.Int64Literal:
		return signed(int64(v))
	case iceberg.DecimalLiteral:
		return binary.BigEndian.AppendUint64(signed(v.Val.HighBits()), v.Val.LowBits())
	case iceberg.StringLiteral:
		return append(key, v...)
	case iceberg.BinaryLiteral:
		return append(key, v...)
	}
	return key
}
