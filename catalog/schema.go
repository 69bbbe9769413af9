package catalog

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

var primitives = func() map[string]iceberg.Type {
	types, byName := iceberg.PrimitiveTypes, map[string]iceberg.Type{}
	for kind, names := range map[iceberg.Type]string{
		types.Bool:          "boolean bool",
		types.Int32:         "int integer int32 int4 smallint short int16 int2 tinyint byte",
		types.Int64:         "long bigint int64 int8",
		types.Float32:       "float real float32 float4",
		types.Float64:       "double float64 float8",
		types.Date:          "date",
		types.Time:          "time",
		types.Timestamp:     "timestamp datetime timestamp_ntz",
		types.TimestampTz:   "timestamptz timestamp_tz timestamp_ltz",
		types.TimestampNs:   "timestamp_ns",
		types.TimestampTzNs: "timestamptz_ns",
		types.String:        "string text varchar char character str",
		types.UUID:          "uuid",
		types.Binary:        "binary bytes blob bytea varbinary",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = kind
		}
	}
	return byName
}()

// ParseSchema reads columns as in 'id long not null, tags list<string>', or Iceberg's schema JSON.
func ParseSchema(text string) (*iceberg.Schema, error) {
	p := schemaParser{flag: "--schema", text: text}
	if strings.HasPrefix(p.rest(), "{") {
		return parseSchemaJSON(p.rest())
	}
	closing := ""
	if p.mark("(") {
		closing = ")"
	}
	fields := p.fields(closing)
	if p.rest() != "" {
		p.expected("nothing more")
	}
	if p.err != nil {
		return nil, p.err
	}
	return iceberg.NewSchema(0, fields...), nil
}

func parseSchemaJSON(text string) (*iceberg.Schema, error) {
	var schema iceberg.Schema
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, stream.Usagef("--schema is not Iceberg's schema JSON: %w", err)
	}
	if schema.NumFields() == 0 {
		return nil, stream.Usagef(`--schema has no columns: Iceberg's schema JSON lists them under "fields"`)
	}
	// The same limits and rules for names hold in both spellings.
	if _, err := ParseSchema(FormatSchema(&schema)); err != nil {
		return nil, err
	}
	return &schema, nil
}

type schemaParser struct {
	scanner
	lastID, columns, depth int
}

func (p *schemaParser) nextID() int {
	p.lastID++
	return p.lastID
}

func (p *schemaParser) fields(closing string) (fields []iceberg.NestedField) {
	seen := map[string]bool{}
	p.list(closing, func() {
		p.rest()
		start := p.at
		field := iceberg.NestedField{ID: p.nextID(), Name: p.name("a column's name")}
		if seen[strings.ToLower(field.Name)] {
			p.failAt(start, "column %q is named twice; names match without regard to case", field.Name)
		}
		seen[strings.ToLower(field.Name)] = true
		if p.columns++; p.columns > stream.MaxColumns {
			p.failAt(start, "more than the limit of %d columns", stream.MaxColumns)
		}
		p.mark(":")
		field.Type, field.Required = p.member()
		if p.phrase("comment") {
			field.Doc = p.name("a comment in quotes")
		}
		fields = append(fields, field)
	})
	return fields
}

// member reads a type, and whether a value is required.
func (p *schemaParser) member() (kind iceberg.Type, required bool) {
	defer func(depth int) { p.depth = depth }(p.depth)
	kind = p.kind()
	for p.mark("[]") && p.descend() {
		kind = &iceberg.ListType{ElementID: p.nextID(), Element: kind}
	}
	if p.phrase("not null") || p.phrase("required") {
		return kind, true
	}
	_ = p.phrase("null") || p.phrase("optional")
	return kind, false
}

func (p *schemaParser) descend() bool {
	if p.depth++; p.depth > stream.MaxNesting {
		p.failAt(p.at, "types are nested deeper than the limit of %d", stream.MaxNesting)
	}
	return p.err == nil
}

