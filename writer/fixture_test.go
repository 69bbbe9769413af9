package writer_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/writer"
)

var types = iceberg.PrimitiveTypes

var primitives = []iceberg.Type{
	types.Bool, types.Int32, types.Int64, types.Float32, types.Float64, types.Date, types.Time, types.Timestamp, types.TimestampTz,
	types.TimestampNs, types.TimestampTzNs, types.String, types.Binary, types.UUID, iceberg.FixedTypeOf(3), iceberg.FixedTypeOf(8),
	iceberg.DecimalTypeOf(9, 2), iceberg.DecimalTypeOf(18, 0), iceberg.DecimalTypeOf(19, 4), iceberg.DecimalTypeOf(38, 10),
}

// ok stops the test, by a panic, at an error that it does not expect.
func ok[T any](value T, err error) T {
	must.Do(err)
	return value
}

// flatSchema has optional columns c1, c2 and so on.
func flatSchema(of ...iceberg.Type) *iceberg.Schema {
	fields := make([]iceberg.NestedField, len(of))
	for i, typ := range of {
		fields[i] = iceberg.NestedField{ID: i + 1, Name: fmt.Sprint("c", i+1), Type: typ}
	}
	return iceberg.NewSchema(0, fields...)
}

// A fixture describes a table. by partitions its first columns, in turn.
type fixture struct {
	schema *iceberg.Schema
	by     []iceberg.Transform
	props  iceberg.Properties
	order  table.SortOrder
	create func(storage.FileWriter) storage.FileWriter
}

type wrappedFS struct {
	storage.FS
	wrap func(storage.FileWriter) storage.FileWriter
}

func (w wrappedFS) Create(name string) (iceio.FileWriter, error) {
	created, err := w.FS.Create(name)
	if err != nil || w.wrap == nil {
		return created, err
	}
	return w.wrap(created.(storage.FileWriter)), nil
}

func (f fixture) table(t testing.TB) *table.Table {
	var fields []iceberg.PartitionField
	for i, transform := range f.by {
		fields = append(fields, iceberg.PartitionField{
			SourceIDs: []int{f.schema.Field(i).ID}, FieldID: 1000 + i, Name: fmt.Sprint("p", i), Transform: transform,
		})
	}
	props := iceberg.Properties{"format-version": "3"}
	maps.Copy(props, f.props)
	if f.order.OrderID() == 0 {
		f.order = table.UnsortedSortOrder
	}
	meta := ok(table.NewMetadata(f.schema, new(iceberg.NewPartitionSpec(fields...)), f.order, t.TempDir()+"/my table", props))
	return table.New(table.Identifier{"db", "t"}, meta, "", func(ctx context.Context) (iceio.IO, error) {
		fs, err := storage.Open(ctx, meta.Location(), nil)
		return wrappedFS{fs, f.create}, err
	}, nil)
}

func builderFor(schema *iceberg.Schema) *array.RecordBuilder {
	return array.NewRecordBuilder(memory.DefaultAllocator, ok(stream.ArrowSchema(schema)))
}

// columnOf makes a batch of one column from values as text, in which "(null)" is null.
func columnOf(schema *iceberg.Schema, values ...string) arrow.RecordBatch {
	b := builderFor(schema)
	for _, value := range values {
		must.Do(b.Field(0).AppendValueFromString(value))
	}
	return b.NewRecordBatch()
}

func writeAll(t testing.TB, tbl *table.Table, batches ...arrow.RecordBatch) []iceberg.DataFile {
	w := ok(writer.NewPool(256<<20).New(t.Context(), tbl, writer.Options{}))
	for _, batch := range batches {
		must.Do(w.Write(t.Context(), batch))
	}
	return ok(w.Close(t.Context()))
}

func openParquet(t testing.TB, f iceberg.DataFile) *file.Reader {
	reader := ok(file.OpenParquetFile(f.FilePath(), false))
	t.Cleanup(func() { _ = reader.Close() })
	return reader
}

// readRows reads a file with arrow-go, which shares no code with the writer.
func readRows(t testing.TB, f iceberg.DataFile) (rows []string) {
	reader := ok(file.OpenParquetFile(f.FilePath(), false))
	defer func() { _ = reader.Close() }()
	batches := ok(ok(pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: 4096}, memory.DefaultAllocator)).
		GetRecordReader(t.Context(), nil, nil))
	defer batches.Release()
	for batches.Next() {
		rows = append(rows, rowsOf(batches.RecordBatch())...)
	}
	must.Do(batches.Err())
	if int64(len(rows)) != f.Count() {
		t.Fatalf("the file has %d rows, and its entry says %d", len(rows), f.Count())
	}
	return rows
}

func rowsOf(batch arrow.RecordBatch) []string {
	rows := make([]string, batch.NumRows())
	for row := range rows {
		var text strings.Builder
		for _, column := range batch.Columns() {
			spell(&text, column, row)
		}
		rows[row] = text.String()
	}
	return rows
}

func spell(to *strings.Builder, a arrow.Array, i int) {
	defer to.WriteString(",")
	if a.IsNull(i) {
		to.WriteString("null")
		return
	}
	switch a := a.(type) {
	case array.ExtensionArray:
		to.WriteString(a.Storage().ValueStr(i))
	case *array.Struct:
		to.WriteString("{")
		for field := range a.NumField() {
			spell(to, a.Field(field), i)
		}
	case array.ListLike:
		to.WriteString("[")
		for start, end := a.ValueOffsets(i); start < end; start++ {
			spell(to, a.ListValues(), int(start))
		}
	case *array.Timestamp:
		fmt.Fprint(to, int64(a.Value(i)))
	case *array.Decimal128:
		fmt.Fprint(to, a.Value(i).HighBits(), a.Value(i).LowBits())
	case *array.String:
		to.WriteString(`"` + a.Value(i))
	default:
		to.WriteString(a.ValueStr(i))
	}
}

