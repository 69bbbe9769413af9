package decode

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

func TestJSONLinesPassOverBlankLinesAndLocateRejects(t *testing.T) {
	d := decoderFor(t, numbered(optionalField("a", prim.Int64)), Options{})
	chunk := linesChunk("\ufeff{\"a\":1}\r", "", " \t\r", `{"a":`, `[1]`, `{"a":2} x`, ` { "a" : 3 } `, `{"a":4,"a":5}`, `{}`)
	chunk.Offset, chunk.Line = 100, 10
	chunk.Rejects = []stream.Reject{{Reason: "from the source"}}
	h := reap(t, d, chunk)
	h.expect(t, []string{`{"a":1}`, `{"a":3}`, `{"a":5}`, `{"a":null}`}, "from the source", "ends too soon", "not a JSON object", `"x" at byte 9`)
	if r := h.rejects[1]; string(r.Raw) != `{"a":` || r.Line != 14 || r.Offset != 117 || r.Split != "in.jsonl" {
		t.Errorf("reject = %+v", r)
	}
}

func TestJSONValuesNeedNotKeepToLines(t *testing.T) {
	want := []string{`{"a":1,"s":"}{"}`, `{"a":3,"s":"[1,{\"b\":\" \"}]"}`}
	for _, text := range []string{
		"[\n {\n  \"a\": 1,\n  \"s\": \"}{\"\n },\n {\"a\": 1.5, \"s\": \"}\"},\n 7,\n {\"a\": 3, \"s\": [ 1, { \"b\" : \" \" } ]}\n]\n",
		`{"a":1,"s":"}{"}{"a":1.5,"s":"}"}"x"{"a":3,"s":[1,{"b":" "}]}`,
	} {
		chunk := &stream.Chunk{Data: []byte(text), Layout: jsonValues{}}
		d := decoderFor(t, numbered(optionalField("a", prim.Int64), optionalField("s", prim.String)), Options{})
		reap(t, d, chunk).expect(t, want, "not a whole number", "not a JSON object")
	}
	cut := &stream.Chunk{Data: []byte("{\n \"a\": 1\n{\n \"a\": 2\n}"), Layout: jsonValues{}}
	reap(t, decoderFor(t, numbered(optionalField("a", prim.Int64)), Options{}), cut).expect(t, []string{`{"a":2}`}, "invalid JSON")
}

func TestRejectedRecordLeavesNoPartBehind(t *testing.T) {
	schema := numbered(
		optionalField("l", listType(structType(requiredField("n", prim.Int32), optionalField("s", prim.String)))),
		optionalField("m", mapType(prim.Int32, listType(prim.Bool))), requiredField("id", prim.Int64))
	reap(t, decoderFor(t, schema, Options{}), linesChunk(
		`{"l":[{"n":1,"s":"a"},null],"m":{"1":[true,null],"2":[]},"id":0}`,
		`{"l":[{"n":2,"s":"b"},{"s":"c"}],"id":1}`,
		`{"l":[{"n":3,"s":"d"}],"m":{"1":[false],"x":[]},"id":2}`,
		`{"m":{"1":[],"01":[]},"id":3}`,
		`{"l":[{"n":4,"s":"e"}]}`,
		`{"l":[{"n":5,"s":"cut`,
		`{"id":null}`,
		`{"l":[],"m":{},"id":4}`,
		`{"l":[{"s":"","n":0}],"m":null,"id":5}`,
	)).expect(t, []string{
		`{"l":[{"n":1,"s":"a"},null],"m":{"1":[true,null],"2":[]},"id":0}`,
		`{"l":[],"m":{},"id":4}`,
		`{"l":[{"n":0,"s":""}],"m":null,"id":5}`,
	}, "l.element.n is required", "m.key", "same key twice", "id is required, but is missing", "ends too soon", "id is required, but is null")
}

func TestBrokenCharactersNeverReachAString(t *testing.T) {
	d := decoderFor(t, numbered(optionalField("s", prim.String)), Options{})
	reap(t, d, linesChunk("{\"s\":\"a\xffb\"}", `{"s":"\ud83d"}`, `{"s":"\ude00\ud83d"}`, "{\"s\":\"\xc3\\n\xa9\"}", "{\"s\":[\"\xed\xa0\x80\"]}",
		`{"s":"\ud83d\ude00\u00e9é\ufffd"}`,
	)).expect(t, []string{"{\"s\":\"😀éé\ufffd\"}"}, "UTF-8", "surrogate", "surrogate", "UTF-8", "UTF-8")
}

