package catalog

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/evolve"
)

// A union merges wanted fields into a table's by name, without regard to case. Unlike iceberg-go's,
// it never fails on a type that differs, and never makes a required field optional.
type union struct {
	lastID  int
	changed bool
}

func (u *union) nextID() int {
	u.lastID++
	u.changed = true
	return u.lastID
}

func (u *union) fields(has, wanted []iceberg.NestedField) []iceberg.NestedField {
	has = slices.Clone(has)
	for _, field := range wanted {
		if i := indexOf(has, field.Name); i >= 0 {
			has[i].Type = u.widen(has[i].Type, field.Type)
		} else {
			has = append(has, iceberg.NestedField{ID: u.nextID(), Name: field.Name, Doc: field.Doc, Type: u.fresh(field.Type)})
		}
	}
	return has
}

func (u *union) widen(has, wanted iceberg.Type) iceberg.Type {
	switch has := has.(type) {
	case *iceberg.StructType:
		if wanted, ok := wanted.(*iceberg.StructType); ok {
			return &iceberg.StructType{FieldList: u.fields(has.FieldList, wanted.FieldList)}
		}
	case *iceberg.ListType:
		if wanted, ok := wanted.(*iceberg.ListType); ok {
			list := *has
			list.Element = u.widen(has.Element, wanted.Element)
			return &list
		}
	case *iceberg.MapType:
		if wanted, ok := wanted.(*iceberg.MapType); ok {
			pairs := *has
			pairs.ValueType = u.widen(has.ValueType, wanted.ValueType)
			return &pairs
		}
	}
	if evolve.Promotes(has, wanted) {
		u.changed = true
		return wanted
	}
	return has
}

// fresh copies a type with new ids, and with nothing in it required.
func (u *union) fresh(kind iceberg.Type) iceberg.Type {
	switch kind := kind.(type) {
	case *iceberg.StructType:
		return &iceberg.StructType{FieldList: u.fields(nil, kind.FieldList)}
	case *iceberg.ListType:
		return &iceberg.ListType{ElementID: u.nextID(), Element: u.fresh(kind.Element)}
	case *iceberg.MapType:
		return &iceberg.MapType{KeyID: u.nextID(), ValueID: u.nextID(), KeyType: u.fresh(kind.KeyType), ValueType: u.fresh(kind.ValueType)}
	}
	return kind
}
