package decode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// A connectSchema is the schema in the wrapper of Kafka Connect's JsonConverter.
type connectSchema struct {
	Type       string
	Optional   *bool
	Name       string
	Field      *string
	Parameters map[string]any
	Fields     []*connectSchema
	Items      *connectSchema
	Keys       *connectSchema
	Values     *connectSchema
}

var connectWires = map[string]wire{
	"boolean": wireBool, "int8": wireInt, "int16": wireInt, "int32": wireInt, "int64": wireLong,
	"float": wireFloat, "float32": wireFloat, "double": wireDouble, "float64": wireDouble,
	"string": wireString, "bytes": wireBytes, "struct": wireRecord, "array": wireArray, "map": wireMap,
}

// parseConnectSchema gives nil for JSON that is not such a schema.
func parseConnectSchema(text []byte) *writerType {
	var s connectSchema
	// {"type": "string"} alone is as likely to be a record's own data.
	if json.Unmarshal(text, &s) != nil || s.Fields == nil && s.Optional == nil {
		return nil
	}
	return s.convert()
}

func (s *connectSchema) convert() *writerType {
	if s == nil || connectWires[s.Type] == wireAny {
		return nil
	}
	t := &writerType{wire: connectWires[s.Type]}
	switch t.wire {
	case wireRecord:
		for _, f := range s.Fields {
			typ := f.convert()
			if typ == nil || f.Field == nil {
				return nil
			}
			t.add(*f.Field, typ)
		}
	case wireArray:
		if t.elem = s.Items.convert(); t.elem == nil {
			return nil
		}
	case wireMap:
		if t.key, t.elem = s.Keys.convert(), s.Values.convert(); t.key == nil || t.elem == nil {
			return nil
		}
	}
	t.meanConnect(s.Name, s.Parameters)
	return t
}

// A jsonSchema is the part of a JSON Schema that tells a value's type. Nothing is validated by it,
// and where it allows several types, the values decide.
type jsonSchema struct {
	Ref                  string `json:"$ref"`
	Type                 any
	Format, Title        string
	Properties           json.RawMessage
	AdditionalProperties json.RawMessage
	Items                json.RawMessage
	OneOf, AnyOf         []json.RawMessage

	ConnectType       string         `json:"connect.type"`
	ConnectIndex      int            `json:"connect.index"`
	ConnectParameters map[string]any `json:"connect.parameters"`
}

var jsonSchemaWires = map[string]wire{
	"null": wireNull, "boolean": wireBool, "integer": wireLong, "number": wireDouble,
	"string": wireString, "object": wireRecord, "array": wireArray,
}

// jsonSchemas converts a schema and those that it refers to. A $ref is never fetched: it must lead
// to one of the registry's references.
type jsonSchemas struct {
	documents map[string]string
	byRef     map[string]*writerType
	depth     int
}

func parseJSONSchema(text string, referred []namedSchema) (*writerType, error) {
	if !json.Valid([]byte(text)) {
		return nil, errors.New("its JSON Schema is not valid JSON")
	}
	all := jsonSchemas{documents: map[string]string{"": text}, byRef: map[string]*writerType{}}
	for _, r := range referred {
		all.documents[r.name] = r.text
	}
	return all.follow("", "#"), nil
}

// follow gives the type that a reference in the named document leads to.
func (all *jsonSchemas) follow(document, ref string) *writerType {
	name, pointer, _ := strings.Cut(ref, "#")
	document = cmp.Or(name, document)
	ref = document + "#" + pointer
	if t := all.byRef[ref]; t != nil {
		return t
	}
	// A type that holds itself is left to its values from there on.
	all.byRef[ref] = anyType
	text := json.RawMessage(all.documents[document])
	pointer, _ = url.PathUnescape(pointer)
	for _, step := range strings.Split(pointer, "/")[1:] {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(text, &members) // what is not found has any type
		text = members[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
	}
	if pointer == "" || pointer[0] == '/' {
		all.byRef[ref], _ = all.convert(document, text)
	}
	return all.byRef[ref]
}

// convert also gives the field's place in its Kafka Connect struct, if it has one.
func (all *jsonSchemas) convert(document string, text []byte) (*writerType, int) {
	var s jsonSchema
	if all.depth > 2*stream.MaxNesting || json.Unmarshal(text, &s) != nil {
		return anyType, 0
	}
	all.depth++
	defer func() { all.depth-- }()
	if s.Ref != "" {
		return all.follow(document, s.Ref), s.ConnectIndex
	}
	if branches := slices.Concat(s.OneOf, s.AnyOf); len(branches) > 0 && s.Properties == nil {
		union := &writerType{wire: wireUnion}
		for _, branch := range branches {
			t, _ := all.convert(document, branch)
			union.fields = append(union.fields, writerField{typ: t})
		}
		if t := union.sole(); t != union && !slices.ContainsFunc(union.fields, func(f writerField) bool { return f.typ.wire == wireAny }) {
			return t, s.ConnectIndex
		}
		return anyType, s.ConnectIndex
	}
	t := &writerType{wire: s.wire()}
	switch t.wire {
	case wireRecord:
		all.addProperties(t, document, s.Properties)
	case wireArray:
		t.elem, _ = all.convert(document, s.Items)
	case wireMap:
		t.elem, _ = all.convert(document, s.AdditionalProperties)
	}
	t.mean("format:" + s.Format)
	t.meanConnect(s.Title, s.ConnectParameters)
	return t, s.ConnectIndex
}

func (s *jsonSchema) wire() wire {
	name := s.Type
	if names, ok := name.([]any); ok {
		if names = slices.DeleteFunc(names, func(n any) bool { return n == "null" }); len(names) == 1 {
			name = names[0]
		}
	}
	switch w := jsonSchemaWires[fmt.Sprint(name)]; {
	case s.Type == nil && s.Properties != nil:
		return wireRecord
	case w == wireRecord && s.Properties == nil && at(s.AdditionalProperties, 0) == '{':
		return wireMap
	case w != wireArray && s.ConnectType != "map" && connectWires[s.ConnectType] != wireAny:
		return connectWires[s.ConnectType]
	default:
		return w
	}
}

func (all *jsonSchemas) addProperties(t *writerType, document string, properties []byte) {
	type property struct {
		writerField
		index int
	}
	var found []property
	_ = eachItem(properties, func(name, text []byte) error { // without properties, the values decide
		typ, index := all.convert(document, text)
		found = append(found, property{writerField{string(name), typ}, index})
		return nil
	})
	slices.SortStableFunc(found, func(a, b property) int { return cmp.Compare(a.index, b.index) })
	for _, p := range found {
		t.add(p.name, p.typ)
	}
}