func (p *schemaParser) kind() iceberg.Type {
	p.rest()
	start := p.at
	switch name := strings.ToLower(p.word()); name {
	case "list", "array":
		closing := p.open("list<string>")
		list := &iceberg.ListType{ElementID: p.nextID()}
		list.Element, list.ElementRequired = p.member()
		p.need(closing)
		return list
	case "map":
		closing := p.open("map<string, long>")
		pairs := &iceberg.MapType{KeyID: p.nextID(), ValueID: p.nextID()}
		pairs.KeyType, _ = p.member()
		p.need(",")
		pairs.ValueType, pairs.ValueRequired = p.member()
		p.need(closing)
		return pairs
	case "struct", "row":
		return &iceberg.StructType{FieldList: p.fields(p.open("struct<name: string>"))}
	case "decimal", "numeric":
		closing := p.open("decimal(18, 2)")
		precision, scale := p.number("a precision", 1, 38), 0
		if p.mark(",") {
			scale = p.number("a scale", 0, precision)
		}
		p.need(closing)
		return iceberg.DecimalTypeOf(precision, scale)
	case "fixed":
		closing := p.open("fixed(16)")
		defer p.need(closing)
		return iceberg.FixedTypeOf(p.number("a length", 1, stream.MaxRecordSize))
	default:
		if kind, ok := primitives[name]; ok {
			return p.qualified(kind)
		}
		problem := "expected a type"
		if name != "" {
			problem = fmt.Sprintf("unknown type %q", name)
		}
		p.failAt(start, "%s; use boolean, int, long, float, double, decimal(P, S), date, time, timestamp, timestamptz, "+
			"string, uuid, fixed(N), binary, list<T>, map<K, V> or struct<name: T>, and put a name with spaces in double quotes", problem)
		return nil
	}
}

// open takes the bracket before a type's arguments.
func (p *schemaParser) open(example string) (closing string) {
	if closing = p.opening(); closing == "" {
		p.expected("brackets, as in " + example)
	}
	p.descend()
	return closing
}

// qualified takes what SQL writes after a type's name: varchar(20), timestamp(3) with time zone.
func (p *schemaParser) qualified(kind iceberg.Type) iceberg.Type {
	types := iceberg.PrimitiveTypes
	_ = kind == types.Float64 && p.phrase("precision") || kind == types.String && p.phrase("varying")
	digits := 0
	if p.mark("(") {
		digits = p.number("a size", 0, math.MaxInt32)
		p.need(")")
	}
	if kind == types.Timestamp && !p.phrase("without time zone") && (p.phrase("with time zone") || p.phrase("with local time zone")) {
		kind = types.TimestampTz
	}
	switch {
	case digits > 6 && kind == types.Timestamp:
		return types.TimestampNs
	case digits > 6 && kind == types.TimestampTz:
		return types.TimestampTzNs
	case digits > 24 && kind == types.Float32:
		return types.Float64
	}
	return kind
}

// FormatSchema writes the columns' names and types on one line, as ParseSchema reads them.
func FormatSchema(schema *iceberg.Schema) string { return formatFields(schema.Fields(), " ") }

func formatFields(fields []iceberg.NestedField, between string) string {
	parts := make([]string, len(fields))
	for i, field := range fields {
		parts[i] = quoteName(field.Name) + between + formatType(field.Type, field.Required)
	}
	return strings.Join(parts, ", ")
}

func quoteName(name string) string {
	if name != "" && bareWord.FindString(name) == name {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func formatType(kind iceberg.Type, required bool) (text string) {
	switch kind := kind.(type) {
	case *iceberg.StructType:
		text = "struct<" + formatFields(kind.FieldList, ": ") + ">"
	case *iceberg.ListType:
		text = "list<" + formatType(kind.Element, kind.ElementRequired) + ">"
	case *iceberg.MapType:
		text = "map<" + formatType(kind.KeyType, false) + ", " + formatType(kind.ValueType, kind.ValueRequired) + ">"
	case iceberg.FixedType:
		text = fmt.Sprintf("fixed(%d)", kind.Len())
	default:
		text = fmt.Sprint(kind)
	}
	if required {
		text += " not null"
	}
	return text
}

// FormatColumns is FormatSchema with a line for each column.
func FormatColumns(schema *iceberg.Schema) string {
	var lines []string
	for _, field := range schema.Fields() {
		lines = append(lines, FormatSchema(iceberg.NewSchema(0, field)))
	}
	return strings.Join(lines, "\n")
}
