package rig

import (
	"bytes"
	"context"
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// A Row holds nil, bool, int64, float64, string, []byte, a time.Time in UTC for a timestamp, []any for
// a list, and a Row for a struct or a map. Dates, times, decimals and UUIDs are strings.
type Row = map[string]any

// Rows reads a table's main branch with iceberg-go's scanner; nil if there is no table.
func (l *Lake) Rows(name string, options ...table.ScanOption) []Row {
	l.t.Helper()
	return l.BranchRows(name, table.MainBranch, options...)
}

// BranchRows is Rows on any branch, under the table's current schema.
func (l *Lake) BranchRows(name, branch string, options ...table.ScanOption) []Row {
	l.t.Helper()
	tbl := l.Table(name)
	if tbl == nil {
		return nil
	}
	tbl, err := onBranch(tbl, branch)
	check(l.t, err)
	rows, err := scan(l.t.Context(), tbl, options...)
	check(l.t, err)
	return rows
}

// onBranch poses a branch's head as main's, since a scan of a snapshot would take that snapshot's schema.
func onBranch(tbl *table.Table, branch string) (*table.Table, error) {
	if branch == table.MainBranch {
		return tbl, nil
	}
	var update table.Update = table.NewRemoveSnapshotRefUpdate(table.MainBranch)
	if head := tbl.SnapshotByName(branch); head != nil {
		update = table.NewSetSnapshotRefUpdate(table.MainBranch, head.SnapshotID, table.BranchRef, 0, 0, 0)
	}
	posed, err := table.UpdateTableMetadata(tbl.Metadata(), []table.Update{update}, "")
	if err != nil {
		return nil, err
	}
	return table.New(tbl.Identifier(), posed, tbl.MetadataLocation(), tbl.FS, nil), nil
}

func scan(ctx context.Context, tbl *table.Table, options ...table.ScanOption) ([]Row, error) {
	return collect(tbl.Scan(options...).ToArrowRecords(ctx))
}

// scanFiles reads a column of all the rows in the files that a filter does not rule out.
func scanFiles(ctx context.Context, tbl *table.Table, column string, filter iceberg.BooleanExpression) ([]Row, error) {
	tasks, err := tbl.Scan(table.WithRowFilter(filter)).PlanFiles(ctx)
	if err != nil {
		return nil, err
	}
	for i := range tasks {
		tasks[i].Residual = nil
	}
	return collect(tbl.Scan(withColumn(tbl, column)).ReadTasks(ctx, tasks))
}

// withColumn selects the first column too: iceberg-go fails on a file that has none of those selected.
func withColumn(tbl *table.Table, column string) table.ScanOption {
	return table.WithSelectedFields(tbl.Schema().Field(0).Name, column)
}

func collect(_ *arrow.Schema, batches iter.Seq2[arrow.RecordBatch, error], err error) ([]Row, error) {
	if err != nil {
		return nil, err
	}
	var rows []Row
	for batch, err := range batches {
		if err != nil {
			return nil, err
		}
		for i := range int(batch.NumRows()) {
			row := make(Row, batch.NumCols())
			for c, column := range batch.Columns() {
				row[batch.ColumnName(c)] = value(column, i)
			}
			rows = append(rows, row)
		}
		batch.Release()
	}
	return rows, nil
}

func value(column arrow.Array, i int) any {
	if column.IsNull(i) {
		return nil
	}
	switch column := column.(type) {
	case *array.Boolean:
		return column.Value(i)
	case *array.Int32:
		return int64(column.Value(i))
	case *array.Int64:
		return column.Value(i)
	case *array.Float32:
		return float64(column.Value(i))
	case *array.Float64:
		return column.Value(i)
	case *array.Timestamp:
		return column.Value(i).ToTime(column.DataType().(*arrow.TimestampType).Unit)
	case *array.Decimal128:
		return column.Value(i).ToString(column.DataType().(*arrow.Decimal128Type).Scale)
	case interface{ Value(int) []byte }:
		return bytes.Clone(column.Value(i))
	case *array.Struct:
		row := Row{}
		for f, field := range column.DataType().(*arrow.StructType).Fields() {
			row[field.Name] = value(column.Field(f), i)
		}
		return row
	case *array.Map:
		row := Row{}
		for at, end := column.ValueOffsets(i); at < end; at++ {
			row[strings.Clone(column.Keys().ValueStr(int(at)))] = value(column.Items(), int(at))
		}
		return row
	case array.ListLike:
		list := []any{}
		for at, end := column.ValueOffsets(i); at < end; at++ {
			list = append(list, value(column.ListValues(), int(at)))
		}
		return list
	}
	return strings.Clone(column.ValueStr(i))
}
