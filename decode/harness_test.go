package decode

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

var prim = iceberg.PrimitiveTypes

func optionalField(name string, t iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{Name: name, Type: t}
}

func requiredField(name string, t iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{Name: name, Type: t, Required: true}
}

func structType(fields ...iceberg.NestedField) iceberg.Type {
	return &iceberg.StructType{FieldList: fields}
}
func listType(element iceberg.Type) iceberg.Type { return &iceberg.ListType{Element: element} }
func mapType(k, v iceberg.Type) iceberg.Type     { return &iceberg.MapType{KeyType: k, ValueType: v} }

// numbered gives the fields ids.
func numbered(fields ...iceberg.NestedField) *iceberg.Schema {
	return shapeOf(iceberg.NewSchema(0, fields...), &Options{}, &dateFormat{}).schema()
}

// spellFields writes fields as --schema does.
func spellFields(fields []iceberg.NestedField) string {
	var parts []string
	for _, f := range fields {
		parts = append(parts, f.Name+" "+spellType(f.Type))
	}
	return strings.Join(parts, ", ")
}

func spellType(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		return "struct<" + spellFields(t.FieldList) + ">"
	case *iceberg.ListType:
		return "list<" + spellType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + spellType(t.KeyType) + ", " + spellType(t.ValueType) + ">"
	}
	return t.String()
}

// A harvest is what was emitted, with the rows as JSON.
type harvest struct {
	rows    []string
	rejects []stream.Reject
	schema  *iceberg.Schema
	batches int
}

func (h *harvest) emit(b *stream.Batch) error {
	h.schema, h.rejects = b.Schema, append(h.rejects, b.Rejects...)
	h.batches++
	if b.Rows == nil {
		return nil
	}
	for _, column := range b.Rows.Columns() {
		if err := array.ValidateFull(column); err != nil {
			return err
		}
	}
	json := render.NewJSON(b.Rows.Schema())
	for i := range b.Len() {
		h.rows = append(h.rows, string(json.Append(nil, b.Rows, i)))
	}
	return nil
}

// expect compares the rows, and looks for one phrase in the reason of each reject.
func (h *harvest) expect(t *testing.T, rows []string, reasons ...string) {
	t.Helper()
	if !slices.Equal(h.rows, rows) {
		t.Errorf("rows:\n%s\nwant:\n%s", strings.Join(h.rows, "\n"), strings.Join(rows, "\n"))
	}
	if !slices.EqualFunc(h.rejects, reasons, func(r stream.Reject, phrase string) bool { return strings.Contains(r.Reason, phrase) }) {
		t.Errorf("rejects %v, want %q", h.rejects, reasons)
	}
}

func acceptWider(_ context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	return wanted, nil
}

func linesChunk(lines ...string) *stream.Chunk {
	return &stream.Chunk{Split: "in.jsonl", Data: []byte(strings.Join(lines, "\n"))}
}

func decoderFor(t testing.TB, schema *iceberg.Schema, opts Options) *Decoder {
	t.Helper()
	decoders, err := New(schema, opts)
	if err != nil {
		t.Fatal(err)
	}
	return decoders.Decoder()
}

func reap(t testing.TB, d *Decoder, chunks ...*stream.Chunk) *harvest {
	t.Helper()
	h := &harvest{}
	for _, chunk := range chunks {
		if err := d.Decode(context.Background(), chunk, h.emit); err != nil {
			t.Fatal(err)
		}
	}
	return h
}
