package decode

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ingest-dev/ingest/stream"
)

// topicChunk takes values, and stream.Messages where the key matters.
func topicChunk(records ...any) *stream.Chunk {
	chunk := &stream.Chunk{Split: "t/0"}
	for i, r := range records {
		m, _ := r.(stream.Message)
		switch r := r.(type) {
		case string:
			m.Value = []byte(r)
		case []byte:
			m.Value = r
		}
		m.Offset = int64(i)
		chunk.Messages = append(chunk.Messages, m)
	}
	return chunk
}

func tombstone[T string | []byte](key T) stream.Message { return stream.Message{Key: []byte(key)} }

func framed(id int, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), body...)
}

// registryOf serves the schemas under the ids 1, 2 and so on, each as a subject named s1, s2, ….
func registryOf(t testing.TB, schemas ...sr.Schema) *Registry {
	t.Helper()
	server := srfake.New()
	t.Cleanup(server.Close)
	for i, s := range schemas {
		server.SeedSchema(fmt.Sprint("s", i+1), 1, i+1, s)
	}
	registry, err := NewRegistry(server.URL(), "")
	if err != nil {
		t.Fatal(err)
	}
	return registry
}

// changes is a harvest whose rows say if they delete, and which of their columns are unchanged.
type changes struct {
	harvest
	tombstones int
}

func (c *changes) emit(b *stream.Batch) error {
	first := len(c.rows)
	if err := c.harvest.emit(b); err != nil {
		return err
	}
	c.tombstones += b.Tombstones
	for i, deletes := range b.Deletes {
		if deletes {
			c.rows[first+i] = "delete " + c.rows[first+i]
		}
	}
	for _, cell := range b.Unchanged {
		c.rows[first+cell.Row] += " keep " + b.Schema.Field(cell.Column).Name
	}
	return nil
}

