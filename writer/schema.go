package writer

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// maxLevel keeps a level in one byte, below endOfRow.
const maxLevel = 254

// A layout is an Iceberg schema as Parquet sees it.
type layout struct {
	columns  []*node
	nodes    int
	leaves   []*leaf
	elements []format.SchemaElement
}

// A node is a struct, list, map or primitive field.
type node struct {
	number   int
	name     string // the full name, with dots
	kind     arrow.Type
	optional bool
	def, rep byte // the levels of a value that is present
	children []*node
	leaf     *leaf
}

// A leaf is a primitive field, and so a Parquet column.
type leaf struct {
	number         int
	id             int
	name           string
	path           []string
	typ            iceberg.Type
	physical       format.Type
	width          int // bytes per value in a vector; 0 where it varies
	maxDef, maxRep byte
}

func newLayout(schema *iceberg.Schema) (*layout, error) {
	l := &layout{elements: []format.SchemaElement{{Name: "table", NumChildren: thrift.New(int32(schema.NumFields()))}}}
	var err error
	l.columns, err = l.addFields(schema.Fields(), &node{}, nil)
	return l, err
}

func (l *layout) addFields(fields []iceberg.NestedField, parent *node, path []string) ([]*node, error) {
	if len(fields) == 0 {
		return nil, fmt.Errorf("struct %q has no fields, which Parquet cannot store: give it one", parent.name)
	}
	nodes := make([]*node, len(fields))
	for i, field := range fields {
		var err error
		if nodes[i], err = l.addField(field, parent, path); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func (l *layout) addField(field iceberg.NestedField, parent *node, path []string) (n *node, err error) {
	n = &node{number: l.nodes, name: field.Name, optional: !field.Required, def: parent.def, rep: parent.rep}
	l.nodes++
	if len(path) > 0 {
		n.name = parent.name + "." + field.Name
	}
	if n.def >= maxLevel-1 {
		return nil, fmt.Errorf("column %s is nested past %d levels: flatten it", n.name, maxLevel)
	}
	element := format.SchemaElement{Name: portableName(field.Name), FieldID: int32(field.ID), RepetitionType: thrift.New(format.Required)}
	if n.optional {
		n.def++
		element.RepetitionType.V = format.Optional
	}
	path = append(slices.Clip(path), element.Name)

	repeat := func(name string, fields ...iceberg.NestedField) ([]*node, error) {
		element.NumChildren = thrift.New[int32](1)
		l.elements = append(l.elements, element, format.SchemaElement{
			Name: name, RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(int32(len(fields))),
		})
		return l.addFields(fields, &node{name: n.name, def: n.def + 1, rep: n.rep + 1}, append(path, name))
	}
	switch t := field.Type.(type) {
	case *iceberg.StructType:
		n.kind, element.NumChildren = arrow.STRUCT, thrift.New(int32(len(t.FieldList)))
		l.elements = append(l.elements, element)
		n.children, err = l.addFields(t.FieldList, n, path)
	case *iceberg.ListType:
		n.kind = arrow.LIST
		annotate(&element, &format.ListType{}, deprecated.List)
		n.children, err = repeat("list", t.ElementField())
	case *iceberg.MapType:
		n.kind = arrow.MAP
		annotate(&element, &format.MapType{}, deprecated.Map)
		n.children, err = repeat("key_value", t.KeyField(), t.ValueField())
	default:
		n.leaf = &leaf{number: len(l.leaves), id: field.ID, name: n.name, path: path, typ: t, maxDef: n.def, maxRep: n.rep}
		err = n.describe(&element)
		l.elements, l.leaves = append(l.elements, element), append(l.leaves, n.leaf)
	}
	return n, err
}

// describe maps a primitive type as the Iceberg spec's Parquet appendix does.
func (n *node) describe(e *format.SchemaElement) error {
	store := func(kind arrow.Type, physical format.Type, width int) {
		n.kind, n.leaf.physical, n.leaf.width, e.Type = kind, physical, width, thrift.New(physical)
		if physical == format.FixedLenByteArray {
			e.TypeLength = thrift.New(int32(width))
		}
	}
	micros, nanos := format.TimeUnit{Value: &format.MicroSeconds{}}, format.TimeUnit{Value: &format.NanoSeconds{}}
	switch t := n.leaf.typ.(type) {
	case iceberg.BooleanType:
		store(arrow.BOOL, format.Boolean, 1)
	case iceberg.Int32Type:
		store(arrow.INT32, format.Int32, 4)
	case iceberg.Int64Type:
		store(arrow.INT64, format.Int64, 8)
	case iceberg.Float32Type:
		store(arrow.FLOAT32, format.Float, 4)
	case iceberg.Float64Type:
		store(arrow.FLOAT64, format.Double, 8)
	case iceberg.DateType:
		store(arrow.DATE32, format.Int32, 4)
		annotate(e, &format.DateType{}, deprecated.Date)
	case iceberg.TimeType:
		store(arrow.TIME64, format.Int64, 8)
		annotate(e, &format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		store(arrow.TIMESTAMP, format.Int64, 8)
		annotate(e, &format.TimestampType{Unit: micros, IsAdjustedToUTC: t == iceberg.TimestampTzType{}}, deprecated.TimestampMicros)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		store(arrow.TIMESTAMP, format.Int64, 8)
		e.LogicalType.Value = &format.TimestampType{Unit: nanos, IsAdjustedToUTC: t == iceberg.TimestampTzNsType{}}
	case iceberg.StringType:
		store(arrow.STRING, format.ByteArray, 0)
		annotate(e, &format.StringType{}, deprecated.UTF8)
	case iceberg.BinaryType:
		store(arrow.BINARY, format.ByteArray, 0)
	case iceberg.UUIDType:
		store(arrow.FIXED_SIZE_BINARY, format.FixedLenByteArray, 16)
		e.LogicalType.Value = &format.UUIDType{}
	case iceberg.FixedType:
		if t.Len() < 1 {
			return fmt.Errorf("column %s has type %s, which Parquet cannot store: use binary", n.name, t)
		}
		store(arrow.FIXED_SIZE_BINARY, format.FixedLenByteArray, t.Len())
	case iceberg.DecimalType:
		switch {
		case t.Precision() <= 9:
			store(arrow.DECIMAL128, format.Int32, 4)
		case t.Precision() <= 18:
			store(arrow.DECIMAL128, format.Int64, 8)
		default:
			store(arrow.DECIMAL128, format.FixedLenByteArray, decimalWidth(t.Precision()))
		}
		e.Precision, e.Scale = thrift.New(int32(t.Precision())), thrift.New(int32(t.Scale()))
		annotate(e, &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}, deprecated.Decimal)
	default:
		return fmt.Errorf("column %s has type %s, which ingest does not write: use a table without it", n.name, t)
	}
	return nil
}

func annotate(e *format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
	e.LogicalType.Value, e.ConvertedType = logical, thrift.New(converted)
}

// nanosecond reports whether the leaf is a timestamp that counts nanoseconds.
func (l *leaf) nanosecond() bool {
	return l.typ == iceberg.TimestampNsType{} || l.typ == iceberg.TimestampTzNsType{}
}

// portableName spells a name as Iceberg's Java library does in Parquet, so that a column
// named a.b cannot be taken for b inside a. Readers find columns by field id.
func portableName(name string) string {
	var out strings.Builder
	for i, r := range name {
		switch {
		case unicode.IsDigit(r) && i == 0:
			out.WriteString("_" + string(r))
		case unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_':
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	return out.String()
}
