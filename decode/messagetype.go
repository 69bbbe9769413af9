package decode

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

// A writerType is a type as a record's writer declared it: in Avro, in JSON Schema or in Kafka
// Connect's wrapper. It does not change once parsed, so workers share it.
type writerType struct {
	wire    wire
	meaning meaning
	unit    arrow.TimeUnit
	// size is the length of a fixed.
	size, precision, scale int

	// name tells the branches of a union apart.
	name string
	// fields are a record's fields or a union's branches.
	fields []writerField
	byName map[string]*writerType
	// elem is an array's items or a map's values. key is nil where keys can only be strings.
	elem, key *writerType
	symbols   [][]byte
}

type writerField struct {
	name string
	typ  *writerType
}

// wire is how a value is written.
type wire uint8

const (
	wireAny wire = iota // JSON whose type only its values show
	wireNull
	wireBool
	wireInt
	wireLong
	wireFloat
	wireDouble
	wireString
	wireBytes
	wireFixed
	wireEnum
	wireRecord
	wireArray
	wireMap
	wireUnion
)

var anyType, nullType = &writerType{}, &writerType{wire: wireNull}

// meaning is what a value stands for: its logical type.
type meaning uint8

const (
	meansItself meaning = iota
	meansDate
	meansTime
	meansLocal
	meansInstant
	meansDecimal
	// meansScaled is a decimal that brings its own scale: Avro's big-decimal, or the record of
	// Debezium's VariableScaleDecimal.
	meansScaled
	meansUUID
	meansDuration
)

// A logicalType applies to the wires that it lists, and is ignored on others, as Avro demands.
type logicalType struct {
	meaning meaning
	unit    arrow.TimeUnit
	on      []wire
}

var (
	onInteger = []wire{wireInt, wireLong}
	onString  = []wire{wireString}
)

// logicalTypes goes by the names of Avro, JSON Schema's formats, Kafka Connect and Debezium.
var logicalTypes = map[string]logicalType{
	"date":                   {meansDate, 0, onInteger},
	"time-millis":            {meansTime, arrow.Millisecond, onInteger},
	"time-micros":            {meansTime, arrow.Microsecond, onInteger},
	"timestamp-millis":       {meansInstant, arrow.Millisecond, onInteger},
	"timestamp-micros":       {meansInstant, arrow.Microsecond, onInteger},
	"timestamp-nanos":        {meansInstant, arrow.Nanosecond, onInteger},
	"local-timestamp-millis": {meansLocal, arrow.Millisecond, onInteger},
	"local-timestamp-micros": {meansLocal, arrow.Microsecond, onInteger},
	"local-timestamp-nanos":  {meansLocal, arrow.Nanosecond, onInteger},
	"decimal":                {meansDecimal, 0, []wire{wireBytes, wireFixed}},
	"big-decimal":            {meansScaled, 0, []wire{wireBytes}},
	"uuid":                   {meansUUID, 0, []wire{wireString, wireFixed}},
	"duration":               {meansDuration, 0, []wire{wireFixed}},

	"format:date":      {meansDate, 0, onString},
	"format:date-time": {meansInstant, arrow.Nanosecond, onString},
	"format:uuid":      {meansUUID, 0, onString},

	"org.apache.kafka.connect.data.Date":      {meansDate, 0, onInteger},
	"org.apache.kafka.connect.data.Time":      {meansTime, arrow.Millisecond, onInteger},
	"org.apache.kafka.connect.data.Timestamp": {meansInstant, arrow.Millisecond, onInteger},
	"org.apache.kafka.connect.data.Decimal":   {meansDecimal, 0, []wire{wireBytes}},

	"io.debezium.time.Date":                 {meansDate, 0, onInteger},
	"io.debezium.time.Time":                 {meansTime, arrow.Millisecond, onInteger},
	"io.debezium.time.MicroTime":            {meansTime, arrow.Microsecond, onInteger},
	"io.debezium.time.NanoTime":             {meansTime, arrow.Nanosecond, onInteger},
	"io.debezium.time.Timestamp":            {meansLocal, arrow.Millisecond, onInteger},
	"io.debezium.time.MicroTimestamp":       {meansLocal, arrow.Microsecond, onInteger},
	"io.debezium.time.NanoTimestamp":        {meansLocal, arrow.Nanosecond, onInteger},
	"io.debezium.time.ZonedTimestamp":       {meansInstant, arrow.Nanosecond, onString},
	"io.debezium.time.IsoDate":              {meansDate, 0, onString},
	"io.debezium.time.IsoTime":              {meansTime, arrow.Nanosecond, onString},
	"io.debezium.time.IsoTimestamp":         {meansLocal, arrow.Nanosecond, onString},
	"io.debezium.data.Uuid":                 {meansUUID, 0, onString},
	"io.debezium.data.VariableScaleDecimal": {meansScaled, 0, []wire{wireRecord}},
}

