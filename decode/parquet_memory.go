package decode

import (
	"math/bits"
	"sync"
	"unsafe"
)

// recycler is an Arrow allocator that uses freed buffers again. The Parquet reader makes every batch
// anew, which would otherwise keep the garbage collector as busy as the decoding.
type recycler struct {
	// pools holds, at n, the first bytes of buffers whose capacity is 1<<n.
	pools [bits.UintSize]sync.Pool
}

var recycled recycler

// Allocate gives zeroed memory. Go aligns a size that is a power of two as Arrow likes it.
func (r *recycler) Allocate(size int) []byte {
	class := bits.Len(uint(max(size, 64) - 1))
	first, ok := r.pools[class].Get().(*byte)
	if !ok {
		return make([]byte, size, 1<<class)
	}
	b := unsafe.Slice(first, 1<<class)[:size]
	clear(b)
	return b
}

func (r *recycler) Reallocate(size int, b []byte) []byte {
	if size <= cap(b) {
		clear(b[min(len(b), size):size])
		return b[:size]
	}
	larger := r.Allocate(size)
	copy(larger, b)
	r.Free(b)
	return larger
}

func (r *recycler) Free(b []byte) {
	if bits.OnesCount(uint(cap(b))) == 1 {
		r.pools[bits.TrailingZeros(uint(cap(b)))].Put(unsafe.SliceData(b))
	}
}
