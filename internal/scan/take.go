package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Take copies the given rows of a column, in the given order.
func Take(column arrow.Array, rows []int32) (arrow.Array, error) {
	if len(rows) == 0 {
		return array.NewSlice(column, 0, 0), nil
	}
	if _, nested := column.DataType().(arrow.NestedType); !nested && column.DataType().ID() != arrow.NULL {
		indexes := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(rows))
		return compute.TakeArray(context.Background(), column,
			array.NewInt32Data(array.NewData(arrow.PrimitiveTypes.Int32, len(rows), []*memory.Buffer{nil, indexes}, nil, 0, 0)))
	}
	// Arrow's kernel does not take maps, so nested columns are joined from runs of rows.
	var runs []arrow.Array
	for start, end := 0, 1; start < len(rows); start, end = end, end+1 {
		for end < len(rows) && rows[end] == rows[end-1]+1 {
			end++
		}
		runs = append(runs, array.NewSlice(column, int64(rows[start]), int64(rows[end-1])+1))
	}
	return array.Concatenate(runs, memory.DefaultAllocator)
}
