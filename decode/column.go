package decode

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"
)

type kind uint8

const (
	kindString kind = iota
	kindLong
	kindInt
	kindDouble
	kindFloat
	kindDecimal
	kindBool
	kindTimestamp // with or without a zone, in microseconds or nanoseconds
	kindDate
	kindTime
	kindUUID
	kindFixed
	kindBinary
	kindStruct
	kindList
	kindMap
	kindOther // a type that can only be left null
)

// A column builds one Arrow array in slices that it reuses.
//
// A column may lag behind its struct: seek fills the gap with nulls when the next value comes, so
// an absent field costs nothing. Every append adds one value at n. One that fails may leave a part
// of it behind, which truncate removes.
type column struct {
	n int
	// w64 holds values of 8 bytes, and decimals as pairs. w32 holds values of 4 bytes, or offsets.
	// bytes holds strings, binaries and a byte for each boolean.
	w64   []int64
	w32   []int32
	bytes []byte
	// keyID tells how the JSON key of the newest value was spelled.
	keyID uint64
	kind  kind
	// A column of the upsert key is required, whatever the schema says.
	required, isKey bool
	// nulls has a bit set for each null. It ends at the last null, so other values do not touch it.
	nulls []byte

	// size is the length of a fixed or the precision of a decimal. scale is the number of digits
	// after the point of a decimal, time or timestamp.
	size, scale int
	dates       *dateFormat
	day         dayCache

	// fallback, unless nil, is the text of the value for a record that lacks the field.
	fallback []byte

	// fields are a struct's columns, and musts those among them that are required or have a fallback.
	fields, musts []*column
	byName        map[string]*column
	leftOut       map[string]bool
	keys          keyTable
	// elem holds a list's elements or a map's values, and key a map's keys.
	elem, key *column
	// width counts the cells that one value takes, even if it is null.
	width int

	name, path string
	typ        iceberg.Type
	arrowType  arrow.DataType
	shape      *shape

	valid, packed, scratch, unquoted []byte
}

// newColumn mirrors a shape that was made from a schema. If declared is not nil, the fields that
// it lacks cannot be found by name, and so stay null.
func newColumn(s *shape, arrowType arrow.DataType, declared iceberg.Type) *column {
	c := &column{
		name: s.name, path: s.path, typ: s.known.Type, required: s.known.Required,
		arrowType: arrowType, shape: s, dates: s.tree.dates, width: 1, fallback: defaultText(s.known),
	}
	c.kind, c.size, c.scale = kindOf(c.typ)
	switch c.kind {
	case kindStruct:
		c.addFields(arrowType.(*arrow.StructType), declared)
	case kindList:
		c.elem = newColumn(s.elem, arrowType.(*arrow.ListType).Elem(), elementOf(declared))
	case kindMap:
		c.key = newColumn(s.key, arrowType.(*arrow.MapType).KeyType(), nil)
		c.elem = newColumn(s.elem, arrowType.(*arrow.MapType).ItemType(), elementOf(declared))
	}
	if c.hasOffsets() {
		c.w32 = []int32{0}
	}
	return c
}

func (c *column) addFields(arrowType *arrow.StructType, declared iceberg.Type) {
	var named map[string]iceberg.Type
	if t, ok := declared.(*iceberg.StructType); ok {
		named = map[string]iceberg.Type{}
		for _, f := range t.FieldList {
			named[foldName(f.Name)] = f.Type
		}
	}
	c.byName, c.leftOut = map[string]*column{}, map[string]bool{}
	for i, s := range c.shape.fields {
		folded := foldName(s.name)
		child := newColumn(s, arrowType.Field(i).Type, named[folded])
		c.fields, c.width = append(c.fields, child), c.width+child.width
		if child.required || child.fallback != nil {
			c.musts = append(c.musts, child)
		}
		if named == nil || named[folded] != nil {
			c.byName[s.name] = child
			if c.byName[folded] == nil {
				c.byName[folded] = child
			}
		}
	}
}

