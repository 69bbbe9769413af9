package render_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ingest-dev/ingest/internal/render"
)

var (
	text = arrow.BinaryTypes.String
	long = arrow.PrimitiveTypes.Int64
)

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func batch(t *testing.T, rows string, fields ...arrow.Field) arrow.RecordBatch {
	t.Helper()
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func printed(t *testing.T, format string, schema *arrow.Schema, batches ...arrow.RecordBatch) string {
	t.Helper()
	var out strings.Builder
	p := render.NewPrinter(&out, format, schema)
	for _, b := range batches {
		if err := p.Print(b); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryTypeIsExactAndAllocatesNothing(t *testing.T) {
	nines := strings.Repeat("9", 38)
	for _, c := range []struct {
		of       arrow.DataType
		in, want string // An empty want is in.
	}{
		{arrow.FixedWidthTypes.Boolean, `true`, ``},
		{arrow.PrimitiveTypes.Int32, `-2147483648`, ``},
		{long, `9007199254740993`, ``},
		{long, `null`, ``},
		{arrow.Null, `null`, ``},
		{arrow.PrimitiveTypes.Float32, `0.1`, ``},
		{arrow.PrimitiveTypes.Float64, `3`, `3.0`},
		{arrow.PrimitiveTypes.Float64, `1e+300`, ``},
		{arrow.PrimitiveTypes.Float64, `"NaN"`, ``},
		{arrow.PrimitiveTypes.Float32, `"-Infinity"`, ``},
		{&arrow.Decimal128Type{Precision: 38}, `"-` + nines + `"`, `-` + nines},
		{&arrow.Decimal128Type{Precision: 38, Scale: 38}, `"0.5"`, `0.5` + strings.Repeat("0", 37)},
		{&arrow.Decimal128Type{Precision: 9, Scale: 3}, `"-0.05"`, `-0.050`},
		{&arrow.Decimal128Type{Precision: 9}, `"0"`, `0`},
		{arrow.FixedWidthTypes.Date32, `"1582-10-10"`, ``},
		{arrow.FixedWidthTypes.Time64us, `"23:59:59.000001"`, ``},
		{arrow.FixedWidthTypes.Timestamp_us, `"1527-01-02T03:04:05.5+01:00"`, `"1527-01-02T02:04:05.5Z"`},
		{&arrow.TimestampType{Unit: arrow.Nanosecond}, `"1969-12-31T23:59:59.999999999"`, ``},
		{text, `"Éowyn \"\\\n\u001b\u009b"`, ``},
		{arrow.BinaryTypes.Binary, `"AP8="`, ``},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"AP8="`, ``},
		{extensions.NewUUIDType(), `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, ``},
		{arrow.ListOf(arrow.StructOf(field(`a"`, long), field("b", arrow.ListOf(text)))), `[{"a\"":1,"b":[]},null,{"a\"":null,"b":["x",null]}]`, ``},
		{arrow.MapOf(long, text), `[{"key":1,"value":"a"},{"key":2,"value":null}]`, `{"1":"a","2":null}`},
	} {
		if c.want == "" {
			c.want = c.in
		}
		// The slice gives every array an offset.
		rows := batch(t, `[{"v":`+c.in+`},{"v":null},{"v":`+c.in+`}]`, field("v", c.of)).NewSlice(2, 3)
		j := render.NewJSON(rows.Schema())
		got := j.Append(nil, rows, 0)
		if want := `{"v":` + c.want + `}`; string(got) != want {
			t.Errorf("%s: got %s, want %s", c.of, got, want)
		}
		if n := testing.AllocsPerRun(10, func() { got = j.Append(got[:0], rows, 0) }); n > 0 {
			t.Errorf("%s: %v allocations", c.of, n)
		}
	}
}

func TestStringsReadBackAsTheyWere(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", " ", ",", `"`, `\`, "\n", "\x00", "\x7f", "\u0085", "é", "界", "😀", "\xff", "\xe2\x82"}
	for range 2000 {
		var s string
		for range random.IntN(8) {
			s += pieces[random.IntN(len(pieces))]
		}
		var got string
		if err := json.Unmarshal(render.AppendString(nil, s), &got); err != nil || got != string([]rune(s)) {
			t.Fatalf("JSON of %q: got %q, %v", s, got, err)
		}
		rows := batch(t, `[{"n":1,"s":`+string(render.AppendString(nil, s))+`}]`, field("n", long), field("s", text))
		records, err := csv.NewReader(strings.NewReader(printed(t, "csv", rows.Schema(), rows))).ReadAll()
		if err != nil || records[1][1] != got {
			t.Fatalf("CSV of %q: got %q, %v", s, records, err)
		}
	}
}

func TestFormats(t *testing.T) {
	fields := []arrow.Field{field("name", text), field("n", long), field("tags", arrow.ListOf(text))}
	rows := batch(t, `[{"name":"世界","n":1,"tags":["a"]},{"name":"","n":100},{"name":"\u001b[2J"}]`, fields...)
	wider := batch(t, `[{"name":"a","n":1000}]`, fields...)
	for format, want := range map[string][2]string{
		"json": {"", `{"name":"世界","n":1,"tags":["a"]}
{"name":"","n":100,"tags":null}
{"name":"\u001b[2J","n":null,"tags":null}
{"name":"a","n":1000,"tags":null}
`},
		"csv": {"name,n,tags\n", "name,n,tags\n世界,1,\"[\"\"a\"\"]\"\n\"\",100,\n\x1b[2J,,\na,1000,\n"},
		"table": {"name  n  tags\n────  ─  ────\n", `name          n  tags
─────────  ────  ─────
世界          1  ["a"]
            100  NULL
\u001b[2J  NULL  NULL
a          1000  NULL
`},
	} {
		if got := printed(t, format, rows.Schema()); got != want[0] {
			t.Errorf("%s without rows: got %q, want %q", format, got, want[0])
		}
		if got := printed(t, format, rows.Schema(), rows, wider); got != want[1] {
			t.Errorf("%s: got\n%s\nwant\n%s", format, got, want[1])
		}
	}
}

func TestTableRepeatsItsHeaderWhenAColumnGrows(t *testing.T) {
	narrow := batch(t, `[{"n":1}]`, field("n", long))
	wide := batch(t, `[{"n":1000}]`, field("n", long))
	want := "n\n─\n1\n\n     n\n──────\n  1000\n     1\n"
	if got := printed(t, "table", narrow.Schema(), narrow, wide, narrow); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPrintWritesAtOnceAndReportsFailure(t *testing.T) {
	rows := batch(t, `[{"n":42}]`, field("n", long))
	r, closed := io.Pipe()
	_ = r.Close()
	for _, format := range []string{"json", "csv", "table"} {
		var out bytes.Buffer
		if err := render.NewPrinter(&out, format, rows.Schema()).Print(rows); err != nil || !strings.Contains(out.String(), "42") {
			t.Errorf("%s: wrote %q, %v", format, out.String(), err)
		}
		if err := render.NewPrinter(closed, format, rows.Schema()).Print(rows); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v from a closed pipe", format, err)
		}
	}
}

func TestRawPrintsValuesAsTheyAre(t *testing.T) {
	rows := batch(t, `[{"s":"{\"a\":1},","n":2},{"s":null,"n":3}]`, field("s", text), field("n", long))
	if got, want := printed(t, "raw", rows.Schema(), rows), "{\"a\":1},\t2\n\t3\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