// mean gives the type the named meaning, if it fits.
func (t *writerType) mean(name string) {
	l := logicalTypes[name]
	switch {
	case !slices.Contains(l.on, t.wire):
	case t.wire == wireFixed && (l.meaning == meansUUID && t.size != 16 || l.meaning == meansDuration && t.size != 12):
	case t.wire == wireRecord && (len(t.fields) != 2 || t.fields[0].typ.wire != wireInt || t.fields[1].typ.wire != wireBytes):
	default:
		t.meaning, t.unit = l.meaning, l.unit
	}
}

// meanConnect is mean for a Kafka Connect schema's name and parameters.
func (t *writerType) meanConnect(name string, parameters map[string]any) {
	if t.mean(name); t.meaning != meansDecimal || name == "" {
		return
	}
	number := func(key string, otherwise int) int {
		n, err := strconv.ParseInt(fmt.Sprint(parameters[key]), 10, 16)
		if err != nil {
			return otherwise
		}
		return int(n)
	}
	t.scale, t.precision = number("scale", t.scale), number("connect.decimal.precision", maxPrecision)
}

const maxPrecision = 38

func (t *writerType) isTemporal() bool { return t.meaning >= meansDate && t.meaning <= meansInstant }

// moment reads the integer of a temporal type.
func (t *writerType) moment(v int64) moment {
	switch t.meaning {
	case meansDate:
		const far = 1 << 40 // out of range, but safe to multiply
		return moment{sec: min(max(v, -far), far) * secondsPerDay, parts: hasDate}
	case meansTime:
		return momentOf(v, t.unit, hasTime)
	case meansLocal:
		return momentOf(v, t.unit, hasDate|hasTime)
	}
	return momentOf(v, t.unit, hasDate|hasTime|hasZone)
}

// bare drops the Z that Debezium puts after dates and times that have no zone.
func (t *writerType) bare(text []byte) []byte {
	if t.isTemporal() && t.meaning != meansInstant {
		return bytes.TrimSuffix(text, []byte("Z"))
	}
	return text
}

// takesNumbers reports whether a column wants a temporal type's integer as it was written.
func takesNumbers(c *column) bool { return c != nil && c.kind >= kindLong && c.kind <= kindDecimal }

// sole gives the one type of a union's values, if there is one: its only branch but null, or the
// wider of two kinds of number. For other types it gives the type itself.
func (t *writerType) sole() *writerType {
	if t.wire != wireUnion {
		return t
	}
	only := nullType
	for _, f := range t.fields {
		narrow, wide := only, f.typ
		if narrow.wire > wide.wire {
			narrow, wide = wide, narrow
		}
		widens := narrow.wire == wireInt && wide.wire == wireLong || narrow.wire == wireFloat && wide.wire == wireDouble
		if narrow.wire != wireNull && (!widens || narrow.meaning+wide.meaning != meansItself) {
			return t
		}
		only = wide
	}
	return only
}

func (t *writerType) add(name string, typ *writerType) {
	if t.byName == nil {
		t.byName = map[string]*writerType{}
	}
	t.fields, t.byName[name] = append(t.fields, writerField{name, typ}), typ
	if folded := foldName(name); t.byName[folded] == nil {
		t.byName[folded] = typ
	}
}

// field finds a record's field, without regard to case. It gives anyType for one that is missing.
func (t *writerType) field(name string) *writerType {
	if typ := t.byName[name]; typ != nil || t.byName == nil {
		return cmp.Or(typ, anyType)
	}
	return cmp.Or(t.byName[foldName(name)], anyType)
}

