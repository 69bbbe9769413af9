package scan

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/writer"
)

func newTable(t *testing.T, columns string, props map[string]string, partitionBy ...string) *table.Table {
	cat := must.Get(catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir()}))
	t.Cleanup(func() { _ = cat.Close() })
	return must.Get(cat.Create(t.Context(), catalog.Identifier("db", "t"),
		catalog.Definition{Schema: must.Get(catalog.ParseSchema(columns)), PartitionBy: partitionBy, Properties: props}))
}

func rowsOf(schema *arrow.Schema, json string) arrow.RecordBatch {
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(json))
	return must.Get(rows, err)
}

// foreignFile writes with Arrow's writer, two rows to a row group.
func foreignFile(t *testing.T, spec iceberg.PartitionSpec, content iceberg.ManifestEntryContent, partition map[int]any, schema *arrow.Schema, json string) *iceberg.DataFileBuilder {
	rows, path := rowsOf(schema, json), filepath.Join(t.TempDir(), uuid.NewString())
	var buf bytes.Buffer
	err := pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{rows}), &buf, 2, parquet.NewWriterProperties(), pqarrow.DefaultWriterProps())
	must.Get(0, err)
	must.Get(0, os.WriteFile(path, buf.Bytes(), 0o600))
	return must.Get(iceberg.NewDataFileBuilder(spec, content, path, iceberg.ParquetFile, partition, nil, nil, rows.NumRows(), int64(buf.Len())))
}

func at(sequence int64, f iceberg.DataFile) iceberg.ManifestEntry {
	return iceberg.NewManifestEntry(iceberg.EntryStatusEXISTING, new(int64(1)), &sequence, &sequence, f)
}