func elementOf(t iceberg.Type) iceberg.Type {
	switch t := t.(type) {
	case *iceberg.ListType:
		return t.Element
	case *iceberg.MapType:
		return t.ValueType
	}
	return nil
}

func kindOf(t iceberg.Type) (k kind, size, scale int) {
	switch t := t.(type) {
	case iceberg.StringType:
		return kindString, 0, 0
	case iceberg.Int64Type:
		return kindLong, 0, 0
	case iceberg.Int32Type:
		return kindInt, 0, 0
	case iceberg.Float64Type:
		return kindDouble, 0, 0
	case iceberg.Float32Type:
		return kindFloat, 0, 0
	case iceberg.DecimalType:
		return kindDecimal, t.Precision(), t.Scale()
	case iceberg.BooleanType:
		return kindBool, 1, 0
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return kindTimestamp, 0, 6
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return kindTimestamp, 0, 9
	case iceberg.DateType:
		return kindDate, 0, 0
	case iceberg.TimeType:
		return kindTime, 0, 6
	case iceberg.UUIDType:
		return kindUUID, 16, 0
	case iceberg.FixedType:
		return kindFixed, t.Len(), 0
	case iceberg.BinaryType:
		return kindBinary, 0, 0
	case *iceberg.StructType:
		return kindStruct, 0, 0
	case *iceberg.ListType:
		return kindList, 0, 0
	case *iceberg.MapType:
		return kindMap, 0, 0
	}
	return kindOther, 0, 0
}

// emptyName is the column for a field whose name is empty, which Iceberg readers refuse.
const emptyName = "_empty"

// foldName gives the form in which names are compared.
func foldName(name string) string {
	if name == "" {
		return emptyName
	}
	return strings.ToLower(name)
}

