package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

func TestInferredTypeHoldsEveryValueInAnyOrder(t *testing.T) {
	for values, want := range map[string]string{
		`10|10.5|null`:                        "double",
		`0.001|"NaN"`:                         "double",
		`1|9007199254740993`:                  "long",
		`1|18446744073709551615`:              "decimal(38, 0)",
		`0.5|9007199254740993`:                "string",
		`"007"|"12"`:                          "string",
		`true|false`:                          "boolean",
		`"2026-03-04"`:                        "date",
		`"05:06:07"`:                          "time",
		`"2026-03-04"|"2026-03-04T05:06:07"`:  "timestamp",
		`"2026-03-04T05:06:07+01:00"`:         "timestamptz",
		`"2026-03-04T05:06:07.123456789Z"`:    "string",
		`"2026-03-04"|"soon"`:                 "string",
		`null|[]|{}|1|1.5|"x"|true|[1]`:       "string",
		`{"a":1}|[1]`:                         "string",
		`{}|[1]`:                              "string",
		`[]|[1,null]|[2.5]`:                   "list<double>",
		`[[{"a":1,"b":null}]]|[[{"A":"x"}]]`:  "list<list<struct<a string>>>",
		`{"a":{"b":[]},"c":1}|{"a":{},"c":2}`: "struct<c long>",
		`null`:                                "string",
	} {
		var records []string
		for value := range strings.SplitSeq(values, "|") {
			records = append(records, `{"v":`+value+`}`)
		}
		for range 2 {
			var apart []*stream.Chunk
			for _, record := range records {
				apart = append(apart, linesChunk(record))
			}
			for _, sample := range [][]*stream.Chunk{apart, {linesChunk(records...)}} {
				schema, err := Infer(context.Background(), sample, Options{})
				if err != nil || !strings.EqualFold(spellFields(schema.Fields()), "v "+want) {
					t.Fatalf("%s gave %v (%v), want %s", records, schema, err, want)
				}
				if h := reap(t, decoderFor(t, schema, Options{Widen: acceptWider}), sample...); len(h.rejects) > 0 || h.schema != schema {
					t.Errorf("%s does not fit its own schema: %v", records, h.rejects)
				}
			}
			slices.Reverse(records)
		}
	}
}

func TestInferNamesWhatStopsIt(t *testing.T) {
	for text, phrase := range map[string]string{
		"": "no record with a field", "{}": "no record with a field", "a,b\n1,2": "line 1: invalid JSON",
		`{"o":{"d":"03/04/2026"}}`: "--date-format",
	} {
		_, err := Infer(context.Background(), []*stream.Chunk{linesChunk(text)}, Options{})
		if !errors.As(err, &stream.UsageError{}) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q: %v, want %q", text, err, phrase)
		}
	}
	if _, err := Infer(context.Background(), nil, Options{}); err == nil {
		t.Error("no sample gave a schema")
	}
}

func TestNewFieldsBecomeColumnsAtAnyDepth(t *testing.T) {
	schema := numbered(optionalField("o", structType(optionalField("a", prim.Int64))), optionalField("l", listType(structType(optionalField("a", prim.Int64)))))
	var returned []*iceberg.Schema
	d := decoderFor(t, schema, Options{Widen: func(_ context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
		returned = append(returned, wanted)
		return wanted, nil
	}})
	h := reap(t, d, linesChunk(`{"o":{"a":1},"empty":[],"none":null}`, `{"o":{"b":10},"l":[{"c":"x"},{"C":"y"}]}`, `{"ghost":1,"o":{"a":"no"}}`, `{"o":{"B":10.5},"":true}`))
	h.expect(t, []string{
		`{"o":{"a":1,"b":null},"l":null,"_empty":null}`,
		`{"o":{"a":null,"b":10.0},"l":[{"a":null,"c":"x"},{"a":null,"c":"y"}],"_empty":null}`,
		`{"o":{"a":null,"b":10.5},"l":null,"_empty":true}`,
	}, "not a number")
	if len(returned) != 1 || h.schema != returned[0] {
		t.Errorf("Widen returned %v, and the batch has %v", returned, h.schema)
	}
}

func TestDottedNameDoesNotCollideWithANestedField(t *testing.T) {
	d := decoderFor(t, numbered(optionalField("a", structType(optionalField("b", prim.Int64)))), Options{Widen: acceptWider})
	reap(t, d, linesChunk(`{"a.b":1}`, `{"a.c":2,"1x":3,"😀":4}`, `{"a":{"c":5}}`)).
		expect(t, []string{`{"a":null,"a.c":2,"1x":3,"😀":4}`}, `both be named "a.b"`, `both be named "a.c"`)
}

