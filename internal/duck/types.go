package duck

import (
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
	bindings "github.com/duckdb/duckdb-go-bindings"
)

// typeTimestampTZNS is DUCKDB_TYPE_TIMESTAMP_TZ_NS, which the bindings do not name.
const typeTimestampTZNS bindings.Type = 42

// kept lists the types that mean the same in DuckDB and in Iceberg.
var kept = []struct {
	id      bindings.Type
	name    string
	iceberg iceberg.Type
}{
	{bindings.TypeBoolean, "BOOLEAN", iceberg.BooleanType{}},
	{bindings.TypeInteger, "INTEGER", iceberg.Int32Type{}},
	{bindings.TypeBigInt, "BIGINT", iceberg.Int64Type{}},
	{bindings.TypeFloat, "FLOAT", iceberg.Float32Type{}},
	{bindings.TypeDouble, "DOUBLE", iceberg.Float64Type{}},
	{bindings.TypeDate, "DATE", iceberg.DateType{}},
	{bindings.TypeTime, "TIME", iceberg.TimeType{}},
	{bindings.TypeTimestamp, "TIMESTAMP", iceberg.TimestampType{}},
	{bindings.TypeTimestampTZ, "TIMESTAMPTZ", iceberg.TimestampTzType{}},
	{bindings.TypeTimestampNS, "TIMESTAMP_NS", iceberg.TimestampNsType{}},
	{typeTimestampTZNS, "TIMESTAMPTZ_NS", iceberg.TimestampTzNsType{}},
	{bindings.TypeVarchar, "VARCHAR", iceberg.StringType{}},
	{bindings.TypeBlob, "BLOB", iceberg.BinaryType{}},
	{bindings.TypeUUID, "UUID", iceberg.UUIDType{}},
}

// converted lists the types that are cast. DuckDB's casts fail on a value that does not fit.
var converted = map[bindings.Type]iceberg.Type{
	bindings.TypeTinyInt:     iceberg.Int32Type{},
	bindings.TypeSmallInt:    iceberg.Int32Type{},
	bindings.TypeUTinyInt:    iceberg.Int32Type{},
	bindings.TypeUSmallInt:   iceberg.Int32Type{},
	bindings.TypeUInteger:    iceberg.Int64Type{},
	bindings.TypeHugeInt:     iceberg.Int64Type{},
	bindings.TypeUBigInt:     iceberg.DecimalTypeOf(20, 0),
	bindings.TypeUHugeInt:    iceberg.DecimalTypeOf(38, 0),
	bindings.TypeTimestampS:  iceberg.TimestampType{},
	bindings.TypeTimestampMS: iceberg.TimestampType{},
	bindings.TypeEnum:        iceberg.StringType{},
	bindings.TypeSQLNull:     iceberg.StringType{},
}

// refused gives the name of each type that Iceberg lacks, and the way out.
var refused = map[bindings.Type]string{
	bindings.TypeInterval: "INTERVAL; wrap it in epoch() for seconds, or cast it to VARCHAR",
	bindings.TypeTimeTZ:   "TIMETZ; cast it to TIME or VARCHAR",
	bindings.TypeTimeNS:   "TIME_NS; cast it to TIME or VARCHAR",
	bindings.TypeBit:      "BIT; cast it to BLOB or VARCHAR",
	bindings.TypeBigNum:   "BIGNUM; cast it to VARCHAR",
	bindings.TypeUnion:    "UNION; select its members, or cast it to VARCHAR",
	bindings.TypeVariant:  "VARIANT; cast it to JSON or to the type of its values",
	bindings.TypeGeometry: "GEOMETRY; wrap it in ST_AsWKB(), or cast it to VARCHAR",
}

// A mapper chooses the Iceberg types of a result.
type mapper struct {
	// show gives up nothing: sums keep all their digits, and what Iceberg lacks becomes text.
	show   bool
	lastID int
	// cast says that some type is not handed over as it is.
	cast bool
}

func (m *mapper) id() int {
	m.lastID++
	return m.lastID
}