func joinPath(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// field finds a struct's column without regard to case. It gives nil for a field that is not read.
func (c *column) field(name string) *column {
	if child := c.byName[name]; child != nil {
		return child
	}
	return c.byName[foldName(name)]
}

func (c *column) fieldNames() (names []string) {
	for _, f := range c.fields {
		if c.field(f.name) != nil {
			names = append(names, f.name)
		}
	}
	return names
}

func (c *column) hasOffsets() bool {
	return c.kind == kindString || c.kind == kindBinary || c.kind == kindList || c.kind == kindMap
}

// extend appends n zeros.
func extend[T any](s []T, n int) []T {
	s = slices.Grow(s, n)[:len(s)+n]
	clear(s[len(s)-n:])
	return s
}

// seek appends nulls until the next value is that of the given row.
func (c *column) seek(row int) {
	if c.n < row {
		c.appendNulls(row - c.n)
	}
}

func (c *column) appendNulls(count int) {
	switch c.kind {
	case kindString, kindBinary, kindList, kindMap:
		end := c.w32[c.n]
		for range count {
			c.w32 = append(c.w32, end)
		}
	case kindLong, kindDouble, kindTimestamp, kindTime:
		c.w64 = extend(c.w64, count)
	case kindDecimal:
		c.w64 = extend(c.w64, 2*count)
	case kindInt, kindFloat, kindDate:
		c.w32 = extend(c.w32, count)
	case kindBool, kindUUID, kindFixed:
		c.bytes = extend(c.bytes, count*c.size)
	}
	for len(c.nulls)*8 < c.n+count {
		c.nulls = append(c.nulls, 0)
	}
	if count == 1 {
		c.nulls[c.n>>3] |= 1 << (c.n & 7)
	} else {
		bitutil.SetBitsTo(c.nulls, int64(c.n), int64(count), true)
	}
	c.n += count
}

func (c *column) appendNull() error {
	if c.required {
		return c.lacking("null")
	}
	c.appendNulls(1)
	return nil
}

func (c *column) lacking(how string) error {
	if c.isKey {
		return errors.New("column " + c.path + " is in the upsert key, but is " + how)
	}
	return errors.New("column " + c.path + " is required, but is " + how)
}

func (c *column) isNull(row int) bool {
	return row>>3 < len(c.nulls) && c.nulls[row>>3]&(1<<(row&7)) != 0
}

// beginStruct appends a struct, and returns the row to which its fields must seek.
func (c *column) beginStruct() int {
	c.n++
	return c.n - 1
}

// endStruct gives the struct at row its defaults, and checks that it has its required fields.
func (c *column) endStruct(row int) error {
	for _, f := range c.musts {
		switch {
		case f.n > row:
		case f.fallback != nil && !f.isKey:
			if err := f.appendDefault(row); err != nil {
				return err
			}
		case f.required:
			return f.lacking("missing")
		}
	}
	return nil
}

// endList appends a list of what was appended to elem since the last one.
func (c *column) endList() error {
	if c.shape.tree.listed += (c.elem.n - int(c.w32[c.n])) * c.elem.width; c.shape.tree.listed > maxListed {
		return errListed
	}
	c.w32 = append(c.w32, int32(c.elem.n))
	c.n++
	return nil
}

// overfull tells before a list's end that it is past maxListed, lest every field of its structs be filled up first.
func (c *column) overfull(row int) bool { return row*c.width > maxListed+maxCells }

// endMap appends a map of what was appended to key and elem since the last one.
func (c *column) endMap() error {
	const few = 16 // up to here, comparing all pairs beats hashing
	first, end := int(c.w32[c.n]), c.key.n
	var seen map[string]bool
	if end-first > few {
		seen = make(map[string]bool, end-first)
	}
	for i := first; i < end; i++ {
		key := c.key.valueBytes(i)
		if key == nil {
			continue
		}
		twice := false
		if seen != nil {
			twice, seen[view(key)] = seen[view(key)], true
		} else {
			for j := first; j < i && !twice; j++ {
				twice = bytes.Equal(key, c.key.valueBytes(j))
			}
		}
		if twice {
			return errors.New("column " + c.path + ": the map holds the same key twice")
		}
	}
	return c.endList()
}

// valueBytes gives the bytes that hold a value, or nil for a nested one.
func (c *column) valueBytes(i int) []byte {
	switch c.kind {
	case kindString, kindBinary:
		if c.w32[i] == c.w32[i+1] {
			return []byte{}
		}
		return c.bytes[c.w32[i]:c.w32[i+1]]
	case kindLong, kindDouble, kindTimestamp, kindTime:
		return arrow.GetBytes(c.w64[i : i+1])
	case kindDecimal:
		return arrow.GetBytes(c.w64[2*i : 2*i+2])
	case kindInt, kindFloat, kindDate:
		return arrow.GetBytes(c.w32[i : i+1])
	case kindBool, kindUUID, kindFixed:
		return c.bytes[i*c.size : (i+1)*c.size]
	}
	return nil
}

// truncate keeps the first n values at most.
func (c *column) truncate(n int) {
	for _, f := range c.fields {
		f.truncate(n)
	}
	n = min(n, c.n)
	c.n = n
	switch c.kind {
	case kindString, kindBinary:
		c.w32, c.bytes = c.w32[:n+1], c.bytes[:c.w32[n]]
	case kindList, kindMap:
		c.w32 = c.w32[:n+1]
		c.elem.truncate(int(c.w32[n]))
		if c.key != nil {
			c.key.truncate(int(c.w32[n]))
		}
	case kindLong, kindDouble, kindTimestamp, kindTime:
		c.w64 = c.w64[:n]
	case kindDecimal:
		c.w64 = c.w64[:2*n]
	case kindInt, kindFloat, kindDate:
		c.w32 = c.w32[:n]
	case kindBool, kindUUID, kindFixed:
		c.bytes = c.bytes[:n*c.size]
	}
	if n>>3 < len(c.nulls) {
		c.nulls = c.nulls[:n>>3+1]
		c.nulls[n>>3] &= 1<<(n&7) - 1
	}
}
