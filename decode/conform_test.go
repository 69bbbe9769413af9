package decode

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

func arrowField(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func queryResult(t *testing.T, json string, fields ...arrow.Field) *stream.Batch {
	t.Helper()
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(json))
	if err != nil {
		t.Fatal(err)
	}
	return &stream.Batch{Rows: rows}
}

func conformed(t *testing.T, d *Decoder, in *stream.Batch, look func(*stream.Batch)) *harvest {
	t.Helper()
	h := &harvest{}
	err := d.Conform(context.Background(), in, func(b *stream.Batch) error {
		if look != nil {
			look(b)
		}
		return h.emit(b)
	})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestConformSharesColumnsWhoseTypesAgree(t *testing.T) {
	nested := arrow.StructOf(arrowField("l", arrow.ListOf(arrow.BinaryTypes.String)), arrowField("m", arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64)))
	in := queryResult(t, `[{"N":1,"small":2,"o":{"l":["é",null],"m":[{"key":"k","value":3}]}},{}]`,
		arrowField("o", nested), arrowField("small", arrow.PrimitiveTypes.Int8), arrowField("N", arrow.PrimitiveTypes.Int64))
	in.Rejects, in.Tombstones, in.Deletes = []stream.Reject{{Reason: "earlier"}}, 2, []bool{false, true}
	schema := numbered(optionalField("n", prim.Int64), optionalField("small", prim.Int64), optionalField("absent", prim.Date),
		optionalField("o", structType(optionalField("l", listType(prim.String)), optionalField("m", mapType(prim.String, prim.Int64)))))
	conformed(t, decoderFor(t, schema, Options{}), in, func(b *stream.Batch) {
		for to, from := range map[int]int{0: 2, 3: 0} {
			if b.Rows.Column(to).Data().Buffers()[0] != in.Rows.Column(from).Data().Buffers()[0] {
				t.Errorf("column %d was copied", to)
			}
		}
		if b.Schema != schema || b.Spans != nil || b.Tombstones != 2 || !slices.Equal(b.Deletes, in.Deletes) {
			t.Errorf("batch = %+v", b)
		}
	}).expect(t, []string{`{"n":1,"small":2,"absent":null,"o":{"l":["é",null],"m":{"k":3}}}`, `{"n":null,"small":null,"absent":null,"o":null}`}, "earlier")
}

func TestConformRejectsOnlyTheRowsThatDoNotFit(t *testing.T) {
	in := queryResult(t, `[{"id":"1","v":1.5},{"id":"2","v":2},{"v":3},{"id":"4"},{"id":"5"},{"id":"6"}]`,
		arrowField("v", arrow.PrimitiveTypes.Float64), arrowField("id", arrow.BinaryTypes.String))
	in.Deletes, in.Unchanged = []bool{false, false, true, true, false, false}, []stream.Cell{{Row: 4, Column: 0}}
	d := decoderFor(t, numbered(optionalField("id", prim.Int32), requiredField("v", prim.Int64)), Options{Key: []string{"id"}})
	h := conformed(t, d, in, nil)
	rows := []string{`{"id":2,"v":2}`, `{"id":4,"v":null}`, `{"id":5,"v":null}`}
	h.expect(t, rows, "not a whole number", "upsert key", "v is required")
	if raw := string(h.rejects[0].Raw); raw != `{"v":1.5,"id":"1"}` {
		t.Errorf("raw = %s", raw)
	}

	in.Chunk = linesChunk("abcdef")
	for i := range int32(6) {
		in.Spans = append(in.Spans, stream.Span{Start: i, End: i + 1})
	}
	conformed(t, d, in, func(b *stream.Batch) {
		if !slices.Equal(b.Deletes, []bool{false, true, false}) || !slices.Equal(b.Unchanged, []stream.Cell{{Row: 2, Column: 1}}) ||
			b.Spans[1].Start != 3 || string(b.Rejects[1].Raw) != "c" {
			t.Errorf("batch = %+v", b)
		}
	}).expect(t, rows, "", "", "")
}

func TestConformWidensWhereAllowed(t *testing.T) {
	in := queryResult(t, `[{"n":3000000000,"o":{"a":1,"b":"x"}},{"n":1}]`, arrowField("n", arrow.PrimitiveTypes.Int64),
		arrowField("o", arrow.StructOf(arrowField("b", arrow.BinaryTypes.String), arrowField("a", arrow.PrimitiveTypes.Int32))))
	schema := numbered(optionalField("n", prim.Int32), optionalField("o", structType(optionalField("a", prim.Int64))))
	conformed(t, decoderFor(t, schema, Options{Widen: acceptWider}), in, nil).expect(t, []string{`{"n":3000000000,"o":{"a":1,"b":"x"}}`, `{"n":1,"o":null}`})
	conformed(t, decoderFor(t, schema, Options{}), in, nil).expect(t, []string{`{"n":1,"o":null}`}, "out of range")
}

