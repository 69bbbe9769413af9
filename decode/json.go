package decode

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/ingest-dev/ingest/stream"
)

var errRecordSize = fmt.Errorf("the record is larger than the limit of %d MiB", stream.MaxRecordSize>>20)

const byteOrderMark = "\xef\xbb\xbf"

// recordStart passes white space and a byte-order mark, which joined files have on any line.
func recordStart(b []byte, i int) int {
	if at(b, i) == '{' {
		return i
	}
	if bytes.HasPrefix(b[i:], []byte(byteOrderMark)) {
		i += len(byteOrderMark)
	}
	return skipSpace(b, i)
}

// jsonLines is one object on each line. Blank lines are passed over.
type jsonLines struct{}

func (jsonLines) Format() string { return "json" }

// lines gives the lines that are not blank, without their endings.
func lines(data []byte) iter.Seq2[stream.Span, []byte] {
	return func(yield func(stream.Span, []byte) bool) {
		data := slices.Clip(data)
		for start, next := 0, 0; start < len(data); start = next {
			end := len(data)
			if size := bytes.IndexByte(data[start:], '\n'); size >= 0 {
				end = start + size
			}
			if next = end + 1; end > start && data[end-1] == '\r' {
				end--
			}
			line := data[start:end]
			if first := recordStart(line, 0); first < len(line) && !yield(stream.Span{Start: int32(start), End: int32(end)}, line[first:]) {
				return
			}
		}
	}
}

func (jsonLines) decode(d *Decoder, chunk *stream.Chunk) error {
	p := &d.root.shape.tree.json
	for span, line := range lines(chunk.Data) {
		bad := errRecordSize
		if len(line) <= stream.MaxRecordSize {
			bad = p.whole(line, p.record(line, 0))
		}
		if err := d.endRow(span, bad); err != nil {
			return err
		}
	}
	return nil
}

func (jsonLines) infer(_ context.Context, root *shape, chunk *stream.Chunk) error {
	p := &root.tree.json
	for _, line := range lines(chunk.Data) {
		_ = root.settle(p.whole(line, p.observe(root, line, 0)))
	}
	return nil
}

// jsonValues is objects that need not keep to lines: the elements of an array, or objects one
// after another. A chunk holds whole objects. White space, commas and the array's own brackets
// may stand between them.
type jsonValues struct{}

func (jsonValues) Format() string { return "json" }

// eachValue calls read with the bytes from each value on; read gives the value's length, or -1.
// Then it calls end with the value's span, and the reason why it is refused, if it is.
func (p *parser) eachValue(data []byte, read func(b []byte) int, end func(stream.Span, error) error) error {
	data = slices.Clip(data)
	for i := recordStart(data, 0); i < len(data); i = recordStart(data, i) {
		if c := data[i]; c == ',' || c == '[' || c == ']' {
			i++
			continue
		}
		var bad error
		size := read(data[i:])
		if size < 0 {
			bad, size = p.err, brokenSize(data[i:])
		}
		if size > stream.MaxRecordSize {
			bad = errRecordSize
		}
		if err := end(stream.Span{Start: int32(i), End: int32(i + size)}, bad); err != nil {
			return err
		}
		i += size
	}
	return nil
}

// brokenSize finds the end of a value that may not be valid: where its braces balance, or before
// a brace that begins a line and cannot be a part of it.
func brokenSize(b []byte) int {
	depth, quoted, last := 0, false, byte(0)
	for i := 0; i < len(b); i++ {
		c := b[i]
		switch {
		case quoted && c == '\\':
			i++
		case quoted:
			quoted = c != '"' && c != '\n'
		case c == '"':
			quoted = true
		case i > 0 && depth == 0 && (c == ',' || c == ']' || c == '{' || c == '\n'):
			return i
		case c == '{' && i > 0 && b[i-1] == '\n' && last != ':' && last != ',' && last != '[':
			return i - 1
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth <= 0 {
				return i + 1
			}
		}
		if !isSpace(c) {
			last = c
		}
	}
	return len(b)
}

func (jsonValues) decode(d *Decoder, chunk *stream.Chunk) error {
	p := &d.root.shape.tree.json
	return p.eachValue(chunk.Data, func(b []byte) int { return p.record(b, 0) }, d.endRow)
}

func (jsonValues) infer(_ context.Context, root *shape, chunk *stream.Chunk) error {
	p := &root.tree.json
	return p.eachValue(chunk.Data, func(b []byte) int { return p.observe(root, b, 0) }, func(_ stream.Span, bad error) error {
		_ = root.settle(bad)
		return nil
	})
}
