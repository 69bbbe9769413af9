package scan

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"
)

const microsPerDay = 86_400_000_000

// A Hash stands for the values of a row's key. A null equals a null, and a value keeps its hash when
// its column is promoted from int to long, from float to double or to a wider decimal.
type Hash = xxh3.Uint128

// A Key is some columns of a schema, each given by its indexes on the way down through structs.
type Key [][]int

// NewKey finds the columns with the given field ids.
func NewKey(schema *iceberg.Schema, ids []int) (Key, error) {
	key := make(Key, len(ids))
	for i, id := range ids {
		if key[i] = pathTo(schema.Fields(), id); key[i] == nil {
			return nil, fmt.Errorf("field %d is not a column of plain values outside lists and maps", id)
		}
	}
	return key, nil
}

func pathTo(fields []iceberg.NestedField, id int) []int {
	for i, field := range fields {
		if _, plain := field.Type.(iceberg.PrimitiveType); plain && field.ID == id {
			return []int{i}
		}
		if parent, ok := field.Type.(*iceberg.StructType); ok {
			if rest := pathTo(parent.FieldList, id); rest != nil {
				return append([]int{i}, rest...)
			}
		}
	}
	return nil
}

// Project is the schema of the top-level columns that hold the key.
func (k Key) Project(schema *iceberg.Schema) *iceberg.Schema {
	var fields []iceberg.NestedField
	for i, field := range schema.Fields() {
		if slices.ContainsFunc(k, func(path []int) bool { return path[0] == i }) {
			fields = append(fields, field)
		}
	}
	return iceberg.NewSchema(0, fields...)
}

// Hash appends the hash of each row's key.
func (k Key) Hash(hashes []Hash, rows arrow.RecordBatch) []Hash {
	encoders := make([]encoder, len(k))
	for i, path := range k {
		encoders[i] = encoderAt(rows.Column(path[0]), path[1:])
	}
	hashes = slices.Grow(hashes, int(rows.NumRows()))
	buf := make([]byte, 0, 64)
	for row := range int(rows.NumRows()) {
		buf = buf[:0]
		for _, encode := range encoders {
			buf = encode(buf, row)
		}
		hashes = append(hashes, xxh3.Hash128(buf))
	}
	return hashes
}

// An encoder appends a 0 for a null, or else a 1 and the value, in a form that shows its own end.
type encoder func(buf []byte, row int) []byte

func encoderAt(column arrow.Array, path []int) encoder {
	var encode encoder
	if len(path) > 0 {
		encode = encoderAt(column.(*array.Struct).Field(path[0]), path[1:])
	} else {
		encode = valueEncoder(column)
	}
	if column.NullN() == 0 {
		return encode
	}
	return func(buf []byte, row int) []byte {
		if column.IsNull(row) {
			return append(buf, 0)
		}
		return encode(buf, row)
	}
}

func valueEncoder(column arrow.Array) encoder {
	switch c := column.(type) {
	case array.ExtensionArray:
		return valueEncoder(c.Storage())
	case *array.Int32:
		return integers(c.Int32Values(), 1)
	case *array.Int64:
		return integers(c.Int64Values(), 1)
	case *array.Date32:
		return integers(c.Date32Values(), microsPerDay) // Version 3 can promote a date to a timestamp.
	case *array.Time64:
		return integers(c.Time64Values(), 1)
	case *array.Timestamp:
		return integers(c.TimestampValues(), 1)
	case *array.Float32:
		return floats(c.Float32Values())
	case *array.Float64:
		return floats(c.Float64Values())
	case *array.Decimal128:
		return func(buf []byte, row int) []byte {
			return appendWord(appendWord(buf, uint64(c.Value(row).HighBits())), c.Value(row).LowBits())
		}
	case *array.String:
		return varying(c.Value)
	case *array.Binary:
		return varying(c.Value)
	case *array.FixedSizeBinary:
		return varying(c.Value)
	}
	return varying(column.ValueStr)
}

func appendWord(buf []byte, word uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(buf, 1), word)
}

func integers[T ~int32 | ~int64](values []T, unit int64) encoder {
	return func(buf []byte, row int) []byte { return appendWord(buf, uint64(int64(values[row])*unit)) }
}

func floats[T float32 | float64](values []T) encoder {
	return func(buf []byte, row int) []byte {
		value := float64(values[row])
		if math.IsNaN(value) {
			value = math.NaN()
		}
		return appendWord(buf, math.Float64bits(value))
	}
}

func varying[T string | []byte](value func(int) T) encoder {
	return func(buf []byte, row int) []byte {
		v := value(row)
		return append(binary.AppendUvarint(append(buf, 1), uint64(len(v))), v...)
	}
}