// consume decodes chunks into a schema or, if that is nil, into the one inferred from the first.
func consume(t testing.TB, schema *iceberg.Schema, opts Options, chunks ...*stream.Chunk) *changes {
	t.Helper()
	opts.Widen = acceptWider
	if schema == nil {
		var err error
		if schema, err = Infer(context.Background(), chunks[:1], opts); err != nil {
			t.Fatal(err)
		}
	}
	d, c := decoderFor(t, schema, opts), &changes{}
	for _, chunk := range chunks {
		if err := d.Decode(context.Background(), chunk, c.emit); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func (c *changes) expectColumns(t *testing.T, want string) {
	t.Helper()
	if got := spellFields(c.schema.Fields()); got != want {
		t.Errorf("columns:\n%s\nwant:\n%s", got, want)
	}
}

// wrapped is what Kafka Connect's JsonConverter writes for a struct.
func wrapped(fields, payload string) string {
	return `{"schema":{"type":"struct","fields":[` + fields + `],"optional":false},"payload":` + payload + `}`
}

func TestMessagesThatAreNoObjectsAreRejected(t *testing.T) {
	got := consume(t, nil, Options{}, topicChunk(" {\"a\":1}\n", "", "null", "[1]", `{"a":`, framed(7, []byte{2}), nil))
	got.expect(t, []string{`{"a":1}`}, "empty", "not a JSON object", "not a JSON object", "ends too soon", "--schema-registry")
	if got.tombstones != 1 {
		t.Errorf("%d tombstones, want 1", got.tombstones)
	}
}

func TestConnectWrapperGivesItsTypes(t *testing.T) {
	const data = "org.apache.kafka.connect.data."
	fields := `{"field":"id","type":"int16"},{"field":"code","type":"string"},{"field":"raw","type":"bytes"},
		{"field":"price","type":"bytes","name":"` + data + `Decimal","parameters":{"scale":"2"}},
		{"field":"day","type":"int32","name":"` + data + `Date"},{"field":"at","type":"int32","name":"` + data + `Time"},
		{"field":"seen","type":"array","items":{"type":"int64","name":"` + data + `Timestamp"}},
		{"field":"m","type":"map","keys":{"type":"int32"},"values":{"type":"float"}}`
	got := consume(t, nil, Options{}, topicChunk(
		wrapped(fields, `{"id":1,"code":"2026-01-01","raw":"AQI=","price":"+y4=","day":-1,"at":1500,"seen":[1001],"m":[[7,1.5]]}`),
		wrapped(fields, `{"id":2,"price":12.5}`),
		wrapped(fields, `{"price":"?"}`),
		wrapped(fields, `{"m":[[1]]}`),
		wrapped(fields, `null`),
	))
	got.expectColumns(t, "id int, code string, raw binary, price decimal(38, 2), day date, at time, seen list<timestamptz>, m map<int, float>")
	got.expect(t, []string{
		`{"id":1,"code":"2026-01-01","raw":"AQI=","price":-12.34,"day":"1969-12-31","at":"00:00:01.5","seen":["1970-01-01T00:00:01.001Z"],"m":{"7":1.5}}`,
		`{"id":2,"code":null,"raw":null,"price":12.50,"day":null,"at":null,"seen":null,"m":null}`,
	}, "not base64", "[key, value]")
	if got.tombstones != 1 {
		t.Errorf("%d tombstones, want 1", got.tombstones)
	}
}

func TestConnectWrapperChangesItsSchemaInMidStream(t *testing.T) {
	got := consume(t, nil, Options{},
		topicChunk(wrapped(`{"field":"n","type":"int32"}`, `{"n":1}`)),
		topicChunk(`{ "payload": {"n":3000000000,"d":1}, "schema": {"type":"struct","fields":[{"field":"n","type":"int64"},
			{"field":"d","type":"int32","name":"io.debezium.time.Date"}]} }`, `{"schema":{"type":"string","optional":true},"payload":"x"}`))
	got.expectColumns(t, "n long, d date, value string")
	got.expect(t, []string{`{"n":1}`, `{"n":3000000000,"d":"1970-01-02","value":null}`, `{"n":null,"d":null,"value":"x"}`})
}

func TestRecordsThatOnlyLookWrappedStayAsTheyAre(t *testing.T) {
	real := wrapped(`{"field":"a","type":"int32"}`, `{"a":1}`)
	for _, record := range []string{
		`{"schema":"v1","payload":{"a":1}}`,
		`{"schema":null,"payload":{"a":1}}`,
		`{"schema":{"type":"string"},"payload":{"a":1}}`,
		`{"schema":{"type":"record","fields":[]},"payload":{"a":1}}`,
		`{"payload":{"a":1}}`,
		strings.TrimSuffix(real, "}") + `,"more":{}}`,
	} {
		schema := numbered(optionalField("a", prim.Int32), optionalField("payload", prim.String))
		got := consume(t, schema, Options{Frozen: true}, topicChunk(real, record))
		got.expect(t, []string{`{"a":1,"payload":null}`, `{"a":null,"payload":"{\"a\":1}"}`})
	}
}

func TestJSONSchemaGivesItsTypes(t *testing.T) {
	registry := registryOf(t,
		sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"object","properties":{"zip":{"type":"string"},"next":{"$ref":"#"}}}`},
		sr.Schema{Type: sr.TypeJSON, References: []sr.SchemaReference{{Name: "address.json", Subject: "s1", Version: 1}}, Schema: `{
			"type":"object","$defs":{"when":{"type":"string","format":"date-time"}},"properties":{
			"score":{"type":["null","number"]},"at":{"$ref":"#/$defs/when"},"home":{"oneOf":[{"type":"null"},{"$ref":"address.json"}]},
			"tags":{"type":"object","additionalProperties":{"type":"integer"}},"loose":{"type":["integer","boolean"]},"unused":{"type":"boolean"},
			"day":{"type":"integer","title":"org.apache.kafka.connect.data.Date","connect.type":"int32"}}}`})
	got := consume(t, nil, Options{Registry: registry}, topicChunk(framed(2,
		[]byte(`{"score":1,"at":"2026-01-02T03:04:05+01:00","home":{"zip":"12345","next":{"zip":"x"}},"tags":{"a":1},"loose":5,"day":1,"extra":true}`))))
	got.expectColumns(t, "score double, at timestamptz, home struct<zip string, next struct<zip string>>, tags map<string, long>, "+
		"unused boolean, day date, loose long, extra boolean")
	got.expect(t, []string{`{"score":1.0,"at":"2026-01-02T02:04:05Z","home":{"zip":"12345","next":{"zip":"x"}},"tags":{"a":1},` +
		`"unused":null,"day":"1970-01-02","loose":5,"extra":true}`})
}

func TestTombstonesDeleteByTheMessageKey(t *testing.T) {
	const avroKey = `{"type":"record","name":"Key","fields":[{"name":"shard","type":"int"},{"name":"ID","type":"long"}]}`
	registry := registryOf(t, sr.Schema{Schema: avroKey}, sr.Schema{Schema: `"long"`}, sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"integer"}`})
	schema := numbered(requiredField("id", prim.Int64), requiredField("name", prim.String))
	got := consume(t, schema, Options{Key: []string{"id"}, Registry: registry}, topicChunk(
		tombstone(`7`), tombstone(`"7"`), tombstone(`{"id":7,"name":[],"other":1}`),
		tombstone(wrapped(`{"field":"id","type":"int32"}`, `{"id":7}`)),
		tombstone(`{"schema":{"type":"int32","optional":false},"payload":7}`),
		tombstone(framed(1, []byte{2, 14})), tombstone(framed(2, []byte{14})), tombstone(framed(3, []byte("7"))),
		tombstone("\x00\x00\x00\x07"), tombstone("\x00\x00\x00\x00\x00\x00\x00\x07"),
		nil, tombstone("seven"), tombstone(`{"other":7}`), tombstone(`{"id":null}`), tombstone(framed(9, nil)),
	))
	got.expect(t, slices.Repeat([]string{`delete {"id":7,"name":null}`}, 10),
		"has no key", "not a number", "no value for id", "is null", "schema 9")
	if got := string(got.rejects[1].Raw); got != "seven" {
		t.Errorf("a tombstone's reject holds %q, want its key", got)
	}
}

func TestTombstoneKeysOfTextAndOfSeveralColumns(t *testing.T) {
	schema := numbered(optionalField("a", prim.String), optionalField("b", prim.Int32))
	consume(t, schema, Options{Key: []string{"a"}}, topicChunk(
		tombstone("007"), tombstone(`"x y"`), tombstone("null"), tombstone(" {x"), tombstone(framed(1, []byte("\x02a"))),
	)).expect(t, []string{
		`delete {"a":"007","b":null}`, `delete {"a":"x y","b":null}`, `delete {"a":"null","b":null}`, `delete {"a":" {x","b":null}`,
	}, "--schema-registry")
	consume(t, schema, Options{Key: []string{"a", "b"}}, topicChunk(tombstone(`{"b":1,"a":"x"}`), tombstone("x"), tombstone(`{"a":"x"}`))).
		expect(t, []string{`delete {"a":"x","b":1}`}, "several columns", "no value for b")
}