// typeOf takes over t.
func (m *mapper) typeOf(t bindings.LogicalType) (iceberg.Type, error) {
	defer bindings.DestroyLogicalType(&t)
	id := bindings.GetTypeId(t)
	for _, k := range kept {
		if k.id == id {
			m.cast = m.cast || id == bindings.TypeUUID
			return k.iceberg, nil
		}
	}
	switch id {
	case bindings.TypeDecimal:
		return iceberg.DecimalTypeOf(int(bindings.DecimalWidth(t)), int(bindings.DecimalScale(t))), nil
	case bindings.TypeList:
		element, err := m.typeOf(bindings.ListTypeChildType(t))
		return &iceberg.ListType{ElementID: m.id(), Element: element}, err
	case bindings.TypeArray:
		m.cast = true
		element, err := m.typeOf(bindings.ArrayTypeChildType(t))
		return &iceberg.ListType{ElementID: m.id(), Element: element}, err
	case bindings.TypeMap:
		key, keyErr := m.typeOf(bindings.MapTypeKeyType(t))
		value, err := m.typeOf(bindings.MapTypeValueType(t))
		return &iceberg.MapType{KeyID: m.id(), KeyType: key, ValueID: m.id(), ValueType: value}, errors.Join(keyErr, err)
	case bindings.TypeStruct:
		if bindings.StructTypeChildCount(t) > 0 && bindings.StructTypeChildName(t, 0) != "" {
			return m.structOf(t)
		}
	}
	m.cast = true
	to, ok := converted[id]
	switch {
	case m.show && id == bindings.TypeHugeInt:
		return iceberg.DecimalTypeOf(38, 0), nil
	case ok:
		return to, nil
	case m.show:
		return iceberg.StringType{}, nil
	case refused[id] != "":
		return nil, errors.New("a table cannot hold the type " + refused[id])
	}
	return nil, errors.New("a table cannot hold its type; name the fields of a struct, as in {'a': 1}, or cast it to VARCHAR")
}

func (m *mapper) structOf(t bindings.LogicalType) (iceberg.Type, error) {
	result := &iceberg.StructType{}
	for i := range bindings.StructTypeChildCount(t) {
		child, err := m.typeOf(bindings.StructTypeChildType(t, i))
		if err != nil {
			return nil, err
		}
		result.FieldList = append(result.FieldList, iceberg.NestedField{ID: m.id(), Name: bindings.StructTypeChildName(t, i), Type: child})
	}
	return result, nil
}

// TypeName spells an Iceberg type in DuckDB's SQL.
func TypeName(t iceberg.Type) (string, error) { return spell(t, "UUID") }

// exportName spells the type to which a result is cast. DuckDB would hand over a UUID as text.
func exportName(t iceberg.Type) (string, error) { return spell(t, "BLOB") }

func spell(t iceberg.Type, uuid string) (string, error) {
	switch t := t.(type) {
	case iceberg.UUIDType:
		return uuid, nil
	case iceberg.FixedType:
		return "BLOB", nil
	case iceberg.DecimalType:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision(), t.Scale()), nil
	case *iceberg.ListType:
		element, err := spell(t.Element, uuid)
		return element + "[]", err
	case *iceberg.MapType:
		key, keyErr := spell(t.KeyType, uuid)
		value, err := spell(t.ValueType, uuid)
		return "MAP(" + key + ", " + value + ")", errors.Join(keyErr, err)
	case *iceberg.StructType:
		fields := make([]string, len(t.FieldList))
		for i, field := range t.FieldList {
			name, err := spell(field.Type, uuid)
			if err != nil {
				return "", err
			}
			fields[i] = Ident(field.Name) + " " + name
		}
		return "STRUCT(" + strings.Join(fields, ", ") + ")", nil
	}
	for _, k := range kept {
		if k.iceberg.Equals(t) {
			return k.name, nil
		}
	}
	return "", fmt.Errorf("SQL cannot read the type %s", t)
}
