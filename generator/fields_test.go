package generator

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/brianvoe/gofakeit/v7"

	"github.com/ingest-dev/ingest/stream"
)

func TestFieldsAreTypedByTheirOutput(t *testing.T) {
	for _, c := range []struct{ faker, columnType, value string }{
		{"number:18,19", "long", `1[89]`},
		{" {number: 18, 19}", "long", `1[89]`},
		{"sequence", "long", `0`},
		{"sequence:1000", "long", `1000`},
		{"uint64", "decimal(20, 0)", `\d+`},
		{"uintrange:18446744073709551615,18446744073709551615", "decimal(20, 0)", `18446744073709551615`},
		{"float64range:-0.001,0.001", "double", `-?[0-9.e-]+`},
		{"bool", "boolean", `true|false`},
		{"First_Name", "string", `"\pL+"`},
		{"pastdate", "timestamptz", `"\d{4}-\d\d-\d\dT[\d:]{8}Z"`},
		{"date", "timestamptz", `"\d{4}-\d\d-\d\dT[\d:]{8}Z"`},
		{"date:dd/MM/yyyy", "string", `"\d\d/\d\d/\d{4}"`},
		{"daterange:1500-01-01,1500-01-02", "date", `"1500-01-0[12]"`},
		{"randomstring:[ok,failed]", "string", `"(ok|failed)"`},
		{"randomstring:ok,failed", "string", `"(ok|failed)"`},
		{"weighted:[ok,failed],[9,1]", "string", `"(ok|failed)"`},
		{"regex:[a-c]{2,3}", "string", `"[a-c]{2,3}"`},
		{"{regex:[a-c]{2,3}}", "string", `"[a-c]{2,3}"`},
		{"sensor-{sequence:7}-##", "string", `"sensor-7-\d\d"`},
		{"{lotrcharacter} in {lotrlocation}", "string", `".+ in .+"`},
		{"errorhttp", "string", `"\w.+"`},
		{"dice:2,[6,6]", "list<long>", `\[[1-6],[1-6]\]`},
		{"imagepng:10,10", "binary", `"iVBOR.*"`},
		{"currency", "struct<3: short", `\{"short":"\w+","long":".+"\}`},
		{"teams:[a,b],[x,y]", "map<string, list<string>>", `\{"x":\["[ab]"\],"y":\["[ab]"\]\}`},
		{`csv:;,1,[{"name":"n","function":"digit"}]`, "string", `"n\\n.*"`},
	} {
		g, err := New(Options{Fields: []string{"v=" + c.faker, "other=name"}, HasSeed: true})
		if err != nil {
			t.Error(err)
			continue
		}
		if column := g.Schema().Field(0); !strings.HasPrefix(column.Type.String(), c.columnType) || !column.Required {
			t.Errorf("%s: the column is %s", c.faker, column)
		}
		if row := g.rows.appendRows(nil, g.fresh, 0, 1); !regexp.MustCompile(`^\{"v":(` + c.value + `),"other"`).Match(row) {
			t.Errorf("%s: the row is %s", c.faker, row)
		}
	}
}

func TestEveryFunctionWithoutArgumentsIsRepeatable(t *testing.T) {
	worked := 0
	for name, info := range gofakeit.FuncLookups {
		if info.Category == "image" {
			continue // Slow at their default size.
		}
		g, err := New(Options{Fields: []string{"v=" + name}, HasSeed: true})
		if err != nil {
			if !strings.Contains(err.Error(), "is missing; write "+name+":") {
				t.Error(err)
			}
			continue
		}
		worked++
		var backwards []byte
		for row := int64(19); row >= 0; row-- {
			line := g.rows.appendRows(nil, g.fresh, row, row+1)
			if !json.Valid(line) || bytes.HasSuffix(line, []byte(":null}\n")) {
				t.Errorf("%s: the row is %s", name, line)
			}
			backwards = append(line, backwards...)
		}
		if !bytes.Equal(g.rows.appendRows(nil, g.fresh, 0, 20), backwards) {
			t.Errorf("%s depends on more than the row's number", name)
		}
	}
	if worked < 250 {
		t.Errorf("only %d functions worked", worked)
	}
}

func TestAColumnKeepsItsValuesBesideNewOnes(t *testing.T) {
	value := func(fields ...string) (row struct{ A, B string }) {
		r := (&recorder{t: t}).finish(Options{Fields: fields, HasSeed: true, Count: 1})
		if err := json.Unmarshal(r.data, &row); err != nil {
			t.Fatal(err)
		}
		return row
	}
	if alone, both := value("a=uuid"), value("b=uuid", "a=uuid"); alone.A != both.A || both.A == both.B {
		t.Errorf("%v alone, %v together", alone, both)
	}
}

func TestMistakesAreUsageErrorsThatSayWhatToWrite(t *testing.T) {
	for spec, want := range map[string]string{
		"v=emial":                 "did you mean email",
		"v={frstname}":            "did you mean firstname",
		"v=Mr {lastnme}":          "did you mean lastname",
		"v=Mr {LastName}":         "did you mean lastname",
		"v=qqqqqq":                "try name",
		"v=number(1,2)":           "number:MIN,MAX",
		"v=number:a,b":            "number:MIN,MAX",
		"v=number:1,2,3":          "too many arguments",
		"v=intrange:1":            "MAX is missing",
		"v=randomstring:[]":       "randomstring:[STRS]",
		"v=daterange:yesterday":   "daterange:STARTDATE",
		"v=lettern:99999999999":   "the limit is",
		"v=x{lettern:9999999999}": "the limit is",
		"v=":                      "the function is missing",
		"name":                    "NAME=FAKER",
		"ID=uuid":                 "already a column",
	} {
		_, err := New(Options{Fields: []string{"id=sequence", spec}})
		if !errors.As(err, new(stream.UsageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}
