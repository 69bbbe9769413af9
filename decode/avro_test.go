package decode

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ingest-dev/ingest/stream"
)

// avroBytes encodes integers as longs, strings with their length, and floats; bytes stay as they are.
func avroBytes(values ...any) (b []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case int:
			b = binary.AppendVarint(b, int64(v))
		case string:
			b = append(binary.AppendVarint(b, int64(len(v))), v...)
		case float32:
			b = binary.LittleEndian.AppendUint32(b, math.Float32bits(v))
		case float64:
			b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v))
		case []byte:
			b = append(b, v...)
		}
	}
	return b
}

// avroRecord takes names and types by turns.
func avroRecord(name string, fields ...string) string {
	var parts []string
	for pair := range slices.Chunk(fields, 2) {
		parts = append(parts, fmt.Sprintf(`{"name":%q,"type":%s}`, pair[0], pair[1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(parts, ","))
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

// knowing is a registry that has already fetched these Avro schemas, as ids 1, 2 and so on.
func knowing(t testing.TB, schemas ...string) Options {
	t.Helper()
	registry := &Registry{}
	for i, text := range schemas {
		typ, err := parseAvroSchema(text, nil)
		if err != nil {
			t.Fatal(err)
		}
		registry.known.Store(uint32(i+1), &writerSchema{typ: typ, avro: true})
	}
	return Options{Registry: registry}
}

var avroValues = []struct {
	schema       string
	data         []byte
	column, json string
}{
	{`"boolean"`, []byte{1}, "boolean", `true`},
	{`"int"`, avroBytes(math.MinInt32), "int", `-2147483648`},
	{`"long"`, avroBytes(math.MinInt64), "long", `-9223372036854775808`},
	{`"float"`, avroBytes(float32(0.1)), "float", `0.1`},
	{`"double"`, avroBytes(-2.5), "double", `-2.5`},
	{`"string"`, avroBytes("é\"\n"), "string", `"é\"\n"`},
	{`"bytes"`, avroBytes("\xff\x00"), "binary", `"/wA="`},
	{`{"type":"fixed","name":"F","size":2}`, []byte{255, 0}, "fixed[2]", `"/wA="`},
	{`{"type":"enum","name":"E","symbols":["A","B"]}`, avroBytes(1), "string", `"B"`},
	{logical("int", "date"), avroBytes(-1), "date", `"1969-12-31"`},
	{logical("int", "time-millis"), avroBytes(1500), "time", `"00:00:01.5"`},
	{logical("long", "time-micros"), avroBytes(86399999999), "time", `"23:59:59.999999"`},
	{logical("long", "timestamp-millis"), avroBytes(-1), "timestamptz", `"1969-12-31T23:59:59.999Z"`},
	{logical("long", "timestamp-micros"), avroBytes(1), "timestamptz", `"1970-01-01T00:00:00.000001Z"`},
	{logical("long", "timestamp-nanos"), avroBytes(1000), "timestamptz", `"1970-01-01T00:00:00.000001Z"`},
	{logical("long", "timestamp-nanos"), avroBytes(1), "string", `"1970-01-01T00:00:00.000000001Z"`},
	{logical("long", "local-timestamp-millis"), avroBytes(1), "timestamp", `"1970-01-01T00:00:00.001"`},
	{logical("long", "local-timestamp-micros"), avroBytes(-1), "timestamp", `"1969-12-31T23:59:59.999999"`},
	{`{"type":"bytes","logicalType":"decimal","precision":2,"scale":5}`, avroBytes("\xff\x00"), "binary", `"/wA="`},
	{`"string","default":null`, avroBytes("x"), "string", `"x"`},
	{logical("string", "date"), avroBytes("soon"), "string", `"soon"`},
	{logical("string", "uuid"), avroBytes("00000000-0000-0000-0000-00000000000A"), "uuid", `"00000000-0000-0000-0000-00000000000a"`},
	{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, make([]byte, 16), "uuid", `"00000000-0000-0000-0000-000000000000"`},
	{`{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`, avroBytes("\xfb\x2e"), "decimal(9, 2)", `-12.34`},
	{`{"type":"fixed","name":"D","size":20,"logicalType":"decimal","precision":30,"scale":1}`, bytes.Repeat([]byte{255}, 20), "decimal(30, 1)", `-0.1`},
	{`{"type":"bytes","logicalType":"decimal","precision":65,"scale":2}`, avroBytes(17, []byte{1}, make([]byte, 16)), "string", `"3402823669209384634633746074317682114.56"`},
	{logical("bytes", "big-decimal"), avroBytes(4, "\x04\xd2", 3), "string", `"1.234"`},
	{`{"type":"fixed","name":"P","size":12,"logicalType":"duration"}`, []byte{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0},
		"struct<months long, days long, millis long>", `{"months":1,"days":2,"millis":3}`},
	{`["null","string"]`, avroBytes(0), "string", `null`},
	{`["string","null"]`, avroBytes(0, "x"), "string", `"x"`},
	{`["int","null","long"]`, avroBytes(0, 5), "long", `5`},
	{`["null","string","long"]`, avroBytes(2, 5), "struct<string string, long long>", `{"string":null,"long":5}`},
	{`["null","string","long"]`, avroBytes(0), "struct<string string, long long>", `null`},
	{`{"type":"array","items":["null","int"]}`, avroBytes(1, 1, 7, -2, 3, 0, 1, 8, 0), "list<int>", `[7,null,8]`},
	{`{"type":"map","values":` + avroRecord("V", "n", `"int"`) + `}`, avroBytes(1, "k", 3, 0), "map<string, struct<n int>>", `{"k":{"n":3}}`},
	{avroRecord("W", "a", `{"type":"fixed","name":"x.F","size":1}`, "b", `{"type":"x.F"}`, "c", `{"type":"string","avro.java.string":"String"}`),
		avroBytes([]byte{1, 2}, "s"), "struct<a fixed[1], b fixed[1], c string>", `{"a":"AQ==","b":"Ag==","c":"s"}`},
	{avroRecord("L", "n", `"int"`, "next", `["null","L"]`), avroBytes(1, 1, 2, 1, 3, 0), "struct<n int, next string>",
		`{"n":1,"next":"{\"n\":2,\"next\":{\"n\":3,\"next\":null}}"}`},
}

func TestAvroTypesBecomeColumns(t *testing.T) {
	for _, v := range avroValues {
		t.Run(v.column, func(t *testing.T) {
			opts := knowing(t, avroRecord("R", "v", v.schema, "end", `"int"`))
			chunk := topicChunk(framed(1, avroBytes(v.data, 9)))
			got := consume(t, nil, opts, chunk)
			got.expectColumns(t, "v "+v.column+", end int")
			got.expect(t, []string{`{"v":` + v.json + `,"end":9}`})

			opts.Frozen = true
			consume(t, numbered(optionalField("end", prim.Int32)), opts, chunk).expect(t, []string{`{"end":9}`})
		})
	}
}

func TestAvroLongsOfEveryLength(t *testing.T) {
	for shift := range 64 {
		for _, want := range []int{1 << shift, 1<<shift - 1, -1 << shift, -1<<shift - 1} {
			for _, after := range [][]byte{nil, bytes.Repeat([]byte{255}, 9), make([]byte, 9)} {
				r := newAvroReader(avroBytes(want, after))
				if got := r.long(); got != int64(want) || len(r.data)-r.at != len(after) {
					t.Errorf("%d was read as %d, ending at %d of %x", want, got, r.at, r.data)
				}
			}
		}
	}
}

func TestAvroSchemaChangesWidenTheTable(t *testing.T) {
	opts := knowing(t,
		avroRecord("R", "n", `"int"`, "old", `"string"`, "in", avroRecord("I", "a", `"float"`)),
		avroRecord("R", "in", avroRecord("I", "b", `"boolean"`, "a", `"double"`), "N", `"long"`))
	first, second := framed(1, avroBytes(1, "x", float32(0.5))), framed(2, avroBytes([]byte{1}, 0.1, 1<<40))
	got := consume(t, nil, opts, topicChunk(first), topicChunk(first, second, first))
	got.expectColumns(t, "n long, old string, in struct<a double, b boolean>")
	widened := `{"n":1,"old":"x","in":{"a":0.5,"b":null}}`
	got.expect(t, []string{`{"n":1,"old":"x","in":{"a":0.5}}`, widened, `{"n":1099511627776,"old":null,"in":{"a":0.1,"b":true}}`, widened})
}

func TestAvroValuesAreConvertedExactlyOrRejected(t *testing.T) {
	opts := knowing(t, avroRecord("R", "n", `["null","double","string"]`, "at", logical("long", "timestamp-millis"),
		"m", `{"type":"map","values":"int"}`))
	schema := numbered(requiredField("n", prim.Int32), optionalField("at", prim.Int64), optionalField("m", structType(optionalField("k", prim.Int64))))
	rest := avroBytes(5, 1, "k", 6, 0)
	consume(t, schema, opts, topicChunk(
		framed(1, avroBytes(1, 2.0, rest)), framed(1, avroBytes(1, 1.9, rest)), framed(1, avroBytes(0, rest)), framed(1, avroBytes(2, "3", rest)),
	)).expect(t, []string{`{"n":2,"at":5,"m":{"k":6}}`, `{"n":3,"at":5,"m":{"k":6}}`}, "not a whole number", "required")
}

func TestBrokenAvroIsRejectedAndLeavesNothing(t *testing.T) {
	array := func(items string) string { return `{"type":"array","items":` + items + `}` }
	for _, c := range []struct {
		schema string
		data   []byte
		reason string
	}{
		{`"string"`, avroBytes(1 << 60), "ends too early"},
		{`"string"`, avroBytes(-1), "ends too early"},
		{`"string"`, avroBytes("\xff"), "UTF-8"},
		{`"long"`, bytes.Repeat([]byte{255}, 11), "out of its type's range"},
		{`"int"`, avroBytes(1 << 31), "out of its type's range"},
		{`"boolean"`, []byte{2}, "out of its type's range"},
		{`"int"`, avroBytes(1, 1), "left over"},
		{`["null","int"]`, avroBytes(2), "branch"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, avroBytes(-1), "symbol"},
		{array(`"null"`), avroBytes(1<<62, 0), "more items"},
		{array(`"int"`), avroBytes(math.MinInt64, 0), "more items"},
		{array(array(avroRecord("Empty"))), avroBytes(3, 200, 0, 200, 0, 200, 0, 0), "more items"},
		{`{"type":"map","values":"int"}`, avroBytes(2, "k", 1, "k", 2, 0), "twice"},
		{avroRecord("L", "next", `["null","L"]`), append(bytes.Repeat([]byte{2}, 5000), 0), "nested deeper"},
		{logical("long", "timestamp-micros"), avroBytes(math.MaxInt64), "out of range"},
		{`{"type":"bytes","logicalType":"decimal","precision":2}`, avroBytes("\x7f"), "out of range"},
		{avroRecord("Twins", "id", `"int"`, "ID", `"int"`), avroBytes(1, 2), "letter case"},
	} {
		opts := knowing(t, avroRecord("R", "s", `"string"`, "v", c.schema), avroRecord("R", "s", `"string"`))
		got := consume(t, nil, opts, topicChunk(framed(1, avroBytes("bad", c.data)), framed(2, avroBytes("good"))))
		if len(got.rows) != 1 || !strings.HasPrefix(got.rows[0], `{"s":"good"`) || len(got.rejects) != 1 || !strings.Contains(got.rejects[0].Reason, c.reason) {
			t.Errorf("%s gave %v and %v, want one row and %q", c.schema, got.rows, got.rejects, c.reason)
		}
	}
}

func TestAvroSchemaThatUnfoldsWithoutMeasureIsRefused(t *testing.T) {
	schema := avroRecord("T0")
	for i := 1; i < 60; i++ {
		schema = avroRecord(fmt.Sprint("T", i), "a", schema, "b", fmt.Sprintf(`"T%d"`, i-1))
	}
	opts := Options{Registry: registryOf(t, sr.Schema{Schema: schema})}
	consume(t, numbered(optionalField("a", prim.String)), opts, topicChunk(framed(1, nil))).expect(t, nil, "past the limit")
}

func TestAvroUnionAsTheWholeRecord(t *testing.T) {
	opts := knowing(t, `["null",`+numberSchema+`]`, `["null","int",`+numberSchema+`]`)
	got := consume(t, nil, opts, topicChunk(framed(1, avroBytes(1, 5)), framed(1, avroBytes(0)), framed(2, avroBytes(0)), framed(1, avroBytes(2)), framed(1, nil)))
	if got.expect(t, []string{`{"n":5}`}, "branch", "branch"); got.tombstones != 2 {
		t.Errorf("%d tombstones, want 2", got.tombstones)
	}
}

func TestFormatAvroRejectsJSON(t *testing.T) {
	opts := knowing(t, `"long"`)
	opts.Format = Avro
	consume(t, nil, opts, topicChunk(framed(1, avroBytes(1)), `{"value":2}`)).expect(t, []string{`{"value":1}`}, "--format avro")
}

// clickChunks holds the same records as Avro and as JSON, in messages and in files.
func clickChunks(t testing.TB) (*iceberg.Schema, Options, map[string]*stream.Chunk) {
	schema := avroRecord("Click", "id", `"long"`, "at", logical("long", "timestamp-micros"), "user", `"int"`, "url", `"string"`,
		"referrer", `["null","string"]`, "kind", `{"type":"enum","name":"K","symbols":["view","buy"]}`, "ok", `"boolean"`,
		"price", `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`, "score", `"double"`, "tags", `{"type":"array","items":"string"}`)
	opts := knowing(t, schema)
	var records, objects []any
	for i := range 2000 {
		records = append(records, framed(1, avroBytes(i*7919, 1767225600_000_000+i, i%999, fmt.Sprint("https://example.com/page/", i),
			1, "search", i%2, []byte{1}, "\x04\xd2", float64(i)/8, 2, "a", "bc", 0)))
	}
	chunks := map[string]*stream.Chunk{"avro": topicChunk(records...)}
	got := consume(t, nil, opts, chunks["avro"])
	for _, row := range got.rows {
		objects = append(objects, row)
	}
	chunks["json"], chunks["lines"] = topicChunk(objects...), linesChunk(got.rows...)
	blocks := []byte{}
	for _, r := range records {
		blocks = append(blocks, r.([]byte)[frameSize:]...)
	}
	file, err := cutContainer(containerOf(schema, "null", len(records), blocks), math.MaxInt32)
	if err != nil {
		t.Fatal(err)
	}
	chunks["file"] = file[0]
	return got.schema, opts, chunks
}

func dropBatch(*stream.Batch) error { return nil }

func TestMessagesAllocateNothingPerRecord(t *testing.T) {
	schema, opts, chunks := clickChunks(t)
	for name, chunk := range chunks {
		d := decoderFor(t, schema, opts)
		if n := testing.AllocsPerRun(3, func() { _ = d.Decode(context.Background(), chunk, dropBatch) }); n > 300 {
			t.Errorf("%s: %v allocations for 2000 records", name, n)
		}
	}
}

func BenchmarkMessages(b *testing.B) {
	schema, opts, chunks := clickChunks(b)
	for name, chunk := range chunks {
		b.Run(name, func(b *testing.B) {
			for d := decoderFor(b, schema, opts); b.Loop(); {
				if err := d.Decode(context.Background(), chunk, dropBatch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// FuzzAvro checks that any bytes, under each schema and into each column, give one valid row or one reject.
func FuzzAvro(f *testing.F) {
	var texts []string
	var columns []*iceberg.Schema
	for i, v := range avroValues {
		texts = append(texts, avroRecord("R", "v", v.schema))
		columns = append(columns, consume(f, nil, knowing(f, texts[i]), topicChunk(framed(1, v.data))).schema)
		f.Add(uint8(i), uint8(i), v.data)
		f.Add(uint8(i), uint8(i+7), v.data)
	}
	opts := knowing(f, texts...)
	f.Fuzz(func(t *testing.T, writer, reader uint8, data []byte) {
		message := framed(int(writer)%len(texts)+1, data)
		got := consume(t, columns[int(reader)%len(columns)], opts, topicChunk(message, message))
		if len(got.rejects) != 2 && (len(got.rows) != 2 || got.rows[0] != got.rows[1]) {
			t.Errorf("one message, twice, gave %v and %v", got.rows, got.rejects)
		}
	})
}
