package duck

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	bindings "github.com/duckdb/duckdb-go-bindings"
)

const microsPerDay = 24 * 60 * 60 * 1e6

// conformRows gives DuckDB's rows the very types of schema, field ids and all.
func conformRows(rows arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	columns := make([]arrow.Array, rows.NumCols())
	for i, column := range rows.Columns() {
		data, err := conform(column.Data(), schema.Field(i).Type)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", schema.Field(i).Name, err)
		}
		columns[i] = array.MakeFromData(data)
		data.Release()
		defer columns[i].Release()
	}
	return array.NewRecordBatch(schema, columns, rows.NumRows()), nil
}

// conform takes data that DuckDB has exported, whose offset is always 0.
func conform(data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	storage := to
	if extension, ok := to.(arrow.ExtensionType); ok {
		storage = extension.StorageType()
	}
	if fixed, ok := storage.(*arrow.FixedSizeBinaryType); ok && data.DataType().ID() == arrow.BINARY {
		return packFixed(data, to, fixed.ByteWidth), nil
	}
	if data.DataType().ID() != storage.ID() {
		return nil, fmt.Errorf("DuckDB gave %s in place of %s", data.DataType(), to)
	}
	if value := unstorable(data); value != "" {
		return nil, &Error{kind: bindings.ErrorTypeOutOfRange, Message: "a table cannot hold " + value}
	}
	var children []arrow.ArrayData
	for i, child := range data.Children() {
		child, err := conform(child, storage.(arrow.NestedType).Fields()[i].Type)
		if err != nil {
			return nil, err
		}
		defer child.Release()
		children = append(children, child)
	}
	return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), 0), nil
}

func packFixed(data arrow.ArrayData, to arrow.DataType, width int) arrow.ArrayData {
	values := array.NewBinaryData(data)
	defer values.Release()
	packed := make([]byte, width*data.Len())
	for i := range data.Len() {
		copy(packed[i*width:(i+1)*width], values.Value(i))
	}
	return array.NewData(to, data.Len(), []*memory.Buffer{data.Buffers()[0], memory.NewBufferBytes(packed)}, nil, data.NullN(), 0)
}

// unstorable names a value of data that only DuckDB knows, or is empty.
func unstorable(data arrow.ArrayData) string {
	switch id := data.DataType().ID(); {
	case id == arrow.DATE32 && reaches[int32](data, math.MaxInt32):
		return "an infinite date"
	case id == arrow.TIMESTAMP && reaches[int64](data, math.MaxInt64):
		return "an infinite timestamp"
	case id == arrow.TIME64 && reaches[int64](data, microsPerDay):
		return "the time 24:00:00"
	}
	return ""
}

func reaches[T int32 | int64](data arrow.ArrayData, limit T) bool {
	if data.Len() == 0 {
		return false
	}
	for i, v := range arrow.GetValues[T](data, 1) {
		if (v >= limit || v <= -limit) && (data.NullN() == 0 || bitutil.BitIsSet(data.Buffers()[0].Bytes(), i)) {
			return true
		}
	}
	return false
}
