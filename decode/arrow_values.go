package decode

import (
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/ingest-dev/ingest/internal/render"
)

// An appender appends one value of an Arrow array to a column.
type appender func(i int) error

// bytesOf reads a string as bytes, which must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// from gives the appender for an array of any type.
func (c *column) from(values arrow.Array) appender {
	if values.DataType().ID() == arrow.NULL {
		return func(int) error { return c.appendNull() }
	}
	value := c.fromValid(values)
	if values.NullN() == 0 {
		return value
	}
	return func(i int) error {
		if values.IsNull(i) {
			return c.appendNull()
		}
		return value(i)
	}
}

func fromInts[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](c *column, values []T) appender {
	return func(i int) error { return c.appendInt(int64(values[i])) }
}

func (c *column) fromValid(values arrow.Array) appender {
	switch a := values.(type) {
	case array.ExtensionArray:
		if raw, ok := a.Storage().(*array.FixedSizeBinary); ok && isUUID(a.ExtensionType()) {
			return func(i int) error { return c.appendUUID(raw.Value(i)) }
		}
		if flags, ok := a.(interface{ Value(int) bool }); ok {
			return func(i int) error { return c.appendBool(flags.Value(i)) }
		}
		return c.fromValid(a.Storage())
	case *array.Dictionary:
		value := c.from(a.Dictionary())
		return func(i int) error { return value(a.GetValueIndex(i)) }
	case *array.Boolean:
		return func(i int) error { return c.appendBool(a.Value(i)) }
	case *array.Int8:
		return fromInts(c, a.Values())
	case *array.Int16:
		return fromInts(c, a.Values())
	case *array.Int32:
		return fromInts(c, a.Values())
	case *array.Int64:
		return fromInts(c, a.Values())
	case *array.Uint8:
		return fromInts(c, a.Values())
	case *array.Uint16:
		return fromInts(c, a.Values())
	case *array.Uint32:
		return fromInts(c, a.Values())
	case *array.Uint64:
		return func(i int) error { return c.appendUint(a.Value(i)) }
	case *array.Float16:
		return func(i int) error { return c.appendFloat(float64(a.Value(i).Float32()), 32) }
	case *array.Float32:
		return func(i int) error { return c.appendFloat(float64(a.Value(i)), 32) }
	case *array.Float64:
		return func(i int) error { return c.appendFloat(a.Value(i), 64) }
	case *array.Decimal32:
		return c.fromDecimals(a, func(i int) decimal128.Num { return decimal128.FromI64(int64(a.Value(i))) })
	case *array.Decimal64:
		return c.fromDecimals(a, func(i int) decimal128.Num { return decimal128.FromI64(int64(a.Value(i))) })
	case *array.Decimal128:
		return c.fromDecimals(a, a.Value)
	case *array.Decimal256:
		scale := a.DataType().(arrow.DecimalType).GetScale()
		return func(i int) error {
			return c.appendScalar(placePoint(a.Value(i).BigInt().Append(c.spelling(), 10), 0, int(scale)))
		}
	case *array.Date32:
		return func(i int) error { return c.appendDate(int64(a.Value(i))) }
	case *array.Date64:
		return func(i int) error { return c.appendMoment(momentOf(int64(a.Value(i)), arrow.Millisecond, hasDate)) }
	case *array.Time32:
		unit := a.DataType().(*arrow.Time32Type).Unit
		return func(i int) error { return c.appendTime(int64(a.Value(i)), unit) }
	case *array.Time64:
		unit := a.DataType().(*arrow.Time64Type).Unit
		return func(i int) error { return c.appendTime(int64(a.Value(i)), unit) }
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		return func(i int) error { return c.appendTimestamp(int64(a.Value(i)), t.Unit, t.TimeZone != "") }
	case interface{ Value(int) string }:
		return func(i int) error { return c.appendText(bytesOf(a.Value(i)), textStyle{}) }
	case interface{ Value(int) []byte }:
		return func(i int) error { return c.appendBytes(a.Value(i)) }
	case *array.Struct:
		if c.kind == kindStruct {
			return c.fromStructs(a)
		}
	case *array.Map:
		if c.kind == kindMap {
			return c.fromLists(a, c.key.from(a.Keys()), c.elem.from(a.Items()))
		}
	case array.ListLike:
		if c.kind == kindList {
			return c.fromLists(a, c.elem.from(a.ListValues()))
		}
	}
	return c.fromRendered(values)
}

func (c *column) fromDecimals(values arrow.Array, unscaled func(int) decimal128.Num) appender {
	scale := int(values.DataType().(arrow.DecimalType).GetScale())
	return func(i int) error { return c.appendDecimal(unscaled(i), scale) }
}

// match finds the column of each Arrow field, or nil.
func (c *column) match(fields []arrow.Field) ([]*column, error) {
	columns, taken := make([]*column, len(fields)), make(map[*column]bool, len(fields))
	for i, f := range fields {
		if columns[i] = c.field(f.Name); columns[i] == nil {
			continue
		}
		if taken[columns[i]] {
			return nil, twoSpellings(columns[i].path)
		}
		taken[columns[i]] = true
	}
	return columns, nil
}

