package transform

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// gather takes rows, which rise and are at least one, out of the columns that are not nil.
// Arrow's own kernels for this cost more than a trip through DuckDB.
func gather(columns []arrow.Array, rows []int) (_ []arrow.Array, err error) {
	gathered := make([]arrow.Array, len(columns))
	for i, column := range columns {
		if column == nil || column.Len() == len(rows) {
			gathered[i] = column
		} else if gathered[i], err = gatherColumn(column, rows); err != nil {
			return nil, err
		}
	}
	return gathered, nil
}

func gatherColumn(column arrow.Array, rows []int) (arrow.Array, error) {
	data := column.Data()
	buffers, nulls := []*memory.Buffer{nil}, 0
	switch data.DataType().ID() {
	case arrow.BOOL:
		buffers = append(buffers, gatherBits(data, 1, rows))
	case arrow.INT32, arrow.FLOAT32, arrow.DATE32:
		buffers = append(buffers, gatherWords[int32](data, rows))
	case arrow.INT64, arrow.FLOAT64, arrow.TIME64, arrow.TIMESTAMP:
		buffers = append(buffers, gatherWords[int64](data, rows))
	case arrow.STRING, arrow.BINARY:
		buffers = append(buffers, gatherBytes(data, rows)...)
	default:
		var runs []arrow.Array
		eachRun(rows, func(from, to int) { runs = append(runs, array.NewSlice(column, int64(from), int64(to))) })
		for _, run := range runs {
			defer run.Release()
		}
		return array.Concatenate(runs, allocator)
	}
	if column.NullN() > 0 {
		buffers[0] = gatherBits(data, 0, rows)
		nulls = len(rows) - bitutil.CountSetBits(buffers[0].Bytes(), 0, len(rows))
	}
	return array.MakeFromData(array.NewData(data.DataType(), len(rows), buffers, nil, nulls, 0)), nil
}

// eachRun gives each stretch of neighbouring rows as a range.
func eachRun(rows []int, each func(from, to int)) {
	for start, i := 0, 1; i <= len(rows); i++ {
		if i == len(rows) || rows[i] != rows[i-1]+1 {
			each(rows[start], rows[i-1]+1)
			start = i
		}
	}
}

func gatherBits(data arrow.ArrayData, buffer int, rows []int) *memory.Buffer {
	from, to, offset := data.Buffers()[buffer].Bytes(), make([]byte, (len(rows)+7)/8), data.Offset()
	for i, row := range rows {
		to[i>>3] |= from[(offset+row)>>3] >> ((offset + row) & 7) & 1 << (i & 7)
	}
	return memory.NewBufferBytes(to)
}

func gatherWords[T int32 | int64](data arrow.ArrayData, rows []int) *memory.Buffer {
	from, to := arrow.GetValues[T](data, 1), make([]T, len(rows))
	for i, row := range rows {
		to[i] = from[row]
	}
	return memory.NewBufferBytes(arrow.GetBytes(to))
}

func gatherBytes(data arrow.ArrayData, rows []int) []*memory.Buffer {
	from, to := arrow.GetOffsets[int32](data, 1), make([]int32, len(rows)+1)
	for i, row := range rows {
		to[i+1] = to[i] + from[row+1] - from[row]
	}
	values := make([]byte, 0, to[len(rows)])
	if cap(values) > 0 {
		all := data.Buffers()[2].Bytes()
		eachRun(rows, func(first, end int) { values = append(values, all[from[first]:from[end]]...) })
	}
	return []*memory.Buffer{memory.NewBufferBytes(arrow.GetBytes(to)), memory.NewBufferBytes(values)}
}
