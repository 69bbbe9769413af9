package maintain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/bits-and-blooms/bitset"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/internal/spill"
	"github.com/ingest-dev/ingest/stream"
)

// leastSortMemory is what DuckDB needs to sort at all.
const leastSortMemory = 64 << 20

// sortRows passes the rows that read gives on to write, in the given order. Past memory, it spills to disk.
func sortRows(ctx context.Context, schema *iceberg.Schema, order table.SortOrder, memory int64,
	read func(each func(arrow.RecordBatch) error) error, write func(arrow.RecordBatch) error,
) (*permutation, error) {
	s, err := newSorter(schema, order)
	if err != nil {
		return nil, err
	}
	// DuckDB holds a block of its own for each column that it appends to.
	db, err := duck.Open(ctx, duck.Options{Memory: max(memory*3/4, leastSortMemory, int64(len(schema.FieldIDs()))<<20), Threads: 1})
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	conn, err := db.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	appender, err := conn.CreateTable(ctx, "input", s.staged)
	if err != nil {
		return nil, err
	}
	if err := read(func(rows arrow.RecordBatch) error { return appender.Append(s.stage(rows)) }); err != nil {
		return nil, err
	}
	if err := appender.Flush(); err != nil {
		return nil, err
	}
	query, err := conn.Select(s.query, s.numbered)
	if err != nil {
		return nil, err
	}
	defer query.Close()
	p, err := newPermutation()
	if err != nil {
		return nil, err
	}
	return p, query.Run(ctx, func(rows arrow.RecordBatch) error {
		last := int(rows.NumCols()) - 1
		if err := p.add(rows.Column(last).(*array.Int32).Int32Values()); err != nil {
			return err
		}
		plain := array.NewRecordBatch(s.plain, rows.Columns()[:last], rows.NumRows())
		defer plain.Release()
		return write(plain)
	})
}

// A sorter lays rows out for DuckDB: the table's columns, the row's number, and a key for each transform.
type sorter struct {
	numbered, staged *iceberg.Schema
	plain, fields    *arrow.Schema
	keys             []sortKey
	query            string
	next             int32
}

func newSorter(schema *iceberg.Schema, order table.SortOrder) (s *sorter, err error) {
	s = &sorter{}
	// DuckDB would take names that differ only in case for the same.
	var fields []iceberg.NestedField
	add := func(field iceberg.NestedField) string {
		field.Name = fmt.Sprint("c", len(fields))
		fields = append(fields, field)
		return field.Name
	}
	var selected, terms []string
	for _, field := range schema.Fields() {
		selected = append(selected, add(field))
	}
	extra := func(t iceberg.Type) string {
		return add(iceberg.NestedField{ID: math.MaxInt32/2 + len(fields), Type: t})
	}
	number := extra(iceberg.PrimitiveTypes.Int32)
	s.numbered = iceberg.NewSchema(0, fields...)
	for _, by := range order.Fields() {
		path, names, t := findColumn(s.numbered.Fields(), by.SourceID())
		_, unknown := by.Transform.(iceberg.UnknownTransform)
		if path == nil || unknown {
			return nil, fmt.Errorf("cannot sort by %s of the field with id %d; set another order with --sort-by", by.Transform, by.SourceID())
		}
		column := strings.Join(names, ".")
		if _, identity := by.Transform.(iceberg.IdentityTransform); !identity {
			s.keys, t = append(s.keys, sortKey{path, t, by.Transform}), iceberg.PrimitiveTypes.Binary
			column = extra(t)
		}
		terms = append(terms, orderTerm(column, t, by))
	}
	s.staged = iceberg.NewSchema(0, fields...)
	s.query = fmt.Sprintf("SELECT %s, %s FROM input ORDER BY %s, %[2]s", strings.Join(selected, ", "), number, strings.Join(terms, ", "))
	if s.plain, err = stream.ArrowSchema(schema); err == nil {
		s.fields, err = stream.ArrowSchema(s.staged)
	}
	return s, err
}

// findColumn gives the indexes and the SQL names that lead through structs to a field.
func findColumn(fields []iceberg.NestedField, id int) (path []int, names []string, t iceberg.Type) {
	for i, field := range fields {
		if field.ID == id {
			return []int{i}, []string{duck.Ident(field.Name)}, field.Type
		}
		if inner, ok := field.Type.(*iceberg.StructType); ok {
			if path, names, t = findColumn(inner.FieldList, id); path != nil {
				return append([]int{i}, path...), append([]string{duck.Ident(field.Name)}, names...), t
			}
		}
	}
	return nil, nil, nil
}

func orderTerm(column string, t iceberg.Type, by table.SortField) string {
	forwards, backwards, nulls := "ASC", "DESC", "LAST"
	if by.Direction == table.SortDESC {
		forwards, backwards = backwards, forwards
	}
	if by.NullOrder == table.NullsFirst {
		nulls = "FIRST"
	}
	if t.Equals(iceberg.PrimitiveTypes.Float32) || t.Equals(iceberg.PrimitiveTypes.Float64) {
		// DuckDB would rebuild the column from its sort key, where -0.0 is 0.0. Iceberg orders it below.
		return fmt.Sprintf("isnan(%[1]s) %[2]s NULLS %[4]s, -%[1]s %[3]s, signbit(%[1]s) %[3]s", column, forwards, backwards, nulls)
	}
	return fmt.Sprintf("%s %s NULLS %s", column, forwards, nulls)
}

func (s *sorter) stage(rows arrow.RecordBatch) arrow.RecordBatch {
	numbers := array.NewInt32Builder(memory.DefaultAllocator)
	numbers.Reserve(int(rows.NumRows()))
	for range rows.NumRows() {
		numbers.UnsafeAppend(s.next)
		s.next++
	}
	columns := append(append([]arrow.Array{}, rows.Columns()...), numbers.NewArray())
	for _, key := range s.keys {
		columns = append(columns, key.of(rows))
	}
	return array.NewRecordBatch(s.fields, columns, rows.NumRows())
}

// A permutation lists the numbers of rows in their sorted order, in a temporary file. A nil one leaves them as they are.
type permutation struct{ file *spill.File }

func newPermutation() (*permutation, error) {
	file, err := spill.Create("ingest-order-")
	if err != nil {
		return nil, fmt.Errorf("make a temporary file (set TMPDIR to a writable folder): %w", err)
	}
	return &permutation{file}, nil
}

func (p *permutation) add(numbers []int32) error {
	_, err := p.file.Write(arrow.GetBytes(numbers))
	return err
}

// places finds the rows with the given numbers.
func (p *permutation) places(numbers *bitset.BitSet) (*bitset.BitSet, error) {
	if p == nil || numbers.None() {
		return numbers, nil
	}
	places, block := &bitset.BitSet{}, make([]int32, 1<<16)
	for first := 0; ; first += len(block) {
		n, err := p.file.ReadAt(arrow.GetBytes(block), 4*int64(first))
		for i, number := range block[:n/4] {
			if numbers.Test(uint(number)) {
				places.Set(uint(first + i))
			}
		}
		if errors.Is(err, io.EOF) {
			return places, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (p *permutation) close() {
	if p != nil {
		p.file.Discard()
	}
}