func TestDeclaredSchemaLeavesOtherFieldsOut(t *testing.T) {
	table := numbered(optionalField("a", prim.Int64), optionalField("b", prim.Int64))
	d := decoderFor(t, table, Options{Declared: numbered(optionalField("A", prim.Int64)), Widen: acceptWider})
	reap(t, d, linesChunk(`{"a":1,"b":2,"c":3}`, `{"a":1,"c":[}`)).expect(t, []string{`{"a":1,"b":null}`}, "invalid JSON")
}

func TestEverNewKeysStopAtTheColumnLimit(t *testing.T) {
	var records []string
	for i := range stream.MaxColumns + 500 {
		records = append(records, fmt.Sprintf(`{"id":1,"k%d":1}`, i))
	}
	for i := range 2 * maxShapes {
		records = append(records, fmt.Sprintf(`{"id":1,"e%d":{"x":null}}`, i))
	}
	d := decoderFor(t, numbered(optionalField("id", prim.Int64)), Options{Widen: acceptWider})
	rows, rejects := 0, 0
	err := d.Decode(context.Background(), linesChunk(records...), func(b *stream.Batch) error {
		rows, rejects = rows+b.Len(), rejects+len(b.Rejects)
		return nil
	})
	if err != nil || d.schema.NumFields() != stream.MaxColumns || rejects != 501 || rows+rejects != len(records) {
		t.Errorf("%d columns, %d rows, %d rejects, %v", d.schema.NumFields(), rows, rejects, err)
	}
	if nodes := d.root.shape.tree.nodes; nodes > maxShapes+2 {
		t.Errorf("%d fields are remembered", nodes)
	}
}

func TestWideningAfterABatchRepeatsNoRecord(t *testing.T) {
	d := decoderFor(t, numbered(optionalField("n", prim.Int64)), Options{Widen: acceptWider})
	chunk := linesChunk(`{"n":1}`, strings.Repeat("x\n", maxRejects+5), `{"n":2}`, `{"n":3,"new":true}`)
	h := reap(t, d, chunk)
	if want := []string{`{"n":1}`, `{"n":2,"new":null}`, `{"n":3,"new":true}`}; !slices.Equal(h.rows, want) || len(h.rejects) != maxRejects+5 {
		t.Errorf("rows %v, and %d rejects", h.rows, len(h.rejects))
	}
}

func TestWorkersWidenOneSchemaTogether(t *testing.T) {
	decoders, err := New(numbered(optionalField("n", prim.Int64)), Options{Widen: acceptWider})
	if err != nil {
		t.Fatal(err)
	}
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			d := decoders.Decoder()
			for i := range 20 {
				var h harvest
				member := fmt.Sprintf(`"w%d_%d":%d`, worker, i, i)
				if err := d.Decode(context.Background(), linesChunk("{"+member+"}"), h.emit); err != nil || len(h.rows) != 1 || !strings.Contains(h.rows[0], member) {
					t.Errorf("%s gave %v, %v", member, h.rows, err)
				}
			}
		})
	}
	workers.Wait()
	if n := decoders.newest.Load().NumFields(); n != 81 {
		t.Errorf("%d columns", n)
	}
}

func TestWideningThatAddsNothingIsAnError(t *testing.T) {
	schema := numbered(optionalField("n", prim.Int64))
	d := decoderFor(t, schema, Options{Widen: func(context.Context, *iceberg.Schema) (*iceberg.Schema, error) { return schema, nil }})
	if err := d.Decode(context.Background(), linesChunk(`{"x":1}`), new(harvest).emit); err == nil {
		t.Error("the field was lost without a word")
	}
}

func TestFolderConstantsFillWhatTheRecordLacks(t *testing.T) {
	chunk := linesChunk(`{"n":1}`, `{"n":2,"day":"2026-01-02"}`)
	chunk.Constants = []stream.Constant{{Name: "Day", Value: "2026-03-04"}, {Name: "zip", Value: "01234"}}
	schema, err := Infer(context.Background(), []*stream.Chunk{chunk}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	reap(t, decoderFor(t, schema, Options{}), chunk).expect(t, []string{`{"n":1,"day":"2026-03-04","zip":"01234"}`, `{"n":2,"day":"2026-01-02","zip":"01234"}`})
}
