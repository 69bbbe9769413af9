package decode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

var debezium = Options{CDC: "debezium", Key: []string{"id"}}

func changeEvent(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","lsn":1},"op":%q,"ts_ms":1}`, before, after, op)
}

// withSchema wraps an event whose rows have these fields.
func withSchema(fields, event string) string {
	row := `{"type":"struct","optional":true,"fields":[` + fields + `],"field":`
	return wrapped(row+`"before"},`+row+`"after"},{"field":"op","type":"string"}`, event)
}

func avroEnvelope(fields ...string) string {
	return avroRecord("db.t.Envelope", "before", `["null",`+avroRecord("Value", fields...)+`]`, "after", `["null","Value"]`, "op", `"string"`)
}

func TestDebeziumOperations(t *testing.T) {
	events := []string{
		changeEvent("r", "null", `{"id":1,"name":"a"}`),
		changeEvent("c", "null", `{"id":2,"name":"b"}`),
		changeEvent("u", `{"id":1,"name":"a"}`, `{"id":1,"name":"c"}`),
		changeEvent("u", `{"id":2,"name":"b"}`, `{"id":3,"name":"b"}`),
		changeEvent("u", `{"id":3,"name":"b"}`, `{"id":4}`),
		changeEvent("d", `{"id":1,"name":null,"new":[1]}`, "null"),
		changeEvent("t", "null", "null"),
		changeEvent("x", "null", "null"),
		changeEvent("c", "null", `{"name":"b"}`),
		changeEvent("c", "null", `"{\"_id\":1}"`),
		changeEvent("d", "null", "null"),
		`{"id":5,"name":"flat"}`,
		`{"ts_ms":1}`, `{"op":"m","message":{}}`, `{"source":{},"ddl":"ALTER TABLE t","tableChanges":[]}`,
		`{"status":"BEGIN","id":"1","event_count":null,"data_collections":null,"ts_ms":1}`,
	}
	var plain, wrappers, nullSchemas []any
	for _, e := range events {
		plain, nullSchemas = append(plain, e), append(nullSchemas, `{"schema":null,"payload":`+e+`}`)
		wrappers = append(wrappers, withSchema(`{"field":"id","type":"int32"},{"field":"name","type":"string"}`, e))
	}
	array := &stream.Chunk{Data: []byte("[" + strings.Join(events, ",\n") + "]"), Layout: jsonValues{}}
	for _, chunk := range []*stream.Chunk{topicChunk(plain...), topicChunk(wrappers...), topicChunk(nullSchemas...), linesChunk(events...), array} {
		got := consume(t, numbered(optionalField("id", prim.Int64), requiredField("name", prim.String)), debezium, chunk)
		got.expect(t, []string{
			`{"id":1,"name":"a"}`, `{"id":2,"name":"b"}`, `{"id":1,"name":"c"}`,
			`{"id":3,"name":"b"}`, `delete {"id":2,"name":null}`, `delete {"id":1,"name":null}`,
		}, "required", "truncated", "unknown op", "no value for id", "no record in after", "which row", "not a Debezium")
	}
}

func TestDebeziumDeleteFallsBackOnTheMessageKey(t *testing.T) {
	keyed := func(event string) stream.Message {
		return stream.Message{Key: []byte(`{"id":7}`), Value: []byte(event)}
	}
	got := consume(t, nil, debezium, topicChunk(changeEvent("c", "null", `{"id":7}`),
		keyed(changeEvent("d", "null", "null")), keyed(changeEvent("d", `{"id":null}`, "null")), tombstone(`{"id":7}`), nil))
	got.expect(t, []string{`{"id":7}`, `delete {"id":7}`, `delete {"id":7}`, `delete {"id":7}`})
}

