package decode

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/ingest-dev/ingest/stream"
)

// nestedParquet gives rows as JSON, and as a file with small pages.
func nestedParquet(t *testing.T, count int, options ...parquet.WriterProperty) (rows []string, content []byte) {
	for i := range count {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"kind":"k%d","tags":["t%d",null],"user":{"name":"u%d"}}`, i, i%7, i%300, i))
		if i%5 == 0 {
			rows[i] = fmt.Sprintf(`{"id":%d,"kind":null,"tags":[],"user":null}`, i)
		}
	}
	text := arrow.BinaryTypes.String
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "kind", Type: text, Nullable: true},
		{Name: "tags", Type: arrow.ListOf(text), Nullable: true},
		{Name: "user", Type: arrow.StructOf(arrow.Field{Name: "name", Type: text, Nullable: true}), Nullable: true},
	}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(strings.Join(rows, "\n")), array.WithMultipleDocs())
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	props := parquet.NewWriterProperties(append(options, parquet.WithDataPageSize(4<<10))...)
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{record})
	if err := pqarrow.WriteTable(table, &out, int64(count*2/3), props, pqarrow.DefaultWriterProps()); err != nil {
		t.Fatal(err)
	}
	return rows, out.Bytes()
}

func readParquet(t *testing.T, content []byte) (*harvest, error) {
	file, err := OpenParquet(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	h, d := &harvest{}, decoderFor(t, numbered(), Options{Widen: acceptWider})
	for group := 0; group < file.RowGroups() && err == nil; group++ {
		err = d.Decode(t.Context(), &stream.Chunk{Split: "in.parquet", Layout: file.RowGroup(bytes.NewReader(content), group)}, h.emit)
	}
	return h, err
}

func TestParquetKeepsItsValuesAcrossPagesAndBatches(t *testing.T) {
	for _, options := range [][]parquet.WriterProperty{
		{parquet.WithCompression(compress.Codecs.Zstd)},
		{parquet.WithDictionaryDefault(false)},
		{parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithDictionaryPageSizeLimit(8 << 10)},
	} {
		rows, content := nestedParquet(t, 20000, options...)
		h, err := readParquet(t, content)
		if err != nil {
			t.Fatal(err)
		}
		if h.expect(t, rows); h.batches < 4 {
			t.Errorf("a row group came as one batch")
		}
	}
}

func TestDamagedParquetIsAnErrorAndNoCrash(t *testing.T) {
	rows, content := nestedParquet(t, 30)
	random, failures := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		damaged := bytes.Clone(content)
		damaged[random.IntN(len(content)/2)] ^= 1 << random.IntN(8)
		if h, err := readParquet(t, damaged); err != nil {
			failures++
		} else if got := len(h.rows) + len(h.rejects); got != len(rows) {
			t.Fatalf("%d of %d rows came without an error", got, len(rows))
		}
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
}
