package transform

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ingest-dev/ingest/test/must"
)

func TestGatherKeepsValuesAndNulls(t *testing.T) {
	rows := []int{0, 1, 2, 5, 7, 8, 9, 10, 11, 13, 16}
	for kind, value := range map[arrow.DataType]func(i int) string{
		arrow.FixedWidthTypes.Boolean:            func(i int) string { return fmt.Sprint(i%3 == 0) },
		arrow.PrimitiveTypes.Int32:               func(i int) string { return fmt.Sprint(i) },
		arrow.PrimitiveTypes.Float64:             func(i int) string { return fmt.Sprint(i, ".5") },
		arrow.BinaryTypes.String:                 func(i int) string { return `"` + strings.Repeat("é", i%7) + `"` },
		arrow.ListOf(arrow.PrimitiveTypes.Int64): func(i int) string { return fmt.Sprintf("[%d]", i) },
	} {
		values := make([]string, 20)
		for i := range values {
			if values[i] = value(i); i%4 == 1 {
				values[i] = "null"
			}
		}
		whole, _, err := array.FromJSON(allocator, kind, strings.NewReader("["+strings.Join(values, ",")+"]"))
		column := array.NewSlice(must.Get(whole, err), 3, 20)
		got := must.Get(gather([]arrow.Array{column}, rows))[0]
		for i, row := range rows {
			if got.ValueStr(i) != column.ValueStr(row) {
				t.Errorf("%s row %d: got %s, want %s", kind, row, got.ValueStr(i), column.ValueStr(row))
			}
		}
	}
}
