package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/minio/crc64nvme"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/storage"
)

// errReplaced says that a file is no longer the one that was listed, so that it must be listed again.
var errReplaced = errors.New("the file was replaced while it was being read")

// A file is an open file, up to the size that it had when it was opened.
type file struct {
	entry
	source *Source
	handle iceio.File
	magic  []byte

	raw *blocks
	// text gives the content from where seek left it.
	text     io.Reader
	inflater *inflater

	// detach keeps the file's requests going after the context that opened it has ended.
	detach func() bool
	// abandoned is closed when that context ends.
	abandoned <-chan struct{}
	cancel    func()
	users     atomic.Int32
	closed    sync.Once
}

// open opens a listed file. It may have grown since, but must not be another.
func (s *Source) open(ctx context.Context, e *entry) (*file, error) {
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &file{source: s, cancel: cancel, detach: context.AfterFunc(ctx, cancel), abandoned: ctx.Done()}
	f.users.Store(1)
	var err error
	if f.handle, err = s.store.FS(own).Open(e.path); err != nil {
		f.detach()
		cancel()
		if errors.Is(err, fs.ErrNotExist) {
			err = errReplaced
		}
		return nil, err
	}
	info, err := f.handle.Stat()
	if err == nil {
		f.entry = *newEntry(e.path, e.name, info)
		f.magic = make([]byte, min(f.size, magicSize))
		err = readAt(f.handle, f.magic, 0)
	}
	if err == nil && f.inode != e.inode {
		err = errReplaced
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// readAt reads bytes that the file had when it was opened.
func readAt(r io.ReaderAt, p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	if n == len(p) {
		return nil
	}
	if err == io.EOF || errors.Is(err, storage.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return errReplaced
	}
	return err
}

func (f *file) isParquet() bool {
	return f.size > 0 && !isGzip(f.magic) && !isZstd(f.magic) && f.source.layouts.FormatOf(f.name, f.magic) == decode.Parquet
}

func (f *file) isPlain() bool { return f.source.isPlain(f.magic) || decode.BinaryFormat(f.magic) != "" }

// seek makes text begin at an offset, which must be 0 unless the file is plain.
func (f *file) seek(offset int64) (err error) {
	if f.raw == nil || f.raw.offset != offset {
		f.raw = newBlocks(f, offset)
	}
	if f.text = f.raw; f.isPlain() {
		return checkMagic(f.magic)
	}
	if f.inflater == nil {
		f.inflater = inflaters.Get().(*inflater)
	}
	f.text, err = f.source.text(f.raw, f.inflater)
	return err
}

// fill reads until p is full. Only a clean end gives io.EOF.
func (f *file) fill(_ context.Context, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = f.text.Read(p[n:])
		n += more
	}
	return n, err
}

// sumTo reads on from m to an offset. It gives false if the content ends before that.
func (f *file) sumTo(ctx context.Context, m *mark, offset int64, each func([]byte)) (bool, error) {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for m.offset < offset {
		n, err := f.fill(ctx, buf[:min(int64(len(buf)), offset-m.offset)])
		m.advance(buf[:n])
		if each != nil {
			each(buf[:n])
		}
		if err == io.EOF || errors.Is(err, decode.ErrCutOff) {
			break
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return false, err
		}
	}
	return m.offset == offset, nil
}

// resume makes text begin at a mark, and gives the bytes just before it, the open ones included.
// It gives false if the file
// does not begin with what the mark sums up. stamp and seen are from when the mark was made.
func (f *file) resume(ctx context.Context, at mark, stamp uint64, seen trail) (before []byte, ok bool, err error) {
	lookBack := max(int(at.open), headSize)
	if f.isPlain() && f.size < at.offset {
		return nil, false, nil
	}
	if f.isPlain() && (stamp == f.stamp || seen.inode != 0 && seen.inode == f.inode) {
		head := make([]byte, min(at.offset, headSize))
		before = make([]byte, min(at.offset, int64(lookBack)))
		if err := errors.Join(readAt(f.handle, head, 0), readAt(f.handle, before, at.offset-int64(len(before)))); err != nil {
			return nil, false, err
		}
		sum := crc64nvme.Checksum(head)
		if stamp == f.stamp || (sum == at.head || sum == at.sum) && crc64nvme.Checksum(before[len(before)-seen.size:]) == seen.sum {
			return before, true, f.seek(at.offset)
		}
		return nil, false, nil
	}
	if err := f.seek(0); err != nil {
		return nil, false, err
	}
	var m mark
	keep := func(piece []byte) {
		piece = piece[max(len(piece)-lookBack, 0):]
		before = append(before[max(len(before)+len(piece)-lookBack, 0):], piece...)
	}
	for _, offset := range []int64{min(at.offset, headSize), at.offset} {
		if ok, err = f.sumTo(ctx, &m, offset, keep); !ok || m.head != at.head {
			return nil, false, err
		}
	}
	return before, m.sameBytes(at), nil
}

// hold keeps the file open for a chunk, until the chunk calls release or the source is closed.
func (f *file) hold() {
	f.detach()
	f.users.Add(1)
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	f.source.held[f] = true
}

func (f *file) release() {
	if f.users.Add(-1) > 0 {
		return
	}
	f.source.mu.Lock()
	delete(f.source.held, f)
	f.source.mu.Unlock()
	_ = f.close() // nothing was written
}

func (f *file) close() (err error) {
	f.closed.Do(func() {
		f.detach()
		f.cancel()
		if f.inflater != nil {
			inflaters.Put(f.inflater)
		}
		err = f.handle.Close()
	})
	return err
}
