package stream

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Lend gives rows over the same memory, but with reference counts of their own. The stages do not
// release what they make of a Batch, which would keep its maker from freeing or reusing the buffers.
func Lend(rows arrow.RecordBatch) arrow.RecordBatch {
	columns := make([]arrow.Array, rows.NumCols())
	for i, column := range rows.Columns() {
		columns[i] = array.MakeFromData(lendData(column.Data()))
	}
	return array.NewRecordBatch(rows.Schema(), columns, rows.NumRows())
}

func lendData(data arrow.ArrayData) arrow.ArrayData {
	if data.DataType().ID() == arrow.DICTIONARY {
		return data
	}
	buffers, children := slices.Clone(data.Buffers()), slices.Clone(data.Children())
	for i, buffer := range buffers {
		if buffer != nil {
			buffers[i] = memory.NewBufferBytes(buffer.Bytes())
		}
	}
	for i, child := range children {
		children[i] = lendData(child)
	}
	return array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
}
