package writer

import (
	"math/bits"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// A framer writes standard zstd frames (RFC 8878, section 3.1.1) without a search for repeats.
// Any bytes are right in any way of framing: the way decides only the size.
type framer struct {
	out []byte
	// last is where the newest block's header stands.
	last    int
	huffman huff0.Scratch
}

const (
	// The magic number, then: the content's size follows in four bytes, and the window is 128 KiB.
	frameHeader = "\x28\xb5\x2f\xfd\x80\x38"
	blockSize   = 64 << 10

	lastBlock, rawBlock, compressedBlock = 1, 0 << 1, 2 << 1
	// Literals' headers, in the forms with the widest sizes.
	rawLiterals, huffmanLiterals = 0 | 3<<2, 2 | 3<<2
)

// frame puts a page of eight bytes or more in out.
func (f *framer) frame(page []byte, e effort) {
	f.out = le.AppendUint32(append(f.out[:0], frameHeader...), uint32(len(page)))
	switch e {
	case coded:
		f.addCoded(page)
	case strided:
		f.addStrided(page)
	default:
		f.addRaw(page)
	}
	f.out[f.last] |= lastBlock
}

// put appends the low bytes of a number.
func (f *framer) put(size, number int) {
	f.out = le.AppendUint64(f.out, uint64(number))[:len(f.out)+size]
}

func (f *framer) beginBlock(kind, size int) {
	f.last = len(f.out)
	f.put(3, kind|size<<3)
}

func (f *framer) addRaw(data []byte) {
	for block := range slices.Chunk(data, blockSize) {
		f.beginBlock(rawBlock, len(block))
		f.out = append(f.out, block...)
	}
}

// addCoded writes blocks of literals in four Huffman streams, and no sequences.
func (f *framer) addCoded(data []byte) {
	// Saving a 64th of a KiB or more pays for the headers.
	f.huffman.Reuse, f.huffman.WantLogLess = huff0.ReusePolicyNone, 6
	for block := range slices.Chunk(data, blockSize) {
		codes, _, err := huff0.Compress4X(block, &f.huffman)
		if err != nil || len(block) < 1<<10 {
			f.addRaw(block)
			continue
		}
		f.beginBlock(compressedBlock, 5+len(codes)+1)
		f.put(5, huffmanLiterals|len(block)<<4|len(codes)<<22)
		f.out = append(append(f.out, codes...), 0)
	}
}

// leastRun words save more than their block's headers take.
const leastRun = 8

// addStrided gives a block to each run of words that differ from the word before only in their low bytes.
// Words are counted from the end, since levels come before a page's values.
func (f *framer) addStrided(data []byte) {
	done, at := 0, len(data)%8+8
	low, first := bestLow(data[at-8:]), true
	for at < len(data) {
		end, most := at, min(len(data), at+blockSize)
		if first {
			most = min(most, at+8*leastRun)
		}
		for high := le.Uint64(data[at-8:]) >> (8 * low); end < most && le.Uint64(data[end:])>>(8*low) == high; {
			end += 8
		}
		if end-at < 8*leastRun {
			at = end + 8
			continue
		}
		f.addRaw(data[done:at])
		f.addRun(data[at:end], low, first)
		done, at, first = end, end, false
	}
	f.addRaw(data[done:])
}

// bestLow chooses how many bytes of each word to keep. A repeat must be three bytes or longer.
func bestLow(words []byte) (best int) {
	const breakSize = 24 // a whole word, and the headers of two blocks
	var differing [9]int
	for i := 8; i < len(words); i += 8 {
		differing[(bits.Len64(le.Uint64(words[i:])^le.Uint64(words[i-8:]))+7)/8]++
	}
	breaks, least := differing[8]+differing[7], 0
	for low := 5; low >= 1; low-- {
		breaks += differing[low+1]
		if size := low*len(words)/8 + breaks*breakSize; best == 0 || size < least {
			best, least = low, size
		}
	}
	return best
}

// addRun writes a block whose sequences are all alike, and so take no bits: low literals, then the rest of the word
// from eight bytes back. A frame's first run has leastRun words and spells that offset, which later runs repeat.
func (f *framer) addRun(words []byte, low int, first bool) {
	const oneSymbolEach = 1<<6 | 1<<4 | 1<<2
	count, offsetCode, stream := len(words)/8, byte(0), "\x01"
	if first {
		offsetCode, stream = 3, "\xdb\xb6\x6d\x01" // 2^3 + 0b011 stands for 8
	}
	f.beginBlock(compressedBlock, 3+count*low+6+len(stream))
	f.put(3, rawLiterals|count*low<<4)
	literals := extend(&f.out, count*low+8)
	for i := range count {
		le.PutUint64(literals[i*low:], le.Uint64(words[i*8:]))
	}
	f.out = append(f.out[:len(f.out)-8], 0x80|byte(count>>8), byte(count), oneSymbolEach, byte(low), offsetCode, byte(8-low-3))
	f.out = append(f.out, stream...)
}
