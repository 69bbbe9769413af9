package decode

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
)

// observeArrow takes note of the columns of Arrow rows. Those of no type become strings.
func (s *shape) observeArrow(schema *arrow.Schema) error {
	return s.observeType(&iceberg.StructType{FieldList: fieldsOf(schema.Fields())})
}

func fieldsOf(fields []arrow.Field) []iceberg.NestedField {
	out := make([]iceberg.NestedField, len(fields))
	for i, f := range fields {
		out[i] = iceberg.NestedField{Name: f.Name, Type: typeOf(f.Type)}
	}
	return out
}

func isUUID(t arrow.ExtensionType) bool { return t.ExtensionName() == "arrow.uuid" }

// typeOf gives the Iceberg v2 type, without ids, for an Arrow type. What has none becomes text.
func typeOf(t arrow.DataType) iceberg.Type {
	switch t := t.(type) {
	case arrow.ExtensionType:
		if isUUID(t) {
			return iceberg.UUIDType{}
		}
		if t.ExtensionName() == "arrow.bool8" {
			return iceberg.BooleanType{}
		}
		return typeOf(t.StorageType())
	case *arrow.DictionaryType:
		return typeOf(t.ValueType)
	case *arrow.NullType:
		return iceberg.UnknownType{}
	case *arrow.BooleanType:
		return iceberg.BooleanType{}
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Uint8Type, *arrow.Uint16Type:
		return iceberg.Int32Type{}
	case *arrow.Int64Type, *arrow.Uint32Type:
		return iceberg.Int64Type{}
	case *arrow.Uint64Type:
		return iceberg.DecimalTypeOf(20, 0)
	case *arrow.Float16Type, *arrow.Float32Type:
		return iceberg.Float32Type{}
	case *arrow.Float64Type:
		return iceberg.Float64Type{}
	case arrow.DecimalType:
		scale := int(t.GetScale())
		if digits := max(int(t.GetPrecision())-min(scale, 0), scale); digits <= 38 {
			return iceberg.DecimalTypeOf(digits, max(scale, 0))
		}
	case *arrow.Date32Type, *arrow.Date64Type:
		return iceberg.DateType{}
	case *arrow.Time32Type, *arrow.Time64Type:
		return iceberg.TimeType{}
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return iceberg.TimestampTzType{}
		}
		return iceberg.TimestampType{}
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return iceberg.BinaryType{}
	case *arrow.FixedSizeBinaryType:
		return iceberg.FixedTypeOf(t.ByteWidth)
	case *arrow.StructType:
		return &iceberg.StructType{FieldList: fieldsOf(t.Fields())}
	case *arrow.MapType:
		return &iceberg.MapType{KeyType: typeOf(t.KeyType()), ValueType: typeOf(t.ItemType())}
	case arrow.ListLikeType:
		return &iceberg.ListType{Element: typeOf(t.Elem())}
	}
	return iceberg.StringType{}
}
