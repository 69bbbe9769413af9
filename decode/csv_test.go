package decode

import (
	"bytes"
	"encoding/csv"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ingest-dev/ingest/stream"
)

// frameFile cuts a whole file into chunks, showing the framer step more bytes at a time.
func frameFile(name string, content []byte, opts FileOptions, step int) (chunks []*stream.Chunk, err error) {
	layouts, err := NewLayouts(opts)
	if err != nil {
		return nil, err
	}
	framer, at, err := layouts.Begin(name, content, true)
	for end := at; err == nil; {
		end = min(end+step, len(content))
		var n int
		var layout stream.Layout
		n, layout, err = framer.Cut(content[at:end], end == len(content))
		if n > 0 || end == len(content) {
			chunks = append(chunks, &stream.Chunk{
				Split: name, Data: content[at : at+n], Layout: layout,
				Offset: int64(at), Line: int64(bytes.Count(content[:at], []byte{'\n'})),
			})
		}
		if at += n; end == len(content) {
			break
		}
	}
	return chunks, err
}

func readFile(t *testing.T, name, content string, opts FileOptions) *harvest {
	t.Helper()
	chunks, err := frameFile(name, []byte(content), opts, 7)
	if err != nil {
		t.Fatal(err)
	}
	decoding := Options{Declared: opts.Declared, DateFormat: opts.DateFormat, Widen: acceptWider}
	schema, err := Infer(t.Context(), chunks, decoding)
	if err != nil {
		t.Fatal(err)
	}
	return reap(t, decoderFor(t, schema, decoding), chunks...)
}