// live gives the file's live rows as JSON.
func live(t *testing.T, tbl *table.Table, f File, schema *iceberg.Schema) string {
	t.Helper()
	var text bytes.Buffer
	err := must.Get(NewReader(t.Context(), tbl)).Read(t.Context(), f, schema, func(b Batch) error {
		if want := must.Get(stream.ArrowSchema(schema)); !b.Rows.Schema().Equal(want) {
			t.Errorf("got %v, not %v", b.Rows.Schema(), want)
		}
		return array.RecordToJSON(must.Get(b.Live()), &text)
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEveryTypeIsReadBackAndCanBeFiltered(t *testing.T) {
	tbl := newTable(t, `b boolean, i int, f float, d decimal(9, 2), w decimal(38, 2), day date, at time, ts timestamp, tz timestamptz, s string,
		u uuid, x fixed[2], y binary, l list<struct<a: int>>, m map<string, list<long>>, r struct<a: struct<b: string>>`, nil)
	full := `{"b":true,"i":1,"f":1.5,"d":"-1.25","w":"3.50","day":"1969-12-31","at":"01:02:03","ts":"2020-01-01T00:00:00","tz":"2020-01-01T00:00:00Z","s":"é",
		"u":"f79c3e09-677c-4bbd-a479-3f349cb785e7","x":"AQI=","y":"AQID","l":[{"a":1},null],"m":[{"key":"k","value":[1]}],"r":{"a":{"b":"c"}}}`
	schema := must.Get(stream.ArrowSchema(tbl.Schema()))
	pool := writer.NewPool(0)
	w := must.Get(pool.New(t.Context(), tbl, writer.Options{}))
	must.Get(0, w.Write(t.Context(), rowsOf(schema, fmt.Sprintf("[%[1]s,%[1]s,{},%[1]s]", full))))
	data := must.Get(w.Close(t.Context()))[0]
	deletes := must.Get(pool.WriteDeletes(t.Context(), tbl, []writer.Deletes{{File: data, Rows: []int64{1}}}))

	var want bytes.Buffer
	must.Get(0, array.RecordToJSON(rowsOf(schema, fmt.Sprintf("[%[1]s,{},%[1]s]", full)), &want))
	expect(t, live(t, tbl, File{DataFile: data, Deletes: deletes}, tbl.Schema()), strings.Join(strings.Fields(want.String()), " "))
}

func TestColumnsAreFoundByIDAndPromoted(t *testing.T) {
	tbl := newTable(t, "id long, renamed double, added string", nil)
	old := must.Get(stream.ArrowSchema(iceberg.NewSchema(0,
		iceberg.NestedField{ID: 2, Name: "id", Type: iceberg.PrimitiveTypes.Float32},
		iceberg.NestedField{ID: 9, Name: "added", Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: 1, Name: "key", Type: iceberg.PrimitiveTypes.Int32})))
	f := File{DataFile: foreignFile(t, tbl.Spec(), iceberg.EntryContentData, nil, old, `[{"id":0.5,"added":"dropped","key":7}]`).Build()}
	expect(t, live(t, tbl, f, tbl.Schema()), `{"added":null,"id":7,"renamed":0.5}`)
	expect(t, live(t, tbl, f, must.Get(tbl.Schema().Select(true, "added"))), `{"added":null}`)
}

func TestAnImportedFileIsReadByNameMappingAndPartition(t *testing.T) {
	mapping := `[{"field-id":1,"names":["id","ID"]},{"field-id":2,"names":["region"]}]`
	tbl := newTable(t, "id long, region string", map[string]string{table.DefaultNameMappingKey: mapping}, "region")
	plain := arrow.NewSchema([]arrow.Field{{Name: "unmapped", Type: arrow.BinaryTypes.String}, {Name: "ID", Type: arrow.PrimitiveTypes.Int64}}, nil)
	f := File{DataFile: foreignFile(t, tbl.Spec(), iceberg.EntryContentData, map[int]any{1000: "eu"}, plain, `[{"unmapped":"x","ID":1}]`).Build()}
	expect(t, live(t, tbl, f, tbl.Schema()), `{"id":1,"region":"eu"}`)

	unmapped := newTable(t, "id long", nil)
	err := must.Get(NewReader(t.Context(), unmapped)).Read(t.Context(), f, unmapped.Schema(), func(Batch) error { return nil })
	if err == nil || !strings.Contains(err.Error(), table.DefaultNameMappingKey) {
		t.Errorf("without a mapping: %v", err)
	}
}

func TestRowLineageIsInherited(t *testing.T) {
	tbl := newTable(t, "id long", map[string]string{table.PropertyFormatVersion: "3"})
	schema := iceberg.SchemaWithRowLineage(tbl.Schema())
	data := foreignFile(t, tbl.Spec(), iceberg.EntryContentData, nil, must.Get(stream.ArrowSchema(schema)),
		`[{"id":1},{"id":2,"_row_id":5,"_last_updated_sequence_number":2},{"id":3}]`).FirstRowID(100).Build()
	expect(t, strings.ReplaceAll(live(t, tbl, File{DataFile: data, Sequence: 7}, schema), "_last_updated_sequence_number", "at"),
		`{"at":7,"_row_id":100,"id":1} {"at":2,"_row_id":5,"id":2} {"at":7,"_row_id":102,"id":3}`)
}

func TestDeletesApplyBySequenceAndPartition(t *testing.T) {
	tbl := newTable(t, "id long, part int", nil, "part")
	ids := must.Get(tbl.Schema().Select(true, "id"))
	file := func(content iceberg.ManifestEntryContent, part int32, schema *iceberg.Schema, json string) *iceberg.DataFileBuilder {
		return foreignFile(t, tbl.Spec(), content, map[int]any{1000: part}, must.Get(stream.ArrowSchema(schema)), json)
	}
	data := file(iceberg.EntryContentData, 1, ids, `[{"id":0},{"id":1},{"id":2},{"id":3},{"id":4},{"id":5},{"id":null}]`).Build()
	equal := func(part int32, id string) iceberg.DataFile {
		return file(iceberg.EntryContentEqDeletes, part, ids, `[{"id":`+id+`}]`).EqualityFieldIDs([]int{1}).Build()
	}
	position := func(row int) iceberg.DataFile {
		return file(iceberg.EntryContentPosDeletes, 1, iceberg.PositionalDeleteSchema,
			fmt.Sprintf(`[{"file_path":%q,"pos":%d},{"file_path":"other","pos":5}]`, data.FilePath(), row)).Build()
	}
	files := Plan(tbl.Metadata(), []iceberg.ManifestEntry{
		at(5, data), at(4, position(0)), at(5, position(1)), at(5, equal(1, "2")), at(6, equal(1, "3")), at(6, equal(2, "4")), at(6, equal(1, "null")),
	})
	expect(t, live(t, tbl, files[0], ids), `{"id":0} {"id":2} {"id":4} {"id":5}`)
}

func TestRowGroupsWithoutAWantedRowArePassedOver(t *testing.T) {
	tbl := newTable(t, "id long", nil)
	data := foreignFile(t, tbl.Spec(), iceberg.EntryContentData, nil, must.Get(stream.ArrowSchema(tbl.Schema())), "["+strings.Repeat(`{"id":1},`, 8)+"{}]").Build()
	var firsts []int64
	must.Get(0, must.Get(NewReader(t.Context(), tbl)).Columns(t.Context(), File{DataFile: data}, tbl.Schema(), []int64{3, 6}, func(b Batch) error {
		firsts = append(firsts, b.First)
		return nil
	}))
	if !slices.Equal(firsts, []int64{2, 6}) {
		t.Errorf("read the batches at %v", firsts)
	}
}

func TestKeysHashAlikeOnlyWhenTheyAreEqual(t *testing.T) {
	hash := func(columns, json string, ids ...int) []Hash {
		schema := must.Get(iceberg.AssignFreshSchemaIDs(must.Get(catalog.ParseSchema(columns)), nil))
		return must.Get(NewKey(schema, ids)).Hash(nil, rowsOf(must.Get(stream.ArrowSchema(schema)), json))
	}
	if !slices.Equal(hash("a int", `[{"a":-1},{}]`, 1), hash("r struct<a: long>", `[{"r":{"a":-1}},{}]`, 2)) {
		t.Error("a promotion changes the hash")
	}
	seen := map[Hash]bool{}
	for i, h := range hash("a string, b string", `[{"a":"ab","b":"c"},{"a":"a","b":"bc"},{"a":"","b":"abc"},{"b":"abc"},{"a":"abc"},{"a":"abc","b":""}]`, 1, 2) {
		if seen[h] {
			t.Errorf("row %d has the hash of an earlier one", i)
		}
		seen[h] = true
	}
}
