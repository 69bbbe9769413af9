package writer

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"
)

// A dictionary numbers distinct values in order of first sight. Between resets its values have one width: 4, 8, or 0 for varying.
//
// Values are numbered a run at a time, in two passes. The first looks only at each value's own slot, and has no
// branch to mispredict, so the processor waits for many cache misses at once. The second probes for the rest.
type dictionary struct {
	// slots is an open-addressed table of a value's number plus one, at most half full.
	slots []int32
	count int
	// plain holds the values as a PLAIN page does. Those of varying width are plain[offsets[i]+4 : offsets[i+1]].
	plain   []byte
	offsets []int32
	hashes  []uint32 // of the values of varying width
	// expected is the count before the last reset, for which the table is sized at once.
	expected int
}

// runLength is how many values take each pass together.
const runLength = 256

func (d *dictionary) reset() {
	*d = dictionary{slots: d.slots[:0], plain: d.plain[:0], offsets: d.offsets[:0], hashes: d.hashes[:0], expected: d.count}
}

func (d *dictionary) held() int { return cap(d.plain) + 4*(cap(d.slots)+cap(d.offsets)+cap(d.hashes)) }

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

// slotsFor keeps a small table sparse, since a collision costs a mispredicted branch.
func slotsFor(count int) int { return max(min(4*count, 16<<10), 2*count) }

// makeRoom sees to it that the table can take more values.
func (d *dictionary) makeRoom(more int, hash func(number int) uint32) {
	if len(d.slots) >= max(slotsFor(d.count), 2*(d.count+more)) {
		return
	}
	slots := sized(&d.slots, 1<<bits.Len(uint(max(slotsFor(d.count+more), slotsFor(d.expected))-1)))
	clear(slots)
	d.plain = slices.Grow(d.plain, len(d.plain)) // append alone would grow it in many small steps
	for number := range d.count {
		at := int(hash(number)) & (len(slots) - 1)
		for slots[at] != 0 {
			at = (at + 1) & (len(slots) - 1)
		}
		slots[at] = int32(number + 1)
	}
}

func hashWord(word uint64) uint32 {
	hi, lo := bits.Mul64(word^0x2D358DCCAA6C78A5, 0x9E3779B97F4A7C15)
	return uint32(hi ^ lo)
}

func numberWords[T uint32 | uint64](d *dictionary, words []T, numbers []int32) {
	known := arrow.GetData[T](d.plain)
	for run := range slices.Chunk(words, runLength) {
		d.makeRoom(len(run), func(number int) uint32 { return hashWord(uint64(known[number])) })
		d.plain = slices.Grow(d.plain, len(arrow.GetBytes(run)))
		known = arrow.GetData[T](d.plain[:cap(d.plain)])
		slots := d.slots
		guessWords(slots, known, run, numbers)
		for i, word := range run {
			if numbers[i] >= 0 {
				continue
			}
			at := int(hashWord(uint64(word))) & (len(slots) - 1)
			for slots[at] != 0 && known[slots[at]-1] != word {
				at = (at + 1) & (len(slots) - 1)
			}
			if slots[at] == 0 {
				known[d.count] = word
				d.count++
				slots[at] = int32(d.count)
			}
			numbers[i] = slots[at] - 1
		}
		d.plain, numbers = d.plain[:len(arrow.GetBytes(known[:d.count]))], numbers[len(run):]
	}
}

// guessWords numbers the words that are in their own slot. The others get -1.
func guessWords[T uint32 | uint64](slots []int32, known, run []T, numbers []int32) {
	numbers = numbers[:len(run)]
	for i, word := range run {
		number := slots[int(hashWord(uint64(word)))&(len(slots)-1)] - 1
		differs := int64(known[number&^(number>>31)] ^ word)
		numbers[i] = number | int32((differs|-differs)>>63)
	}
}

// A spanRun is values of varying width, data[starts[i]:ends[i]], with what the first pass finds of them.
type spanRun struct {
	data                  []byte
	starts, ends, numbers []int32
	hashes                [runLength]uint32
}

func (d *dictionary) numberSpans(data []byte, starts, ends, numbers []int32) {
	if len(d.offsets) == 0 {
		d.offsets = append(d.offsets, 0)
	}
	r := spanRun{data: data}
	for from := 0; from < len(starts); from += runLength {
		to := min(from+runLength, len(starts))
		r.starts, r.ends, r.numbers = starts[from:to], ends[from:to], numbers[from:to]
		d.makeRoom(to-from, func(number int) uint32 { return d.hashes[number] })
		d.guessSpans(&r)
		for i, number := range r.numbers {
			if number < 0 {
				r.numbers[i] = d.probeSpan(data[r.starts[i]:r.ends[i]], r.hashes[i])
			}
		}
	}
}

// guessSpansPortably hashes the values, and numbers those that are in their own slot. The others get -1.
func (d *dictionary) guessSpansPortably(r *spanRun) {
	for i, start := range r.starts {
		r.hashes[i] = uint32(xxh3.Hash(r.data[start:r.ends[i]]))
		r.numbers[i] = d.slots[int(r.hashes[i])&(len(d.slots)-1)] - 1
	}
	for i, number := range r.numbers {
		if number >= 0 && string(d.entry(number, 0)[4:]) != string(r.data[r.starts[i]:r.ends[i]]) {
			r.numbers[i] = -1
		}
	}
}

// probeSpan finds or adds a value.
func (d *dictionary) probeSpan(value []byte, hash uint32) int32 {
	at := int(hash) & (len(d.slots) - 1)
	for ; d.slots[at] != 0; at = (at + 1) & (len(d.slots) - 1) {
		if number := d.slots[at] - 1; d.hashes[number] == hash && string(d.entry(number, 0)[4:]) == string(value) {
			return number
		}
	}
	d.count++
	d.slots[at] = int32(d.count)
	d.plain = append(le.AppendUint32(d.plain, uint32(len(value))), value...)
	d.offsets, d.hashes = append(d.offsets, int32(len(d.plain))), append(d.hashes, hash)
	return int32(d.count - 1)
}