func (c *column) fromStructs(a *array.Struct) appender {
	columns, err := c.match(a.DataType().(*arrow.StructType).Fields())
	if err != nil {
		return func(int) error { return err }
	}
	values := make([]appender, len(columns))
	for n, f := range columns {
		if f != nil {
			values[n] = f.from(a.Field(n))
		}
	}
	return func(i int) error {
		row := c.beginStruct()
		for n, f := range columns {
			if f == nil {
				continue
			}
			f.seek(row)
			if err := values[n](i); err != nil {
				return err
			}
		}
		return c.endStruct(row)
	}
}

// fromLists appends lists, given their elements, or maps, given their keys and values.
func (c *column) fromLists(a array.ListLike, parts ...appender) appender {
	return func(i int) error {
		for start, end := a.ValueOffsets(i); start < end; start++ {
			for _, part := range parts {
				if err := part(int(start)); err != nil {
					return err
				}
			}
		}
		if c.kind == kindMap {
			return c.endMap()
		}
		return c.endList()
	}
}

// fromRendered goes by way of JSON: from a struct to a map or a string, say, or from an interval.
func (c *column) fromRendered(values arrow.Array) appender {
	schema := arrow.NewSchema([]arrow.Field{{Type: values.DataType(), Nullable: true}}, nil)
	rows, json := array.NewRecordBatch(schema, []arrow.Array{values}, int64(values.Len())), render.NewJSON(schema)
	return func(i int) error {
		object := json.Append(nil, rows, i)
		return c.shape.tree.json.decoder.appendJSON(c, object[len(`{"":`):len(object)-1])
	}
}

// share gives an array's own memory as the column's type, or nil if the values must be converted
// or checked one by one.
func (c *column) share(values arrow.Array) arrow.ArrayData {
	if e, ok := values.(array.ExtensionArray); ok && isUUID(e.ExtensionType()) {
		values = e.Storage()
	}
	data := values.Data()
	if data.Offset() != 0 || c.required && values.NullN() > 0 {
		return nil
	}
	var children []arrow.ArrayData
	fits := false
	switch a := values.(type) {
	case *array.Struct:
		fields := a.DataType().(*arrow.StructType).Fields()
		if c.kind != kindStruct || !slices.EqualFunc(fields, c.fields, func(f arrow.Field, to *column) bool { return c.field(f.Name) == to }) {
			return nil
		}
		for n, f := range c.fields {
			children = append(children, f.share(a.Field(n)))
		}
		fits = true
	case *array.List:
		if fits = c.kind == kindList; fits {
			children = append(children, c.elem.share(a.ListValues()))
		}
	case *array.Map:
		if c.kind != kindMap || a.ListValues().Data().Offset() != 0 {
			return nil
		}
		if pair := []arrow.ArrayData{c.key.share(a.Keys()), c.elem.share(a.Items())}; !slices.Contains(pair, nil) {
			children, fits = append(children, c.entries(a.Keys().Len(), pair)), true
		}
	case *array.String:
		fits = c.kind == kindString && a.Len() > 0 && validStrings(a.ValueBytes(), a.ValueOffsets())
	case *array.FixedSizeBinary:
		fits = (c.kind == kindUUID || c.kind == kindFixed) && a.DataType().(*arrow.FixedSizeBinaryType).ByteWidth == c.size
	case *array.Decimal128:
		t := a.DataType().(*arrow.Decimal128Type)
		fits = c.kind == kindDecimal && int(t.Scale) == c.scale && int(t.Precision) <= c.size
	case *array.Date32:
		fits = c.kind == kindDate && within(a.Values(), firstSecond/secondsPerDay, endSecond/secondsPerDay)
	case *array.Time64:
		fits = arrow.TypeEqual(a.DataType(), c.arrowType) && within(a.Values(), 0, secondsPerDay*1e6)
	case *array.Timestamp:
		unit := a.DataType().(*arrow.TimestampType).Unit
		fits = c.kind == kindTimestamp && (unit == arrow.Nanosecond && c.scale == 9 ||
			unit == arrow.Microsecond && c.scale == 6 && within(a.Values(), firstSecond*1e6, endSecond*1e6))
	case *array.Boolean, *array.Int32, *array.Int64, *array.Float32, *array.Float64, *array.Binary:
		fits = a.DataType().ID() == c.arrowType.ID()
	}
	if !fits || slices.Contains(children, nil) {
		return nil
	}
	return array.NewData(c.arrowType, data.Len(), data.Buffers(), children, values.NullN(), 0)
}

func within[T ~int32 | ~int64](values []T, first, end T) bool {
	for _, v := range values {
		if v < first || v >= end {
			return false
		}
	}
	return true
}

// validStrings reports whether text is UTF-8, and no offset cuts a character.
func validStrings(text []byte, offsets []int32) bool {
	for _, offset := range offsets {
		if !utf8.RuneStart(at(text, int(offset-offsets[0]))) {
			return false
		}
	}
	return validUTF8(text)
}