func TestCSVAsItIsSavedGivesTheSameRows(t *testing.T) {
	want := []string{
		`{"id":1,"name":"Zoë","amount":1234.5,"day":"2026-03-14"}`,
		`{"id":2,"name":"Bob, Jr","amount":12.25,"day":"2026-04-03"}`,
	}
	const header, rows = "id,name,amount,day\n", "1,Zoë,1234.5,2026-03-14\n2,\"Bob, Jr\",12.25,2026-04-03\n"
	for name, content := range map[string]string{
		"clean":               header + rows,
		"byte-order mark":     byteOrderMark + header + rows,
		"CRLF":                strings.ReplaceAll(header+rows, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(header+rows, "\n", "\r"),
		"CR CR LF":            strings.ReplaceAll(header+rows, "\n", "\r\r\n"),
		"no last line end":    strings.TrimSpace(header + rows),
		"blank rows":          "\n" + header + "  \n" + rows + ",,,\n\n",
		"title":               "Sales, March\n\n" + header + rows,
		"padded title":        "Sales,,,\n,,,\n" + header + rows,
		"export details":      "# Exported: today\n# By: me, myself\n" + header + rows,
		"group names":         "Who,,What,\n" + header + rows,
		"padded header":       " id ,name ,amount ,day \n" + rows,
		"joined files":        header + strings.Replace(rows, "\n", "\n"+header, 1),
		"trailing delimiter":  strings.ReplaceAll(header+rows, "\n", ",\n"),
		"rows with one more":  header + strings.ReplaceAll(rows, "\n", ",\n"),
		"spaces after commas": "id, name, amount, day\n1, Zoë, 1234.5, 2026-03-14\n2, \"Bob, Jr\", 12.25, 2026-04-03\n",
		"tabs":                "id\tname\tamount\tday\n1\tZoë\t1234.5\t2026-03-14\n2\tBob, Jr\t12.25\t2026-04-03\n",
		"Excel's hint":        "sep=|\nid|name|amount|day\n1|Zoë|1234.5|2026-03-14\n2|Bob, Jr|12.25|2026-04-03\n",
		"German":              "Umsatz, März\nid;name;amount;day\n1;Zoë;1.234,5;14.03.2026\n2;Bob, Jr;12,25;03.04.2026\n",
		"French":              "id;name;amount;day\n1;Zoë;1\u202f234,5;14/03/2026\n2;Bob, Jr;12,25;03/04/2026\n",
		"American":            header + "1,Zoë,\"1,234.5\",3/14/2026\n2,\"Bob, Jr\",12.25,4/3/2026\n",
		"quoted commas":       header + "1,Zoë,\"1234,5\",14/03/2026\n2,\"Bob, Jr\",\"12,25\",03/04/2026\n",
	} {
		t.Run(name, func(t *testing.T) { readFile(t, "in.csv", content, FileOptions{}).expect(t, want) })
	}
}

func TestCSVCellsKeepTheirText(t *testing.T) {
	content := "a,b,A,\n\"x\r\n\"\"y\"\"\",5\" disk, z ,\n\"\",,NA,9\n"
	readFile(t, "in.csv", content, FileOptions{Null: []string{"NA"}}).expect(t, []string{
		`{"a":"x\r\n\"y\"","b":"5\" disk","A_2":" z ","column4":null}`,
		`{"a":"","b":null,"A_2":null,"column4":9}`,
	})
}

func TestANumberWithTwoReadingsStaysText(t *testing.T) {
	readFile(t, "in.csv", "a;b\n1.234;1\n", FileOptions{}).expect(t, []string{`{"a":"1.234","b":1}`})
	readFile(t, "in.csv", "a;b\n1.234;1.5\n", FileOptions{}).expect(t, []string{`{"a":1.234,"b":1.5}`})
	readFile(t, "in.csv", "a,b\n\"1,234\",1\n", FileOptions{}).expect(t, []string{`{"a":"1,234","b":1}`})
}

func TestCSVRowsThatAreNotDataAreRejected(t *testing.T) {
	content := "id,name,kg\n,,kg\n1,a,2\n2,b,3\n3,c\n4,d,5,6\n5,\"e\"f,1\nTotal,,11\n6,\"g,1\n"
	h := readFile(t, "in.csv", content, FileOptions{})
	h.expect(t, []string{`{"id":1,"name":"a","kg":2}`, `{"id":2,"name":"b","kg":3}`},
		"units", "has 2 cells", "has 4 cells", "closing quote", "totals", "never closed")
	if r := h.rejects[1]; r.Line != 5 || string(r.Raw) != "3,c" {
		t.Errorf("the short row was reported as %q on line %d", r.Raw, r.Line)
	}
	readFile(t, "in.csv", "firm,staff\nShell,1\nTotal,2\n", FileOptions{}).
		expect(t, []string{`{"firm":"Shell","staff":1}`, `{"firm":"Total","staff":2}`})
}

func TestCSVWithoutAHeaderIsMappedByPosition(t *testing.T) {
	declared := numbered(optionalField("x", prim.String), optionalField("y", prim.Float64))
	readFile(t, "in.csv", "007;1,5\n8;2,5\n", FileOptions{NoHeader: true, Declared: declared}).
		expect(t, []string{`{"x":"007","y":1.5}`, `{"x":"8","y":2.5}`})
	readFile(t, "in.csv", "a,1\n", FileOptions{NoHeader: true}).expect(t, []string{`{"column1":"a","column2":1}`})
	readFile(t, "in.csv", "land,2020,2021\nUK,1,2\n", FileOptions{}).expect(t, []string{`{"land":"UK","2020":1,"2021":2}`})
}

func TestAnAmbiguousCSVNamesTheFlagThatSettlesIt(t *testing.T) {
	for content, flag := range map[string]string{
		"name\nZo\xeb\n":                                     "--encoding",
		"a\x00,\x00b\x00\n\x001\x00\n":                       "--encoding",
		"1,bob,2.5\n2,al,3.5\n":                              "--no-header",
		"day\n03/04/2026\n":                                  "--date-format",
		"c" + strings.Repeat(",c", stream.MaxColumns) + "\n": "limit of 2000",
	} {
		chunks, err := frameFile("in.csv", []byte(content), FileOptions{}, 100)
		if err == nil {
			_, err = Infer(t.Context(), chunks, Options{})
		}
		if _, usage := errors.AsType[stream.UsageError](err); !usage || !strings.Contains(err.Error(), flag) {
			t.Errorf("%q gave %v, want a usage error that names %s", excerpt(content), err, flag)
		}
	}
}

// Long files make lastRowEnd look back only a little, from wherever that lands.
func TestCSVIsCutBetweenRowsWhateverTheQuotes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		alphabet := `aaaaaaaa ,,` + "\n" + strings.Repeat(`"`, random.IntN(4))
		data := make([]byte, 5000+random.IntN(5000))
		for i := range data {
			data[i] = alphabet[random.IntN(len(alphabet))]
		}
		data[random.IntN(len(data))] = '"'
		checkCSV(t, data)
	}
}

