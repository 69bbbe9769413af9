package decode

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// finish gives the first n values as Arrow data, over the column's own memory.
func (c *column) finish(n int) arrow.ArrayData {
	c.seek(n)
	validity, nulls := c.validity()
	buffers := append(make([]*memory.Buffer, 0, 3), validity)
	add := func(b []byte) { buffers = append(buffers, memory.NewBufferBytes(b)) }
	var children []arrow.ArrayData
	switch c.kind {
	case kindString, kindBinary:
		add(arrow.GetBytes(c.w32))
		add(c.bytes)
	case kindLong, kindDouble, kindTimestamp, kindTime, kindDecimal:
		add(arrow.GetBytes(c.w64))
	case kindInt, kindFloat, kindDate:
		add(arrow.GetBytes(c.w32))
	case kindUUID, kindFixed:
		add(c.bytes)
	case kindBool:
		c.packed = extend(c.packed[:0], (n+7)/8)
		for i, b := range c.bytes {
			c.packed[i>>3] |= b << (i & 7)
		}
		add(c.packed)
	case kindStruct:
		for _, f := range c.fields {
			children = append(children, f.finish(n))
		}
	case kindList:
		add(arrow.GetBytes(c.w32))
		children = append(children, c.elem.finish(c.elem.n))
	case kindMap:
		add(arrow.GetBytes(c.w32))
		pair := []arrow.ArrayData{c.key.finish(c.key.n), c.elem.finish(c.key.n)}
		children = append(children, c.entries(c.key.n, pair))
	case kindOther:
		return array.MakeArrayOfNull(memory.DefaultAllocator, c.arrowType, n).Data()
	}
	return array.NewData(c.arrowType, n, buffers, children, nulls, 0)
}

// entries joins a map's n keys and values.
func (c *column) entries(n int, pair []arrow.ArrayData) arrow.ArrayData {
	return array.NewData(c.arrowType.(*arrow.MapType).Elem(), n, []*memory.Buffer{nil}, pair, 0, 0)
}

// validity gives Arrow's bitmap, or nil if there are no nulls, and their number.
func (c *column) validity() (*memory.Buffer, int) {
	nulls := bitutil.CountSetBits(c.nulls, 0, min(c.n, 8*len(c.nulls)))
	if nulls == 0 {
		return nil, 0
	}
	c.valid = extend(c.valid[:0], (c.n+7)/8)
	copy(c.valid, c.nulls)
	for i, b := range c.valid {
		c.valid[i] = ^b
	}
	if rest := c.n & 7; rest != 0 {
		c.valid[len(c.valid)-1] &= 1<<rest - 1
	}
	return memory.NewBufferBytes(c.valid), nulls
}
