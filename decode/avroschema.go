package decode

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/twmb/avro"
)

var avroWires = map[string]wire{
	"null": wireNull, "boolean": wireBool, "int": wireInt, "long": wireLong, "float": wireFloat, "double": wireDouble,
	"string": wireString, "bytes": wireBytes, "fixed": wireFixed, "enum": wireEnum,
	"record": wireRecord, "error": wireRecord, "array": wireArray, "map": wireMap, "union": wireUnion,
}

// parseAvroSchema reads a schema, after those whose named types it uses.
func parseAvroSchema(text string, referred []namedSchema) (*writerType, error) {
	var cache avro.SchemaCache
	parse := func(text string) (*avro.Schema, error) {
		var tree any
		if err := json.Unmarshal([]byte(text), &tree); err != nil {
			return nil, err
		}
		loosen(tree)
		loose, err := json.Marshal(tree)
		if err != nil {
			return nil, err
		}
		return cache.Parse(string(loose), avro.WithLaxNames(nil))
	}
	parsed := map[string]bool{}
	for _, r := range referred {
		if parsed[r.text] {
			continue
		}
		parsed[r.text] = true
		if _, err := parse(r.text); err != nil {
			return nil, fmt.Errorf("parse the Avro schema of %s: %w", excerpt(r.name), err)
		}
	}
	schema, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("parse the Avro schema: %w", err)
	}
	names := avroNames{types: map[string]*writerType{}}
	t := names.convert(schema.Root(), "")
	if names.missing != "" {
		return nil, fmt.Errorf("the Avro schema uses the type %s before it defines it", excerpt(names.missing))
	}
	var walk typeWalk
	walk.columnType(t)
	return t, walk.bad
}

// uncheckedLogical holds a logical type where the parser does not look.
const uncheckedLogical = "ingest.logicalType"

// loosen hides from the parser what has no bearing on the bytes. Apache's own writers let invalid
// defaults by, and the specification has an invalid logical type ignored.
func loosen(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			loosen(item)
		}
	case map[string]any:
		node[uncheckedLogical] = node["logicalType"]
		for _, key := range []string{"logicalType", "default", "aliases", "order"} {
			delete(node, key)
		}
		for _, key := range []string{"type", "fields", "items", "values"} {
			loosen(node[key])
		}
	}
}

// avroNames holds the named types of one schema.
type avroNames struct {
	types   map[string]*writerType
	missing string
}

func (a *avroNames) convert(node *avro.SchemaNode, namespace string) *writerType {
	w, builtIn := avroWires[node.Type]
	if !builtIn {
		for _, name := range []string{fullName(namespace, node.Type), node.Type} {
			if t := a.types[name]; t != nil {
				return t
			}
		}
		a.missing = node.Type
		return nullType
	}
	t := &writerType{wire: w, name: node.Type, size: node.Size}
	var full string
	if w == wireRecord || w == wireEnum || w == wireFixed {
		full = fullName(node.Namespace, node.Name)
		dot := strings.LastIndexByte(full, '.')
		namespace, t.name, a.types[full] = full[:max(dot, 0)], full[dot+1:], t
	}
	switch w {
	case wireRecord:
		for i := range node.Fields {
			t.add(node.Fields[i].Name, a.convert(&node.Fields[i].Type, namespace))
		}
	case wireEnum:
		for _, symbol := range node.Symbols {
			t.symbols = append(t.symbols, []byte(symbol))
		}
	case wireUnion:
		a.addBranches(t, node, namespace)
	case wireArray:
		t.elem = a.convert(node.Items, namespace)
	case wireMap:
		t.elem = a.convert(node.Values, namespace)
	}
	precision, _ := node.Props["precision"].(int64)
	scale, _ := node.Props["scale"].(int64)
	logical, _ := node.Props[uncheckedLogical].(string)
	if logical != "decimal" || precision > 0 && precision <= math.MaxInt32 && scale >= 0 && scale <= precision {
		t.precision, t.scale = int(precision), int(scale)
		t.mean(logical)
	}
	if w == wireRecord {
		t.mean(full)
	}
	connectName, _ := node.Props["connect.name"].(string)
	parameters, _ := node.Props["connect.parameters"].(map[string]any)
	t.meanConnect(connectName, parameters)
	return t
}

// addBranches names each branch for its type. Named types of different namespaces may share a name,
// so later ones get their position too.
func (a *avroNames) addBranches(union *writerType, node *avro.SchemaNode, namespace string) {
	for i := range node.Branches {
		t := a.convert(&node.Branches[i], namespace)
		name := t.name
		if union.field(name) != anyType {
			name = fmt.Sprint(name, "_", i)
		}
		union.add(name, t)
	}
}

func fullName(namespace, name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return joinPath(namespace, name)
}
