package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/ingest-dev/ingest/stream"
)

// An avroReader reads Avro's binary encoding.
//
//   - It never reads past its data, and allocates nothing by a length that the data gives.
//   - After its first failure every read gives zero, so callers look at bad once, at the end.
//   - Its work is bounded by the data's size: items that take no bytes are counted against spare.
type avroReader struct {
	data  []byte
	at    int
	spare int
	bad   error
}

// spareItems is how many items a record may have beyond one for each of its bytes.
const spareItems = 256

func newAvroReader(data []byte) avroReader {
	return avroReader{data: data, spare: len(data) + spareItems}
}

func notAvro(why string) error {
	return errors.New("the record does not match its Avro schema: " + why)
}

var (
	errAvroShort  = notAvro("it ends too early")
	errAvroLong   = notAvro("bytes are left over at its end")
	errAvroNumber = notAvro("a number is out of its type's range")
	errAvroIndex  = notAvro("it names a branch or a symbol that the schema lacks")
	errAvroItems  = notAvro("it counts more items than it has bytes")
	errAvroText   = errors.New("the record holds a string that " + causeEncoding)
	errAvroSize   = fmt.Errorf("the record's values are past the limit of %d MiB", stream.MaxRecordSize>>20)
)

func (r *avroReader) fail(why error) {
	if r.at = len(r.data); r.bad == nil {
		r.bad = why
	}
}

// end gives the reason to reject a record that should have used up the data: that it is broken or,
// failing that, the reason that its values gave.
func (r *avroReader) end(refused error) error {
	if refused == nil && r.at < len(r.data) {
		r.fail(errAvroLong)
	}
	if r.bad != nil {
		return r.bad
	}
	return refused
}

func (r *avroReader) long() int64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		u := int64(r.data[r.at])
		r.at++
		return u>>1 ^ -(u & 1)
	}
	if r.at+8 <= len(r.data) {
		w := binary.LittleEndian.Uint64(r.data[r.at:])
		if ends := ^w & highs; ends != 0 {
			// Drop what follows the last byte, then close the gaps that the high bits leave.
			r.at += bits.TrailingZeros64(ends)>>3 + 1
			w &= (ends ^ (ends - 1)) &^ highs
			w = w&0x007f007f007f007f | w&0x7f007f007f007f00>>1
			w = w&0x00003fff00003fff | w&0x3fff00003fff0000>>2
			w = w&0x000000000fffffff | w&0x0fffffff00000000>>4
			return int64(w>>1) ^ -int64(w&1)
		}
	}
	var u uint64
	for at, shift := r.at, uint(0); at < len(r.data); shift += 7 {
		b := r.data[at]
		at++
		if shift == 63 && b > 1 {
			r.fail(errAvroNumber)
			return 0
		}
		if u |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			r.at = at
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	r.fail(errAvroShort)
	return 0
}

// integer reads an int or a long.
func (r *avroReader) integer(t *writerType) int64 {
	v := r.long()
	if t.wire == wireInt && v != int64(int32(v)) {
		r.fail(errAvroNumber)
	}
	return v
}

func (r *avroReader) take(n int64) []byte {
	if uint64(n) > uint64(len(r.data)-r.at) {
		r.fail(errAvroShort)
		return nil
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at]
}

// bytes reads a string, bytes or a fixed.
func (r *avroReader) bytes(t *writerType) []byte {
	if t.wire == wireFixed {
		return r.take(int64(t.size))
	}
	return r.take(r.long())
}

func (r *avroReader) bool() bool {
	b := r.take(1)
	if len(b) == 1 && b[0] > 1 {
		r.fail(errAvroNumber)
	}
	return len(b) == 1 && b[0] == 1
}

// float reads a float or a double, and gives its size in bits.
func (r *avroReader) float(t *writerType) (float64, int) {
	if t.wire == wireFloat {
		if b := r.take(4); len(b) == 4 {
			return float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32
		}
	} else if b := r.take(8); len(b) == 8 {
		return math.Float64frombits(binary.LittleEndian.Uint64(b)), 64
	}
	return 0, 64
}

// index reads which of n branches or symbols follows. It gives -1 after a failure.
func (r *avroReader) index(n int) int {
	i := r.long()
	if uint64(i) >= uint64(n) {
		r.fail(errAvroIndex)
	}
	if r.bad != nil {
		return -1
	}
	return int(i)
}

func (r *avroReader) symbol(t *writerType) []byte {
	if i := r.index(len(t.symbols)); i >= 0 {
		return t.symbols[i]
	}
	return nil
}

// branch reads the type of a union's value. For other types it gives the type itself.
func (r *avroReader) branch(t *writerType) *writerType {
	if t.wire != wireUnion {
		return t
	}
	if i := r.index(len(t.fields)); i >= 0 {
		return t.fields[i].typ
	}
	return nullType
}

// more reports whether an array or a map has another item. left, which starts at 0, counts those of
// the present block.
func (r *avroReader) more(left *int64) bool {
	if *left == 0 {
		if *left = r.long(); *left < 0 {
			*left = -*left
			r.long() // the block's size in bytes
		}
		if uint64(*left) > uint64(r.spare) {
			r.fail(errAvroItems)
			return false
		}
		r.spare -= int(*left)
	}
	*left--
	return *left >= 0 && r.bad == nil
}

// decimal reads the unscaled value and the scale of a type that means a decimal.
func (r *avroReader) decimal(t *writerType) (unscaled []byte, scale int) {
	switch {
	case t.meaning == meansDecimal:
		return r.bytes(t), t.scale
	case t.wire == wireRecord:
		scale = int(r.integer(intType))
		return r.take(r.long()), scale
	}
	inner := newAvroReader(r.bytes(t))
	unscaled, scale = inner.take(inner.long()), int(inner.integer(intType))
	if bad := inner.end(nil); bad != nil {
		r.fail(bad)
	}
	return unscaled, scale
}

var intType = &writerType{wire: wireInt}

// skip passes over a value that lies depth levels down.
func (r *avroReader) skip(t *writerType, depth int) {
	if depth > stream.MaxNesting {
		r.fail(errNesting)
	}
	if r.bad != nil {
		return
	}
	switch t = r.branch(t); t.wire {
	case wireBool:
		r.bool()
	case wireInt, wireLong, wireEnum:
		r.long()
	case wireFloat, wireDouble:
		r.float(t)
	case wireString, wireBytes, wireFixed:
		r.bytes(t)
	case wireRecord:
		for _, f := range t.fields {
			r.skip(f.typ, depth+1)
		}
	case wireArray, wireMap:
		for left := int64(0); r.more(&left); {
			if t.wire == wireMap {
				r.take(r.long())
			}
			r.skip(t.elem, depth+1)
		}
	}
}