func randomType(r *rand.Rand, depth int, nextID func() int) iceberg.Type {
	switch kind := r.IntN(6); {
	case depth > 0 && kind == 0:
		return &iceberg.StructType{FieldList: randomFields(r, 1+r.IntN(3), depth-1, nextID)}
	case depth > 0 && kind == 1:
		return &iceberg.ListType{ElementID: nextID(), Element: randomType(r, depth-1, nextID), ElementRequired: r.IntN(2) == 0}
	case depth > 0 && kind == 2:
		return &iceberg.MapType{
			KeyID: nextID(), KeyType: randomType(r, 0, nextID),
			ValueID: nextID(), ValueType: randomType(r, depth-1, nextID), ValueRequired: r.IntN(2) == 0,
		}
	}
	return primitives[r.IntN(len(primitives))]
}

func randomFields(r *rand.Rand, count, depth int, nextID func() int) (fields []iceberg.NestedField) {
	for range count {
		id := nextID()
		fields = append(fields, iceberg.NestedField{ID: id, Name: fmt.Sprint("f", id), Required: r.IntN(3) == 0, Type: randomType(r, depth, nextID)})
	}
	return fields
}

// A randomValues appends values of which one in nulls is null, drawn from so many distinct ones.
type randomValues struct {
	*rand.Rand
	nulls    int
	distinct uint64
}

var oddTexts = []string{"", "null", "a/b", "a%2Fb", "a+b c#", "..", "日本語のテキスト", "😀😀😀😀", strings.Repeat("\U0010FFFF", 20), strings.Repeat("long ", 1000)}

func (r randomValues) append(b array.Builder, nullable bool) {
	if nullable && r.IntN(r.nulls) == 0 {
		b.AppendNull()
		return
	}
	seed := r.Uint64N(r.distinct)
	v := rand.New(rand.NewPCG(seed, 1))
	n := v.Int64() >> v.IntN(64) * int64(1-2*v.IntN(2))
	float := v.NormFloat64()
	if odd := []float64{math.NaN(), 0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1)}; seed%97 < 5 {
		float = odd[seed%97]
	}
	switch b := b.(type) {
	case *array.StructBuilder:
		b.Append(true)
		for i, field := range b.Type().(*arrow.StructType).Fields() {
			r.append(b.FieldBuilder(i), field.Nullable)
		}
	case *array.MapBuilder:
		b.Append(true)
		for range r.IntN(3) {
			r.append(b.KeyBuilder(), false)
			r.append(b.ItemBuilder(), b.Type().(*arrow.MapType).ItemField().Nullable)
		}
	case *array.ListBuilder:
		b.Append(true)
		for range r.IntN(4) {
			r.append(b.ValueBuilder(), b.Type().(*arrow.ListType).ElemField().Nullable)
		}
	case *array.BooleanBuilder:
		b.Append(n < 0)
	case *array.Int32Builder:
		b.Append(int32(n))
	case *array.Int64Builder:
		b.Append(n)
	case *array.Float32Builder:
		b.Append(float32(float))
	case *array.Float64Builder:
		b.Append(float)
	case *array.Date32Builder:
		b.Append(arrow.Date32(n % 700_000))
	case *array.Time64Builder:
		b.Append(arrow.Time64(v.Int64N(86400e6)))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(n % 6e16))
	case *array.StringBuilder:
		if int(seed%1009) < len(oddTexts) {
			b.Append(oddTexts[seed%1009])
		} else {
			b.Append(fmt.Sprintf("%xé", n))
		}
	case *array.BinaryBuilder:
		b.Append(randomBytes(v, v.IntN(24)))
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte(randomBytes(v, 16)))
	case *array.FixedSizeBinaryBuilder:
		b.Append(randomBytes(v, b.Type().(*arrow.FixedSizeBinaryType).ByteWidth))
	case *array.Decimal128Builder:
		limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(b.Type().(*arrow.Decimal128Type).Precision)), nil)
		unscaled := new(big.Int).Mul(big.NewInt(n), big.NewInt(v.Int64()>>v.IntN(64)))
		b.Append(decimal128.FromBigInt(unscaled.Rem(unscaled, limit)))
	}
}

func randomBytes(r *rand.Rand, n int) []byte {
	out := make([]byte, n)
	for i := range out {
		out[i] = byte(min(r.IntN(400), 255))
	}
	return out
}

func (r randomValues) batch(schema *iceberg.Schema, rows int) arrow.RecordBatch {
	b := builderFor(schema)
	for i, field := range schema.Fields() {
		for range rows {
			r.append(b.Field(i), !field.Required)
		}
	}
	return b.NewRecordBatch()
}

// readLongs reads a column of longs that has no nulls.
func readLongs(t testing.TB, f iceberg.DataFile, column int) (values []int64) {
	reader := openParquet(t, f)
	for g := range reader.NumRowGroups() {
		group := make([]int64, reader.RowGroup(g).NumRows())
		_, n, err := ok(reader.RowGroup(g).Column(column)).(*file.Int64ColumnChunkReader).ReadBatch(int64(len(group)), group, make([]int16, len(group)), nil)
		values = append(values, group[:ok(n, err)]...)
	}
	return values
}
