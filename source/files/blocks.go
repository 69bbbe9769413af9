package files

import (
	"context"
	"io"

	"github.com/ingest-dev/ingest/decode"
)

// An object is fetched in ranges, many at a time, so that the store's latency is paid once.
const (
	blockSize   = 2 << 20
	blocksAhead = 12
	// filesAhead is how many objects are open, with their first block on its way, before their turn.
	filesAhead = 24
)

// blocks reads a file from an offset to its end.
type blocks struct {
	file *file
	// offset is that of the next byte to be read, and asked that of the next to be fetched.
	offset, asked int64
	coming        []*block
	ahead         int
}

type block struct {
	data []byte
	err  error
	done chan struct{}
}

func newBlocks(f *file, offset int64) *blocks {
	return &blocks{file: f, offset: offset, asked: offset}
}

// fetch has up to n blocks on their way.
func (b *blocks) fetch(n int) {
	for len(b.coming) < n && b.asked < b.file.size {
		size := int64(blockSize)
		if b.asked == 0 {
			size = decode.HeadSize // which came with the opening
		}
		next, offset := &block{data: make([]byte, min(size, b.file.size-b.asked)), done: make(chan struct{})}, b.asked
		b.coming, b.asked = append(b.coming, next), offset+int64(len(next.data))
		go func() {
			defer close(next.done)
			next.err = readAt(b.file.handle, next.data, offset)
		}()
	}
}

// Read gives io.EOF with the last bytes, which saves a small file a second chunk.
func (b *blocks) Read(p []byte) (n int, err error) {
	p = p[:min(int64(len(p)), b.file.size-b.offset)]
	switch {
	case len(p) == 0:
	case !b.file.remote():
		if err = readAt(b.file.handle, p, b.offset); err == nil {
			n = len(p)
		}
	default:
		// A look at the head costs no request; reading on soon has many in flight.
		b.fetch(max(b.ahead, 1))
		first := b.coming[0]
		select {
		case <-first.done:
		case <-b.file.abandoned:
			return 0, context.Canceled
		}
		if first.err != nil {
			return 0, first.err
		}
		n = copy(p, first.data)
		if first.data = first.data[n:]; len(first.data) == 0 {
			b.coming[0], b.coming, b.ahead = nil, b.coming[1:], min(2*b.ahead+2, blocksAhead)
		}
	}
	if b.offset += int64(n); err == nil && b.offset == b.file.size {
		err = io.EOF
	}
	return n, err
}
