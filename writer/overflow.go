package writer

import (
	"bufio"
	"fmt"
	"io"
	"sync"

	"github.com/ingest-dev/ingest/internal/spill"
)

// An overflow is a writer's temporary file, made when first needed. Nothing in it outlives the writer.
type overflow struct {
	mu   sync.Mutex
	file *spill.File
	out  *bufio.Writer
	size int64
}

// An extent is a stretch of an overflow.
type extent struct{ offset, size int64 }

// add stores what write writes. The bytes stay buffered until they are read.
func (o *overflow) add(write func(io.Writer) error, size int) (e extent, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file == nil {
		if o.file, err = spill.Create("ingest-*.spill"); err != nil {
			return e, overflowError(err)
		}
		o.out = bufio.NewWriterSize(o.file, 128<<10)
	}
	e = extent{o.size, int64(size)}
	o.size += e.size
	return e, overflowError(write(o.out))
}

func (o *overflow) read(extents []extent) (io.Reader, error) {
	if len(extents) == 0 {
		return io.MultiReader(), nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	readers := make([]io.Reader, len(extents))
	for i, e := range extents {
		readers[i] = io.NewSectionReader(o.file, e.offset, e.size)
	}
	return io.MultiReader(readers...), overflowError(o.out.Flush())
}

func (o *overflow) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file == nil {
		return
	}
	o.file.Discard()
	o.file, o.out = nil, nil
}

func overflowError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep rows on temporary disk: %w; point TMPDIR at a disk with room, or raise --memory", err)
}
