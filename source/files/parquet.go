package files

import (
	"context"
	"io"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/stream"
)

const (
	// edgeSize is how much of each end of a Parquet file its fingerprint covers. The footer tells of
	// the rest.
	edgeSize = 1 << 20
	// prefetchSize bounds the row groups of objects that are held in memory. A larger one is fetched
	// piece by piece as it is decoded.
	prefetchSize = 64 << 20
)

// A window answers from memory the reads that lie within data.
type window struct {
	io.ReaderAt
	offset int64
	data   []byte
}

func (w window) ReadAt(p []byte, offset int64) (int, error) {
	if at := offset - w.offset; at >= 0 && at+int64(len(p)) <= int64(len(w.data)) {
		return copy(p, w.data[at:]), nil
	}
	return w.ReaderAt.ReadAt(p, offset)
}

// edges gives the mark of a Parquet file, and the file with the ends that were read for it.
func (f *file) edges() (mark, io.ReaderAt, error) {
	head := window{ReaderAt: f.handle, data: make([]byte, min(f.size, 2*edgeSize))}
	tail := window{ReaderAt: head, offset: f.size}
	if f.size > 2*edgeSize {
		head.data, tail.data, tail.offset = head.data[:edgeSize], head.data[edgeSize:], f.size-edgeSize
		tail.ReaderAt = head
	}
	m := mark{sum: uint64(f.size)}
	for _, w := range []window{head, tail} {
		if err := readAt(f.handle, w.data, w.offset); err != nil {
			return m, nil, err
		}
		m.advance(w.data)
	}
	return mark{sum: m.sum, head: wholeFile}, tail, nil
}

// A parquetFile is a Parquet file whose footer has been read.
type parquetFile struct {
	*decode.ParquetFile
	whole   mark
	content io.ReaderAt
}

func (f *file) openParquet() (*parquetFile, error) {
	whole, content, err := f.edges()
	if err != nil {
		return nil, err
	}
	footer, err := decode.OpenParquet(content, f.size)
	return &parquetFile{footer, whole, content}, err
}

// sampleParquet gives the file's columns, and as many rows as are asked for.
func (f *file) sampleParquet(rows int64) ([]*stream.Chunk, error) {
	footer, err := decode.OpenParquet(f.handle, f.size)
	if err != nil {
		return nil, err
	}
	if rows > 0 {
		f.hold()
	}
	return []*stream.Chunk{{Split: f.path, Layout: footer.Sample(f.handle, rows), Constants: constantsOf(f.name)}}, nil
}

// sendParquet sends a chunk for each row group, which a worker reads and decodes.
func (r *run) sendParquet(ctx context.Context, f *file, p *parquetFile) error {
	from := r.positions[f.path]
	at, _ := markOf(from)
	if at.offset > 0 && !at.sameBytes(p.whole) {
		return errReplaced
	}
	next, groups := p.whole, int64(p.RowGroups())
	if from.Offset == stream.End || groups == 0 {
		next.offset = groups
		return r.send(ctx, &stream.Chunk{Split: f.path}, next.position(f.stamp, true))
	}
	for group := at.offset; group < groups; group++ {
		content, release, err := r.fetchGroup(ctx, f, p, int(group))
		if err != nil {
			return err
		}
		chunk := &stream.Chunk{
			Split: f.path, Layout: p.RowGroup(content, int(group)), Offset: p.FirstRow(int(group)),
			Constants: constantsOf(f.name), Release: release,
		}
		next.offset = group + 1
		if err := r.send(ctx, chunk, next.position(f.stamp, next.offset == groups)); err != nil {
			return err
		}
		r.progress(f.size * next.offset / groups)
	}
	return nil
}

// fetchGroup gives what a row group is read from. That of an object is downloaded first, lest a
// worker wait for each of its columns in turn.
func (r *run) fetchGroup(ctx context.Context, f *file, p *parquetFile, group int) (content io.ReaderAt, release func(), err error) {
	start, end := p.Extent(group)
	if !f.remote() || f.size <= 2*edgeSize || end-start > prefetchSize {
		f.hold()
		return p.content, f.release, nil
	}
	if err := r.prefetched.Acquire(ctx, end-start); err != nil {
		return nil, nil, err
	}
	if f.raw == nil || f.raw.offset > start || start-f.raw.offset > blockSize {
		f.raw = newBlocks(f, start)
		f.raw.ahead = blocksAhead
	}
	w := window{ReaderAt: p.content, offset: f.raw.offset, data: make([]byte, end-f.raw.offset)}
	if _, err := io.ReadFull(f.raw, w.data); err != nil {
		r.prefetched.Release(end - start)
		return nil, nil, err
	}
	f.hold()
	return w, func() { r.prefetched.Release(end - start); f.release() }, nil
}
