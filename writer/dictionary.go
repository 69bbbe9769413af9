package writer

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"
)

// A dictionary numbers distinct values in order of first sight. Between resets its values have one width: 4, 8, or 0 for varying.
type dictionary struct {
	// slots is an open-addressed table of a value's number plus one, at most half full.
	slots []int32
	count int
	// plain holds the values as a PLAIN page does. Those of varying width are plain[offsets[i]+4 : offsets[i+1]].
	plain   []byte
	offsets []int32
}

const firstSlots = 64

func (d *dictionary) reset() {
	d.slots, d.count, d.plain, d.offsets = d.slots[:0], 0, d.plain[:0], d.offsets[:0]
}

func (d *dictionary) held() int { return 4*cap(d.slots) + cap(d.plain) + 4*cap(d.offsets) }

// number sets numbers[i] to the number of the vector's i-th value.
func (d *dictionary) number(v *vector, width int, numbers []int32) {
	switch width {
	case 4:
		numberWords(d, arrow.GetData[uint32](v.data), numbers)
	case 8:
		numberWords(d, arrow.GetData[uint64](v.data), numbers)
	default:
		d.numberSpans(v.data, v.starts, v.ends, numbers)
	}
}

// entry returns a value as a PLAIN page holds it.
func (d *dictionary) entry(number int32, width int) []byte {
	if width > 0 {
		return d.plain[int(number)*width:][:width]
	}
	return d.plain[d.offsets[number]:d.offsets[number+1]]
}

// rehash makes room for more values.
func (d *dictionary) rehash(hash func(number int32) uint64) {
	size := max(firstSlots, 2*len(d.slots))
	slots := sized(&d.slots, size)
	clear(slots)
	d.plain = slices.Grow(d.plain, len(d.plain)) // append alone would grow it in many small steps
	for number := range int32(d.count) {
		at := int(hash(number)) & (size - 1)
		for slots[at] != 0 {
			at = (at + 1) & (size - 1)
		}
		slots[at] = number + 1
	}
}

// crowded keeps a small table sparse, since a collision costs a mispredicted branch.
func (d *dictionary) crowded() bool {
	return 2*d.count >= len(d.slots) || 8*d.count > len(d.slots) && len(d.slots) < 1024
}

func hashWord(word uint64) uint64 {
	hi, lo := bits.Mul64(word^0x2D358DCCAA6C78A5, 0x9E3779B97F4A7C15)
	return hi ^ lo
}

func numberWords[T uint32 | uint64](d *dictionary, words []T, numbers []int32) {
	known := arrow.GetData[T](d.plain)
	hash := func(number int32) uint64 { return hashWord(uint64(known[number])) }
	if len(d.slots) == 0 {
		d.rehash(hash)
	}
	slots := d.slots
	numbers = numbers[:len(words)]
	for i, word := range words {
		at := int(hashWord(uint64(word))) & (len(slots) - 1)
		for slots[at] != 0 && known[slots[at]-1] != word {
			at = (at + 1) & (len(slots) - 1)
		}
		if numbers[i] = slots[at] - 1; numbers[i] >= 0 {
			continue
		}
		numbers[i] = int32(d.count)
		d.count++
		slots[at] = int32(d.count)
		d.plain = append(d.plain, arrow.GetBytes(words[i:i+1])...)
		if known = arrow.GetData[T](d.plain); d.crowded() {
			d.rehash(hash)
			slots = d.slots
		}
	}
}

func (d *dictionary) numberSpans(data []byte, starts, ends, numbers []int32) {
	hash := func(number int32) uint64 { return xxh3.Hash(d.entry(number, 0)[4:]) }
	if len(d.slots) == 0 {
		d.offsets = append(d.offsets, 0)
		d.rehash(hash)
	}
	slots := d.slots
	ends, numbers = ends[:len(starts)], numbers[:len(starts)]
	for i, start := range starts {
		value := data[start:ends[i]]
		at := int(xxh3.Hash(value)) & (len(slots) - 1)
		for n := slots[at]; n != 0 && string(d.plain[d.offsets[n-1]+4:d.offsets[n]]) != string(value); n = slots[at] {
			at = (at + 1) & (len(slots) - 1)
		}
		if numbers[i] = slots[at] - 1; numbers[i] >= 0 {
			continue
		}
		numbers[i] = int32(d.count)
		d.count++
		slots[at] = int32(d.count)
		d.plain = append(le.AppendUint32(d.plain, uint32(len(value))), value...)
		d.offsets = append(d.offsets, int32(len(d.plain)))
		if d.crowded() {
			d.rehash(hash)
			slots = d.slots
		}
	}
}