func TestEveryArrowTypeHasAColumn(t *testing.T) {
	for _, c := range []struct {
		from            arrow.DataType
		value, to, want string
	}{
		{arrow.PrimitiveTypes.Uint64, `"18446744073709551615"`, "decimal(20, 0)", "18446744073709551615"},
		{arrow.PrimitiveTypes.Uint32, "4294967295", "long", "4294967295"},
		{arrow.FixedWidthTypes.Float16, "1.5", "float", "1.5"},
		{&arrow.Decimal64Type{Precision: 10, Scale: 2}, `"-2.56"`, "decimal(10, 2)", "-2.56"},
		{&arrow.Decimal256Type{Precision: 50, Scale: 3}, `"-0.025"`, "string", `"-0.025"`},
		{arrow.FixedWidthTypes.Timestamp_ms, `"1500-01-02T03:04:05Z"`, "timestamptz", `"1500-01-02T03:04:05Z"`},
		{&arrow.TimestampType{Unit: arrow.Nanosecond}, `"2026-01-02T03:04:05"`, "timestamp", `"2026-01-02T03:04:05"`},
		{arrow.FixedWidthTypes.Date64, `"1969-12-31"`, "date", `"1969-12-31"`},
		{arrow.FixedWidthTypes.Time32s, `"03:04:05"`, "time", `"03:04:05"`},
		{arrow.BinaryTypes.LargeString, `"é"`, "string", `"é"`},
		{arrow.BinaryTypes.LargeBinary, `"AP8="`, "binary", `"AP8="`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint8, ValueType: arrow.BinaryTypes.String}, `"a"`, "string", `"a"`},
		{arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Int16), "[1,null]", "list<int>", "[1,null]"},
		{arrow.MapOf(arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int8), `[{"key":1,"value":2}]`, "map<int, int>", `{"1":2}`},
		{arrow.ListOf(arrow.Null), "[null]", "list<string>", "[null]"},
		{arrow.Null, "null", "string", "null"},
	} {
		in := queryResult(t, `[{"v":`+c.value+`},{"v":null}]`, arrowField("v", c.from))
		root := newShape(&Options{}, &dateFormat{})
		err := root.observeArrow(in.Rows.Schema())
		schema := root.schema()
		if err != nil || spellFields(schema.Fields()) != "v "+c.to {
			t.Errorf("%s became %v (%v), want %s", c.from, schema, err, c.to)
			continue
		}
		conformed(t, decoderFor(t, schema, Options{Widen: acceptWider}), in, nil).expect(t, []string{`{"v":` + c.want + `}`, `{"v":null}`})
	}
}

func TestConformChecksWhatItWouldShare(t *testing.T) {
	text := array.NewStringBuilder(memory.DefaultAllocator)
	text.AppendValues([]string{"\xc3", "\xa9", "ok"}, nil)
	days := array.NewDate32Builder(memory.DefaultAllocator)
	days.AppendValues([]arrow.Date32{1<<31 - 1, 0}, nil)
	object := queryResult(t, `[{"v":{"a":1}},{"v":{"a":2}}]`, arrowField("v", arrow.StructOf(arrowField("a", arrow.PrimitiveTypes.Int64)))).Rows.Column(0)
	for _, c := range []struct {
		values  arrow.Array
		to      iceberg.Type
		row     string
		reasons []string
	}{
		{text.NewArray(), prim.String, `"ok"`, []string{"UTF-8", "UTF-8"}},
		{days.NewArray(), prim.Date, `"1970-01-01"`, []string{"out of range"}},
		{array.NewSlice(object, 1, 2), structType(optionalField("a", prim.Int64)), `{"a":2}`, nil},
		{array.NewSlice(object, 1, 2), prim.String, `"{\"a\":2}"`, nil},
	} {
		rows := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{arrowField("v", c.values.DataType())}, nil), []arrow.Array{c.values}, -1)
		conformed(t, decoderFor(t, numbered(optionalField("v", c.to)), Options{}), &stream.Batch{Rows: rows}, nil).expect(t, []string{`{"v":` + c.row + `}`}, c.reasons...)
	}
}