// maxTypes bounds a schema with each named type written out wherever it is used.
const maxTypes = 16 * stream.MaxColumns

var errSchemaSize = fmt.Errorf("the schema is past the limit of %d types, or of %d levels", maxTypes, stream.MaxNesting)

// A typeWalk unfolds a writerType into a tree. A record that holds itself ends there, as JSON text.
type typeWalk struct {
	within []*writerType
	types  int
	typeFacts
}

type typeFacts struct {
	// loose says that some values tell more of their column's type than the schema does, and
	// encoded that some, in JSON, are not written as plain JSON has them.
	loose, encoded bool
	bad            error
}

// enter reports whether to look inside t. If so, the caller must leave.
func (w *typeWalk) enter(t *writerType) bool {
	if w.types++; w.types > maxTypes || len(w.within) > 2*stream.MaxNesting {
		w.bad = errSchemaSize
	}
	if w.bad != nil || slices.Contains(w.within, t) {
		return false
	}
	w.within = append(w.within, t)
	return true
}

func (w *typeWalk) leave() { w.within = w.within[:len(w.within)-1] }

// columnType is the type of the column for t's values; nil if the schema does not tell.
func (w *typeWalk) columnType(t *writerType) iceberg.Type {
	if t = t.sole(); !w.enter(t) {
		return iceberg.StringType{}
	}
	defer w.leave()
	w.loose = w.loose || t.isLoose()
	w.encoded = w.encoded || t.key != nil || t.meaning != meansItself && (t.wire != wireString || t.meaning < meansInstant)
	if t.meaning != meansItself {
		return t.meantType()
	}
	switch t.wire {
	case wireRecord, wireUnion:
		record := &iceberg.StructType{}
		for _, f := range t.fields {
			if typ := w.columnType(f.typ); typ != nil {
				record.FieldList = append(record.FieldList, iceberg.NestedField{Name: f.name, Type: typ})
			}
		}
		return record
	case wireArray:
		return &iceberg.ListType{Element: w.columnType(t.elem)}
	case wireMap:
		key := iceberg.Type(iceberg.StringType{})
		if t.key != nil {
			key = w.columnType(t.key)
		}
		return &iceberg.MapType{KeyType: key, ValueType: w.columnType(t.elem)}
	case wireFixed:
		if t.size > 0 {
			return iceberg.FixedTypeOf(t.size)
		}
	}
	return primitiveTypes[t.wire]
}

// isLoose reports whether a sample's values are needed to choose the column's type. A time with
// digits beyond the microsecond is kept as text, as it is in plain JSON.
func (t *writerType) isLoose() bool { return t.wire == wireAny || t.unit == arrow.Nanosecond }

var primitiveTypes = map[wire]iceberg.Type{
	wireBool: iceberg.BooleanType{}, wireInt: iceberg.Int32Type{}, wireLong: iceberg.Int64Type{},
	wireFloat: iceberg.Float32Type{}, wireDouble: iceberg.Float64Type{},
	wireString: iceberg.StringType{}, wireEnum: iceberg.StringType{},
	wireBytes: iceberg.BinaryType{}, wireFixed: iceberg.BinaryType{},
}

func (t *writerType) meantType() iceberg.Type {
	switch t.meaning {
	case meansDate:
		return iceberg.DateType{}
	case meansTime:
		return iceberg.TimeType{}
	case meansLocal:
		return iceberg.TimestampType{}
	case meansInstant:
		return iceberg.TimestampTzType{}
	case meansUUID:
		return iceberg.UUIDType{}
	case meansDuration:
		part := func(name string) iceberg.NestedField {
			return iceberg.NestedField{Name: name, Type: iceberg.Int64Type{}}
		}
		return &iceberg.StructType{FieldList: []iceberg.NestedField{part("months"), part("days"), part("millis")}}
	case meansDecimal:
		// Iceberg's scale lies between 0 and the precision; a database's need not.
		scale := max(t.scale, 0)
		if digits := max(t.precision-min(t.scale, 0), scale, 1); digits <= maxPrecision {
			return iceberg.DecimalTypeOf(digits, scale)
		}
	}
	return iceberg.StringType{}
}