func TestDebeziumKeyChangesSurviveBatchesAndWidening(t *testing.T) {
	var events []string
	for id := range 3000 {
		events = append(events, changeEvent("u", fmt.Sprintf(`{"id":%d}`, -id-1), fmt.Sprintf(`{"id":%d}`, id)))
	}
	events = append(events, changeEvent("c", "null", `{"id":9999,"new":1}`))
	fields := numbered(optionalField("id", prim.Int64)).Fields()
	for i := range 400 {
		fields = append(fields, optionalField(fmt.Sprint("c", i), prim.Bool))
	}
	got := consume(t, numbered(fields...), debezium, linesChunk(events...))
	if len(got.rows) != 6001 || got.batches < 3 {
		t.Fatalf("%d rows in %d batches, want 6001 in several", len(got.rows), got.batches)
	}
	for id := range 3000 {
		if !strings.HasPrefix(got.rows[2*id], fmt.Sprintf(`{"id":%d,`, id)) || !strings.HasPrefix(got.rows[2*id+1], fmt.Sprintf(`delete {"id":%d,`, -id-1)) {
			t.Fatalf("event %d gave %.30s and %.30s", id, got.rows[2*id], got.rows[2*id+1])
		}
	}
}

func TestDebeziumEncodingsInJSONAndAvro(t *testing.T) {
	scaled := `{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}`
	for _, c := range []struct {
		name, base, more, json string
		avro                   []byte
		column, want           string
	}{
		{"io.debezium.time.Date", "int32", "", "17702", avroBytes(17702), "date", `"2018-06-20"`},
		{"io.debezium.time.Time", "int32", "", "1001", avroBytes(1001), "time", `"00:00:01.001"`},
		{"io.debezium.time.MicroTime", "int64", "", "1001", avroBytes(1001), "time", `"00:00:00.001001"`},
		{"io.debezium.time.NanoTime", "int64", "", "1000", avroBytes(1000), "time", `"00:00:00.000001"`},
		{"io.debezium.time.Timestamp", "int64", "", "1529507596945", avroBytes(1529507596945), "timestamp", `"2018-06-20T15:13:16.945"`},
		{"io.debezium.time.MicroTimestamp", "int64", "", "1529507596945104", avroBytes(1529507596945104), "timestamp", `"2018-06-20T15:13:16.945104"`},
		{"io.debezium.time.NanoTimestamp", "int64", "", "100", avroBytes(100), "string", `"1970-01-01T00:00:00.0000001"`},
		{"io.debezium.time.ZonedTimestamp", "string", "", `"2018-06-20T15:13:16+02:00"`, avroBytes("2018-06-20T15:13:16+02:00"), "timestamptz", `"2018-06-20T13:13:16Z"`},
		{"io.debezium.time.IsoDate", "string", "", `"2018-06-20Z"`, avroBytes("2018-06-20Z"), "date", `"2018-06-20"`},
		{"io.debezium.time.IsoTime", "string", "", `"15:13:16.5Z"`, avroBytes("15:13:16.5Z"), "time", `"15:13:16.5"`},
		{"io.debezium.time.IsoTimestamp", "string", "", `"2018-06-20T15:13:16Z"`, avroBytes("2018-06-20T15:13:16Z"), "timestamp", `"2018-06-20T15:13:16"`},
		{"org.apache.kafka.connect.data.Decimal", "bytes", `{"scale":"2","connect.decimal.precision":"10"}`, `"BNI="`, avroBytes("\x04\xd2"), "decimal(10, 2)", `12.34`},
		{"org.apache.kafka.connect.data.Decimal", "bytes", `{"scale":"-2","connect.decimal.precision":"4"}`, `"BNI="`, avroBytes("\x04\xd2"), "decimal(6, 0)", `123400`},
		{"io.debezium.data.VariableScaleDecimal", "struct", "", `{"scale":3,"value":"+y4="}`, avroBytes(3, "\xfb\x2e"), "string", `"-1.234"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			parameters := cmp.Or(c.more, "{}")
			field := fmt.Sprintf(`{"field":"v","type":%q,"name":%q,"parameters":%s,"fields":[%s]}`, c.base, c.name, parameters, scaled)
			typ := fmt.Sprintf(`{"type":%q,"connect.name":%q,"connect.parameters":%s}`,
				strings.NewReplacer("int32", "int", "int64", "long").Replace(c.base), c.name, parameters)
			if c.base == "struct" {
				typ = avroRecord(c.name, "scale", `"int"`, "value", `"bytes"`)
			}
			opts := knowing(t, avroEnvelope("v", `["null",`+typ+`]`))
			opts.CDC, opts.Key = "debezium", []string{"v"}
			row, want := `{"v":`+c.json+`}`, `{"v":`+c.want+`}`
			for _, chunk := range []*stream.Chunk{
				topicChunk(withSchema(field, changeEvent("c", "null", row)), withSchema(field, changeEvent("d", row, "null"))),
				topicChunk(framed(1, avroBytes(0, 1, 1, c.avro, "c")), framed(1, avroBytes(1, 1, c.avro, 0, "d"))),
			} {
				got := consume(t, nil, opts, chunk)
				got.expectColumns(t, "v "+c.column)
				got.expect(t, []string{want, "delete " + want})
			}
		})
	}
}

func TestDebeziumWithoutSchemasGuessesNoScale(t *testing.T) {
	schema := numbered(optionalField("id", prim.Date), optionalField("price", iceberg.DecimalTypeOf(9, 2)))
	var events []string
	for _, price := range []string{`"12.34"`, `12.34`, `{"scale":2,"value":"BNI="}`, `"BNI="`} {
		events = append(events, changeEvent("c", "null", `{"id":1,"price":`+price+`}`))
	}
	consume(t, schema, debezium, linesChunk(append(events, changeEvent("d", `{"id":1}`, "null"))...)).expect(t,
		append(slices.Repeat([]string{`{"id":"1970-01-02","price":12.34}`}, 3), `delete {"id":"1970-01-02","price":null}`), "not a number")
}

func TestDebeziumPlaceholderIsNeverStoredFromJSON(t *testing.T) {
	const text = `"__debezium_unavailable_value"`
	for _, form := range []string{
		text, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, `[ ` + text + ` ]`, `{` + text + `:` + text + `}`,
		`"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		`[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`,
	} {
		row := `{"id":1,"big":` + form + `}`
		update := changeEvent("u", "null", row)
		consume(t, numbered(optionalField("id", prim.Int64), requiredField("big", listType(prim.Date))), debezium,
			linesChunk(update, changeEvent("c", "null", row), changeEvent("u", `{"id":2}`, row))).
			expect(t, []string{`{"id":1,"big":null} keep big`}, "REPLICA IDENTITY", "REPLICA IDENTITY")
		consume(t, numbered(optionalField("id", prim.Int64)), debezium, linesChunk(update)).expect(t, []string{`{"id":1,"big":null} keep big`})
	}
	row := `{"id":1,"big":"about __debezium_unavailable_value"}`
	consume(t, nil, debezium, linesChunk(changeEvent("u", "null", row))).expect(t, []string{row})
}

func TestDebeziumPlaceholderIsNeverStoredFromAvro(t *testing.T) {
	integers := avroBytes(len(placeholder))
	for _, b := range placeholder {
		integers = append(integers, avroBytes(1, int(b))...)
	}
	for typ, data := range map[string][]byte{
		`"string"`: avroBytes(placeholder), `["null","bytes"]`: avroBytes(1, placeholder),
		`{"type":"array","items":"string"}`:        avroBytes(1, placeholder, 0),
		`{"type":"array","items":["null","long"]}`: avroBytes(integers, 0),
		`{"type":"map","values":"string"}`:         avroBytes(1, placeholder, placeholder, 0),
	} {
		opts := debezium
		schema := avroEnvelope("big", typ, "id", `"int"`)
		opts.Registry = knowing(t, schema).Registry
		update, want := avroBytes(0, 1, data, 5, "u"), []string{`{"big":null,"id":5} keep big`}
		consume(t, nil, opts, topicChunk(framed(1, update))).expect(t, want)
		consumeContainer(t, containerOf(schema, "null", 1, update), opts).expect(t, want)
	}
}