// checkCSV compares the scans that frame rows with the parser, and the parser with encoding/csv.
func checkCSV(t *testing.T, data []byte) {
	d := dialect{',', '\n'}
	var rows [][]string
	lastEnd := 0
	for i := 0; i < len(data); {
		cells, _, next, bad := d.split(nil, data, i)
		want := -1
		if data[next-1] == '\n' && bad != errOpenQuote {
			lastEnd, want = next, next
		}
		skip, got := (&csvLayout{dialect: d}).Skipper(), -1
		for at := i; at < len(data) && got < 0; at += 3 {
			if n := skip(data[at:min(at+3, len(data))]); n >= 0 {
				got = at + n
			}
		}
		if got != want {
			t.Fatalf("the row %q was skipped to %d, want %d", data[i:next], got, want)
		}
		var row []string
		for _, c := range cells {
			row = append(row, string(c.text(data, new([]byte))))
		}
		if data[i] != '\n' {
			rows = append(rows, row)
		}
		i = next
	}
	if got := d.lastRowEnd(data); got != lastEnd {
		t.Fatalf("%q was cut at %d, want %d", data, got, lastEnd)
	}
	reference := csv.NewReader(bytes.NewReader(data))
	reference.FieldsPerRecord = -1
	if want, err := reference.ReadAll(); err == nil && !bytes.Contains(data, []byte{'\r'}) && !slices.EqualFunc(rows, want, slices.Equal) {
		t.Fatalf("%q gave %q, want %q", data, rows, want)
	}
}

func FuzzCSVCells(f *testing.F) {
	f.Add([]byte("a,\"b\"\"\n\",c\r\n \"d\" ,e\"f\n\"g\"h\"\n"))
	f.Fuzz(checkCSV)
}

// checkFile reads any bytes as a file, and expects the same outcome wherever the chunks are cut.
func checkFile(t *testing.T, name string, content []byte) {
	var outcomes []string
	// A word for null that no file holds turns off the quick way to read a CSV row.
	for step, opts := range map[int]FileOptions{len(content) + 4: {}, 3: {Null: []string{"no file holds this"}}} {
		chunks, err := frameFile(name, content, opts, step)
		if err != nil {
			return
		}
		schema, err := Infer(t.Context(), chunks, Options{})
		if err != nil {
			return
		}
		h := reap(t, decoderFor(t, schema, Options{Widen: acceptWider}), chunks...)
		if name == "in.json" && len(h.rejects) > 0 {
			return // where a broken value ends is a guess
		}
		outcomes = append(outcomes, strings.Join(h.rows, "\n")+strconv.Itoa(len(h.rejects)))
	}
	if outcomes[0] != outcomes[1] {
		t.Fatalf("%q gave\n%s\none way, but\n%s\nthe other", content, outcomes[0], outcomes[1])
	}
}

func FuzzCSVFile(f *testing.F) {
	f.Add([]byte("sep=;\nTitle\n\nid;x;day\n;kg;\n1;1,5;13/01/2026\n2;\"2.000,5\";01/02/2026\nTotal;3;\n"))
	f.Add([]byte("a,b,c\n1,\"x\",\n,\"y\"\"\",true\n\"2\",z,\"false\"\n"))
	f.Add([]byte("a, b\r\n1, \"x\ny\"\r\n"))
	f.Fuzz(func(t *testing.T, content []byte) { checkFile(t, "in.csv", content) })
}