func TestNamesMatchWithoutRegardToCase(t *testing.T) {
	d := decoderFor(t, numbered(optionalField("userId", prim.Int64)), Options{Key: []string{"USERid"}, Widen: acceptWider})
	reap(t, d, linesChunk(`{"userId":1}`, `{"USERID":2}`, `{"\u0075serid":3}`, `{"userId":4,"USERID":5}`, `{"userId":null}`, `{}`, `{"userId":6,"x":1,"X":2}`)).
		expect(t, []string{`{"userId":1}`, `{"userId":2}`, `{"userId":3}`},
			"letter case", "upsert key, but is null", "upsert key, but is missing", "letter case")
	if _, err := New(d.schema, Options{Key: []string{"id"}}); err == nil || !strings.Contains(err.Error(), "userId") {
		t.Errorf("a key that is no column: %v", err)
	}
}

func TestLimitsRejectTheRecordAndGoOn(t *testing.T) {
	nest := func(levels int) string {
		return `{"a":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	d := decoderFor(t, numbered(optionalField("n", prim.Int64)), Options{Widen: acceptWider})
	reap(t, d, linesChunk(nest(stream.MaxNesting), nest(stream.MaxNesting+1), nest(1e6), `{"n":"`+strings.Repeat("1", stream.MaxRecordSize)+`"}`, `{"n":1}`)).
		expect(t, []string{`{"n":null}`, `{"n":1}`}, "100 levels", "100 levels", "64 MiB")
}

func TestDecodingAllocatesNothingPerValue(t *testing.T) {
	const record = `{"n":-12,"f":0.1234567890123456789,"s":"é\n\u00e9","t":"2026-03-04 05:06:07+02:00","o":{"l":[1,2]},"big":123456789012345678901234,"no":null}`
	allocations := func(rows int) float64 {
		chunk := linesChunk(strings.Repeat(record+"\n", rows))
		schema, err := Infer(context.Background(), []*stream.Chunk{chunk}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		d := decoderFor(t, schema, Options{Widen: acceptWider})
		return testing.AllocsPerRun(3, func() {
			_ = d.Decode(context.Background(), chunk, func(*stream.Batch) error { return nil })
		})
	}
	if few, many := allocations(10), allocations(2000); many > few+10 {
		t.Errorf("%v allocations for 10 rows, and %v for 2,000", few, many)
	}
}

func TestSparseListsAreCutIntoSmallBatches(t *testing.T) {
	var members []iceberg.NestedField
	for i := range 500 {
		members = append(members, optionalField(fmt.Sprint("f", i), prim.Bool))
	}
	d := decoderFor(t, numbered(optionalField("l", listType(structType(members...)))), Options{})
	rows := 0
	err := d.Decode(context.Background(), linesChunk(strings.Repeat(`{"l":[{}`+strings.Repeat(",{}", 99)+"]}\n", 100)), func(b *stream.Batch) error {
		if rows += b.Len(); b.Len()*100*500 > 2*maxCells {
			t.Errorf("a batch of %d rows", b.Len())
		}
		return nil
	})
	if err != nil || rows != 100 {
		t.Errorf("%d rows, %v", rows, err)
	}
}

// A jsonOracle compares the decoder with encoding/json, on each of its ways through a record.
type jsonOracle struct{ skipping, typed *Decoder }

func newJSONOracle(t testing.TB) jsonOracle {
	inner := structType(optionalField("s", prim.String), optionalField("f", prim.Float64), optionalField("l", listType(prim.Int64)))
	return jsonOracle{
		decoderFor(t, numbered(optionalField("unused", prim.String)), Options{}),
		decoderFor(t, numbered(optionalField("s", prim.String), optionalField("f", prim.Float64), optionalField("l", listType(prim.Int64)),
			optionalField("b", prim.Bool), optionalField("o", inner), optionalField("m", mapType(prim.String, prim.String))), Options{}),
	}
}

type oracleInner struct {
	S *string
	F *float64
	L []*int64
}

type oracleRecord struct {
	oracleInner
	B *bool
	O *oracleInner
	M map[string]*string
}

// check reports whether the record's values were compared too.
func (o jsonOracle) check(t *testing.T, record []byte) bool {
	body := bytes.TrimLeft(bytes.TrimPrefix(record, []byte("\ufeff")), " \t\r\n")
	if len(body) == 0 || bytes.Contains(record, []byte{'\n'}) {
		return false
	}
	valid := json.Valid(body) && body[0] == '{'
	chunk := &stream.Chunk{Data: record}
	agrees := func(way, reason string, anyValue bool) {
		broken := strings.Contains(reason, "UTF-8") || strings.Contains(reason, "surrogate") || strings.Contains(reason, "limit")
		if reason == "" && !valid || valid && (strings.Contains(reason, "JSON") && !strings.HasPrefix(reason, "column") && !bytes.Contains(record, []byte{'\\'}) ||
			anyValue && reason != "" && !broken) {
			t.Fatalf("%s %q: valid is %v, and the reason %q", way, record, valid, reason)
		}
	}
	reason := func(h *harvest) string {
		if len(h.rows)+len(h.rejects) != 1 {
			t.Fatalf("%q gave %v and %v", record, h.rows, h.rejects)
		}
		if len(h.rows) == 1 {
			return ""
		}
		return h.rejects[0].Reason
	}
	agrees("skipping", reason(reap(t, o.skipping, chunk)), true)
	if err := newShape(&Options{}, &dateFormat{}).observeJSON(body); err != nil {
		agrees("inferring", err.Error(), false)
	} else {
		agrees("inferring", "", false)
	}
	h := reap(t, o.typed, chunk)
	agrees("decoding", reason(h), false)

	// Unmarshal merges objects under equal keys, so the record is first reduced to its last values.
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil || len(h.rows) == 0 {
		return false
	}
	for name := range members {
		if name != strings.ToLower(strings.ToUpper(name)) {
			return false
		}
	}
	reduced, _ := json.Marshal(members)
	var want, got oracleRecord
	if json.Unmarshal(reduced, &want) != nil || bytes.ContainsAny(members["o"], "SFL") {
		return false
	}
	if err := json.Unmarshal([]byte(h.rows[0]), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q gave %s (%v)", record, h.rows[0], err)
	}
	return true
}

func randomRecord(r *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	space := func() string { return pick("", "", "", "", "", " ", "\t\r ") }
	text := func() string {
		s := ""
		for range r.IntN(8) {
			s += pick("a", "word ", "a longer stretch of text", "é", "日本", "😀", `\n`, `\"`, `\\`, `\/`, `\u00E9`, `\ud83d\ude00`, `\u0000`, "\x7f", "!#[]")
		}
		return `"` + s + `"`
	}
	several := func(open, closing string, item func(int) string) string {
		items := make([]string, r.IntN(5))
		for i := range items {
			items[i] = space() + item(i) + space()
		}
		return open + strings.Join(items, ",") + space() + closing
	}
	return several("{", "}", func(int) string {
		name, value := pick("s", "f", "l", "b", "o", "m", "x", "a name that is longer than any lead can be"), "null"
		switch {
		case r.IntN(10) == 0:
		case name == "s":
			value = text()
		case name == "f":
			value = pick(fmt.Sprint(r.NormFloat64()), fmt.Sprintf("%de%d", r.Int64(), r.IntN(80)-40), fmt.Sprintf("%.25f", r.Float64()), "-0", "1E+2", "7")
		case name == "l":
			value = several("[", "]", func(int) string { return fmt.Sprint(int64(r.Uint64()) >> r.IntN(64)) })
		case name == "b":
			value = pick("true", "false")
		case name == "m":
			value = several("{", "}", func(i int) string { return fmt.Sprintf(`"k%d"%s:%s`, i, space(), text()) })
		case depth < 3:
			value = randomRecord(r, depth+1)
		}
		return `"` + name + `"` + space() + ":" + space() + value
	})
}

func TestJSONAgreesWithTheStandardLibrary(t *testing.T) {
	const noise = "{}[]:,\"\\ -+.01eEtfnu\x00\x1f\xff\xc3"
	r, oracle := rand.New(rand.NewPCG(7, 7)), newJSONOracle(t)
	for range 6000 {
		record := []byte(randomRecord(r, 0))
		if !oracle.check(t, record) {
			t.Fatalf("%q was not decoded", record)
		}
		for range 4 {
			i, changed := r.IntN(len(record)), bytes.Clone(record)
			switch r.IntN(4) {
			case 0:
				changed[i] = noise[r.IntN(len(noise))]
			case 1:
				changed = insertByte(changed, i, noise[r.IntN(len(noise))])
			case 2:
				changed = append(changed[:i], changed[i+1:]...)
			default:
				changed = changed[:i]
			}
			oracle.check(t, changed)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for r, i := rand.New(rand.NewPCG(1, 1)), 0; i < 20; i++ {
		f.Add([]byte(randomRecord(r, 0) + "\n" + randomRecord(r, 0)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		oracle, records := newJSONOracle(t), 0
		for record := range bytes.SplitSeq(data, []byte{'\n'}) {
			oracle.check(t, record)
		}
		for range lines(data) {
			records++
		}
		d := decoderFor(t, numbered(optionalField("s", prim.String)), Options{Widen: acceptWider})
		if h := reap(t, d, &stream.Chunk{Data: data}); len(h.rows)+len(h.rejects) != records {
			t.Errorf("%d records gave %d rows and %d rejects", records, len(h.rows), len(h.rejects))
		}
		reap(t, d, &stream.Chunk{Data: data, Layout: jsonValues{}})
	})
}
