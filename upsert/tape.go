package upsert

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/ingest-dev/ingest/internal/spill"
)

// An allowance is the memory that all tapes of an index share.
type allowance struct {
	limit int64
	used  atomic.Int64
}

// A tape keeps blocks of bytes in memory while the allowance lasts, and then in a temporary file.
// It is not safe for concurrent use.
type tape struct {
	memory       *allowance
	held, stored int64
	file         *spill.File
}

// A block is what one call of put has kept.
type block struct {
	data   []byte
	offset int64
	size   int
}

// put keeps a copy of data.
func (t *tape) put(data []byte) (b block, err error) {
	size := int64(len(data))
	if t.memory.used.Add(size) <= t.memory.limit {
		t.held += size
		return block{data: bytes.Clone(data), size: len(data)}, nil
	}
	t.memory.used.Add(-size)
	if t.file == nil {
		if t.file, err = spill.Create("ingest-*.keys"); err != nil {
			return b, diskError(err)
		}
	}
	b = block{offset: t.stored, size: len(data)}
	t.stored += size
	_, err = t.file.WriteAt(data, b.offset)
	return b, diskError(err)
}

// free ends the life of all blocks.
func (t *tape) free() {
	t.memory.used.Add(-t.held)
	if t.file != nil {
		t.file.Discard()
	}
	t.held, t.stored, t.file = 0, 0, nil
}

// load gives up to limit values of a block, from the one at index from. It reads into buf if it has to.
func load[T any](t *tape, b block, from, limit int, buf *[]T) ([]T, error) {
	size := int(unsafe.Sizeof(*new(T)))
	n := min(limit, b.size/size-from)
	if b.data != nil {
		return unsafe.Slice((*T)(unsafe.Pointer(&b.data[from*size])), n), nil
	}
	if cap(*buf) < n {
		*buf = make([]T, n)
	}
	values := (*buf)[:n]
	_, err := t.file.ReadAt(bytesOf(values), b.offset+int64(from*size))
	return values, diskError(err)
}

// bytesOf is the memory of values that hold no pointers.
func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

func diskError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep the upsert index on temporary disk: %w; point TMPDIR at a disk with room, or raise --memory", err)
}
