package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/stream"
)

type buffer [stream.ChunkSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

const (
	// longest leaves room for a line end after the largest record.
	longest = stream.MaxRecordSize + 2
	// rawKept is how much of a record past the limit its reject keeps.
	rawKept = stream.RawKept
)

// A cutter cuts the content of a file or a pipe into chunks of whole records. A call that ends
// with its context loses nothing, and the next one goes on.
type cutter struct {
	layouts     *decode.Layouts
	split, name string
	constants   []stream.Constant
	// fill reads as much as is at hand.
	fill func(ctx context.Context, p []byte) (int, error)
	// growing says that more may be written after the content's end.
	growing bool
	// size is how much is read for one chunk.
	size int

	framer decode.Framer
	// buf holds what was read beyond at. It lies in pooled, unless a long record has outgrown that.
	buf    []byte
	pooled *buffer
	// end is why there is no more to read.
	end error
	at  mark
	// seen is of the bytes before at.
	seen trail
	// closed says that the framer has seen the end.
	closed bool
	// torn counts the bytes at the start of buf that at has passed already: see mend.
	torn int
	// skip and refused are set while a record past the limit is passed over.
	skip    func([]byte) int
	refused *stream.Reject
}

func (s *Source) newCutter(split, name string, fill func(context.Context, []byte) (int, error)) *cutter {
	c := &cutter{layouts: s.layouts, split: split, name: name, constants: constantsOf(name), fill: fill, size: stream.ChunkSize}
	c.renew(nil)
	return c
}

// renew moves what is left to a buffer of its own.
func (c *cutter) renew(left []byte) {
	if len(left) >= stream.ChunkSize {
		c.pooled, c.buf = nil, bytes.Clone(left)
		return
	}
	c.pooled = buffers.Get().(*buffer)
	c.buf = append(c.pooled[:0], left...)
}

func (c *cutter) close() {
	if c.pooled != nil {
		buffers.Put(c.pooled)
	}
	c.pooled, c.buf = nil, nil
}

// last reports whether the content ends for good with buf.
func (c *cutter) last() bool { return c.end == io.EOF && !c.growing }

// done reports whether all of the content has been given out.
func (c *cutter) done() bool { return c.end == io.EOF && len(c.buf) == 0 && c.skip == nil }

// more reads on. It gives the reason why it cannot, which is io.EOF at a clean end.
func (c *cutter) more(ctx context.Context) error {
	if err := ctx.Err(); err != nil || c.end != nil {
		return err
	}
	limit := c.size
	for limit <= len(c.buf) {
		limit *= 4
	}
	if limit = min(limit, longest); limit > cap(c.buf) {
		c.buf = append(make([]byte, 0, limit), c.buf...)
	}
	n, err := c.fill(ctx, c.buf[len(c.buf):limit])
	c.buf = c.buf[:len(c.buf)+n]
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	c.end = err
	return nil
}

// begin finds the layout, and passes what comes before the first record. It gives io.EOF if the
// content is too short for that so far.
func (c *cutter) begin(ctx context.Context) error {
	for c.framer == nil {
		if err := c.more(ctx); err != nil {
			return err
		}
		framer, start, err := c.layouts.Begin(c.name, c.buf, c.last())
		switch {
		case err == nil:
			c.framer = framer
			c.pass(c.buf[:start])
			c.buf = c.buf[start:]
		case !errors.Is(err, decode.ErrShort):
			return err
		case c.last():
			return decode.ErrCutOff
		case c.end != nil:
			return c.end
		case len(c.buf) >= longest:
			return fmt.Errorf("its first record is longer than the limit of %d MiB; check --format", stream.MaxRecordSize>>20)
		}
	}
	return nil
}

// pass moves at over bytes that were in buf.
func (c *cutter) pass(data []byte) {
	data, c.torn = data[min(c.torn, len(data)):], max(c.torn-len(data), 0)
	if len(data) == 0 {
		return
	}
	c.at.advance(data)
	c.seen = trailOf(c.seen.inode, data)
	if _, ok := c.framer.(decode.TextFramer); ok {
		c.at.line += int64(bytes.Count(data, []byte{'\n'}))
	}
}

// jump goes on from a mark, where fill now begins, after the bytes before.
func (c *cutter) jump(at mark, before []byte) {
	c.at, c.seen, c.end, c.torn = at, trailOf(c.seen.inode, before), nil, int(at.open)
	c.buf = append(c.buf[:0], before[len(before)-c.torn:]...)
}

// mend deals with a last record that an earlier run took although nothing showed its end. If the
// record has grown since, and was a reject then, it is read again whole. If it may have become a row,
// it is now a reject, so that the difference can be seen. mend gives io.EOF if nothing is new.
func (c *cutter) mend(ctx context.Context, framer decode.TextFramer) error {
	blank := func(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }
	end := -1
	for c.end == nil && len(c.buf) < longest && (end < 0 || blank(c.buf[c.torn:])) {
		if err := c.more(ctx); err != nil {
			return err
		}
		end = framer.Skipper()(c.buf)
	}
	if end < c.torn {
		end = len(c.buf)
	}
	switch fate := framer.FateOf(c.buf[:c.torn]); {
	case c.end != nil && blank(c.buf[c.torn:]):
		return c.end
	case fate == decode.Whole || blank(c.buf[c.torn:end]):
		c.buf, c.torn = c.buf[c.torn:], 0
	case fate == decode.Doubtful:
		c.refuse(fmt.Sprintf("an earlier run loaded the first %d bytes of this line as a row, while it was still being written; "+
			"use --follow for files that grow", c.torn))
	}
	return nil
}

// refuse begins to pass over the record at the start of buf.
func (c *cutter) refuse(reason string) {
	c.skip = c.framer.(decode.TextFramer).Skipper()
	record := c.buf
	if end := c.framer.(decode.TextFramer).Skipper()(record[:min(len(record), rawKept)]); end >= 0 {
		record = bytes.TrimRight(record[:end], "\r\n")
	}
	c.refused = &stream.Reject{
		Raw: bytes.Clone(record[:min(len(record), rawKept)]), Split: c.split,
		Offset: c.at.offset - int64(c.torn), Line: c.at.line + 1, Reason: reason,
	}
}

// next gives the next chunk, after which reading stands at c.at. Its error is io.EOF when no whole
// record is left.
func (c *cutter) next(ctx context.Context) (*stream.Chunk, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	for {
		if c.closed && len(c.buf) == 0 {
			return nil, c.end
		}
		chunk, err := c.cut()
		switch {
		case chunk != nil || err != nil:
			return chunk, err
		case c.last() && len(c.buf) > 0:
			return nil, decode.ErrCutOff
		case c.end != nil:
			return nil, c.end
		}
		if err := c.more(ctx); err != nil {
			return nil, err
		}
	}
}

// frame gives the length of the records in buf. The last open bytes of them count only because the
// content ends there.
func (c *cutter) frame() (n, open int, layout stream.Layout, err error) {
	_, isText := c.framer.(decode.TextFramer)
	n, layout, err = c.framer.Cut(c.buf, c.last() && !isText)
	if err != nil || !isText || !c.last() {
		return n, 0, layout, err
	}
	if open, _, err = c.framer.Cut(c.buf[n:], true); err != nil {
		c.end = err // after the records before it
	}
	return n + open, open, layout, nil
}

// cut makes a chunk of what is in buf, if it can.
func (c *cutter) cut() (*stream.Chunk, error) {
	if c.skip != nil {
		return c.skipOn(), nil
	}
	n, open, layout, err := c.frame()
	if err != nil {
		return nil, err
	}
	if n == 0 {
		if len(c.buf) < longest {
			return nil, nil
		}
		reason := fmt.Sprintf("the record is longer than the limit of %d MiB", stream.MaxRecordSize>>20)
		if _, ok := c.framer.(decode.TextFramer); !ok {
			return nil, errors.New(reason)
		}
		c.refuse(reason + "; only its beginning is kept here")
		return c.skipOn(), nil
	}
	chunk := &stream.Chunk{
		Split: c.split, Data: c.buf[:n:n], Offset: c.at.offset - int64(c.torn), Line: c.at.line,
		Layout: layout, Constants: c.constants,
	}
	if pooled := c.pooled; pooled != nil {
		chunk.Release = func() { buffers.Put(pooled) }
	}
	c.pass(chunk.Data)
	c.at.open, c.closed = int64(open), c.last()
	if left := c.buf[n:]; len(left) > 0 || c.end == nil {
		c.renew(left)
	} else {
		c.pooled, c.buf = nil, nil
	}
	return chunk, nil
}

// skipOn drops what buf holds of a refused record, and gives its reject once it has ended.
func (c *cutter) skipOn() *stream.Chunk {
	end := c.skip(c.buf)
	if end < 0 && !c.last() {
		c.pass(c.buf)
		c.close()
		c.renew(nil)
		return nil
	}
	if end < 0 {
		end = len(c.buf)
	}
	c.pass(c.buf[:end])
	chunk := &stream.Chunk{Split: c.split, Rejects: []stream.Reject{*c.refused}}
	c.buf, c.skip, c.refused = c.buf[end:], nil, nil
	return chunk
}

// own gives a chunk that needs no release.
func own(chunk *stream.Chunk) *stream.Chunk {
	if len(chunk.Data) > stream.ChunkSize*7/8 { // it may as well keep the buffer
		chunk.Release = nil
		return chunk
	}
	chunk.Data = bytes.Clone(chunk.Data)
	if chunk.Release != nil {
		chunk.Release()
	}
	chunk.Release = nil
	return chunk
}

// headerOnly gives, for content without records, a chunk that tells its columns, if it has any.
func (c *cutter) headerOnly() []*stream.Chunk {
	if layout, ok := c.framer.(stream.Layout); ok && c.at.offset > 0 {
		return []*stream.Chunk{{Split: c.split, Layout: layout, Constants: c.constants}}
	}
	return nil
}
