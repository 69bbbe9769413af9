package generator

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
)

// A writer appends a Go value as JSON.
type writer func(buf []byte, v reflect.Value) []byte

// A typer maps the Go types that functions return to Iceberg types, and numbers nested fields.
type typer struct{ lastID int }

func (t *typer) nextID() int {
	t.lastID++
	return t.lastID
}

func (t *typer) of(goType reflect.Type) (iceberg.Type, writer) {
	types := iceberg.PrimitiveTypes
	switch zero, kind := reflect.Zero(goType), goType.Kind(); {
	case goType == reflect.TypeFor[time.Time]():
		return types.TimestampTz, func(b []byte, v reflect.Value) []byte {
			return append(v.Interface().(time.Time).UTC().AppendFormat(b, `"2006-01-02T15:04:05.999999Z`), '"')
		}
	case goType == reflect.TypeFor[[]byte]():
		return types.Binary, func(b []byte, v reflect.Value) []byte {
			return append(base64.StdEncoding.AppendEncode(append(b, '"'), v.Bytes()), '"')
		}
	case kind == reflect.Bool:
		return types.Bool, func(b []byte, v reflect.Value) []byte { return strconv.AppendBool(b, v.Bool()) }
	case zero.CanInt():
		return types.Int64, func(b []byte, v reflect.Value) []byte { return strconv.AppendInt(b, v.Int(), 10) }
	case zero.CanUint():
		return types.Int64, func(b []byte, v reflect.Value) []byte { return strconv.AppendUint(b, v.Uint(), 10) }
	case zero.CanFloat():
		return types.Float64, func(b []byte, v reflect.Value) []byte { return render.AppendFloat(b, v.Float(), v.Type().Bits()) }
	case kind == reflect.Pointer && !goType.Implements(reflect.TypeFor[error]()):
		target, write := t.of(goType.Elem())
		return target, func(b []byte, v reflect.Value) []byte {
			if v.IsNil() {
				return append(b, "null"...)
			}
			return write(b, v.Elem())
		}
	case kind == reflect.Slice:
		return t.list(goType)
	case kind == reflect.Struct:
		return t.object(goType)
	case kind == reflect.Map && goType.Elem().Kind() != reflect.Interface:
		return t.mapping(goType)
	}
	return types.String, writeText
}

// writeText writes any value as a string. What has no fixed shape becomes JSON text.
func writeText(buf []byte, v reflect.Value) []byte {
	if v.Kind() == reflect.String {
		return render.AppendString(buf, v.String())
	}
	switch value := v.Interface().(type) {
	case []byte:
		return render.AppendString(buf, string(value))
	case error:
		return render.AppendString(buf, value.Error())
	}
	text, err := json.Marshal(v.Interface())
	if err != nil {
		return append(buf, "null"...)
	}
	return render.AppendString(buf, string(text))
}

func (t *typer) list(goType reflect.Type) (iceberg.Type, writer) {
	element, write := t.of(goType.Elem())
	return &iceberg.ListType{ElementID: t.nextID(), Element: element}, func(b []byte, v reflect.Value) []byte {
		b = append(b, '[')
		for i := range v.Len() {
			b = write(comma(b, i), v.Index(i))
		}
		return append(b, ']')
	}
}

func (t *typer) object(goType reflect.Type) (iceberg.Type, writer) {
	members := make([]iceberg.NestedField, goType.NumField())
	writers := make([]writer, len(members))
	for i := range members {
		tag, _, _ := strings.Cut(goType.Field(i).Tag.Get("json"), ",")
		members[i].ID, members[i].Name = t.nextID(), cmp.Or(tag, goType.Field(i).Name)
		members[i].Type, writers[i] = t.of(goType.Field(i).Type)
	}
	return &iceberg.StructType{FieldList: members}, func(b []byte, v reflect.Value) []byte {
		b = append(b, '{')
		for i, write := range writers {
			b = write(append(render.AppendString(comma(b, i), members[i].Name), ':'), v.Field(i))
		}
		return append(b, '}')
	}
}

// mapping sorts the keys, since Go's own order is random.
func (t *typer) mapping(goType reflect.Type) (iceberg.Type, writer) {
	value, write := t.of(goType.Elem())
	mapType := &iceberg.MapType{KeyID: t.nextID(), KeyType: iceberg.PrimitiveTypes.String, ValueID: t.nextID(), ValueType: value}
	return mapType, func(b []byte, v reflect.Value) []byte {
		keys := v.MapKeys()
		slices.SortFunc(keys, func(x, y reflect.Value) int { return cmp.Compare(x.String(), y.String()) })
		b = append(b, '{')
		for i, key := range keys {
			b = write(append(writeText(comma(b, i), key), ':'), v.MapIndex(key))
		}
		return append(b, '}')
	}
}

func comma(buf []byte, i int) []byte {
	if i > 0 {
		return append(buf, ',')
	}
	return buf
}
