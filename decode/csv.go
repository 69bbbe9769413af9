package decode

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ingest-dev/ingest/stream"
)

// A csvLayout is the dialect and the columns of one CSV or TSV file.
type csvLayout struct {
	dialect
	format  string
	columns []csvColumn
	// fewest and most bound a row's cells. They differ where delimiters trail the last column.
	fewest, most int
	// padded says that spaces around cells only line them up.
	padded  bool
	nulls   []string
	remarks remarks
	dates   *dateFormat

	// head holds the first rows until a worker has learned from them how values are spelled.
	head    []byte
	learned sync.Once
	// quotesAll says that every cell is quoted, so that "" is the only way to write a null.
	quotesAll bool
}

type csvColumn struct {
	name string
	// An unnamed column exists only if it has a value.
	unnamed bool
	style   textStyle
}

func (l *csvLayout) Format() string { return l.format }

// A rowReader takes a row's cells. bad is the reason why the row cannot be read.
type rowReader func(cells []cell, span stream.Span, bad error) error

// rows calls each for every row of data.
func (l *csvLayout) rows(data []byte, each rowReader) (err error) {
	cells := make([]cell, 0, l.most)
	for start := 0; start < len(data) && err == nil; {
		start, err = l.row(cells, data, start, each)
	}
	return err
}

// row calls each for the row at data[start:], unless it is blank, and gives the start of the next.
func (l *csvLayout) row(cells []cell, data []byte, start int, each rowReader) (int, error) {
	cells, end, next, bad := l.split(cells[:0], data, start)
	line := data[start:end]
	if bad == nil && isBlank(cells, data) || l.remarks.isHeader(line) {
		return next, nil
	}
	if n := len(l.columns); bad == nil && len(cells) != n {
		if len(cells) < l.fewest || len(cells) > l.most || len(cells) > n && cells[n].end > cells[n].start {
			bad = fmt.Errorf("the row has %d cells, but the file has %d columns separated by %q", len(cells), l.fewest, l.delimiter)
		}
		cells = cells[:min(len(cells), n)]
	}
	if bad == nil {
		bad = l.remarks.check(line, cells, data)
	}
	return next, each(cells, stream.Span{Start: int32(start), End: int32(end)}, bad)
}

// value gives a cell's text, or false for a null. Only a string can be blank.
func (l *csvLayout) value(c cell, data []byte, buf *[]byte, isString bool) ([]byte, bool) {
	text := c.text(data, buf)
	if !isString || l.padded && !c.quoted {
		text = trim(text)
	}
	if len(text) == 0 {
		return text, isString && c.quoted && !l.quotesAll
	}
	return text, len(l.nulls) == 0 || c.quoted && isString && !l.quotesAll || !slices.Contains(l.nulls, view(text))
}

func (l *csvLayout) decode(d *Decoder, chunk *stream.Chunk) error {
	l.learned.Do(l.learnStyles)
	targets := make([]*column, len(l.columns))
	for i, column := range l.columns {
		targets[i] = d.root.field(column.name)
		if targets[i] == nil && !column.unnamed && !d.shared.evolves() {
			d.shared.leaveOut(d.root, column.name)
		}
		if c := targets[i]; c != nil && c.fallback != nil {
			// An empty cell is a null, and not a missing field.
			defer func(fallback []byte) { c.fallback = fallback }(c.fallback)
			c.fallback = nil
		}
	}
	data := chunk.Data
	var buf []byte
	read := func(cells []cell, span stream.Span, bad error) error {
		buf = buf[:0]
		for i := 0; i < len(cells) && bad == nil; i++ {
			c, column := targets[i], &l.columns[i]
			text, present := l.value(cells[i], data, &buf, c != nil && c.kind == kindString)
			switch {
			case !present:
			case c == nil:
				d.unknownText(d.root, column.name, text, column.style)
			default:
				c.seek(d.row())
				bad = c.appendText(text, column.style)
			}
		}
		return d.endRow(span, bad)
	}
	if !l.allowsPlainRows() || !validUTF8(data) {
		return l.rows(data, read)
	}
	cells := make([]cell, 0, l.most)
	var err error
	for start := 0; start < len(data) && err == nil; {
		if end, next := l.plainRow(d, targets, data, start); next > 0 {
			err, start = d.endRow(stream.Span{Start: int32(start), End: int32(end)}, nil), next
		} else {
			d.dropRow()
			start, err = l.row(cells, data, start, read)
		}
	}
	return err
}

func (l *csvLayout) allowsPlainRows() bool {
	return !l.padded && len(l.nulls) == 0 && l.most == len(l.columns) && strings.IndexByte(delimiters, l.delimiter) >= 0
}

// appendLeading appends the value at data[i:] if its spelling shows its end, which it gives. Otherwise it gives i.
func (c *column) appendLeading(data []byte, i int, style textStyle) (int, error) {
	switch {
	case c.kind >= kindLong && c.kind <= kindDecimal:
		if n, end := readNumber(data, i); end >= 0 && !style.decimalComma {
			return end, c.appendNumber(n, data[i:end])
		}
	case c.kind == kindBool:
		if v, size := readLowerBool(data, i); size > 0 {
			c.pushBool(v)
			return i + size, nil
		}
	case c.kind == kindTimestamp && c.dates.layout == "":
		// A time without its zone might go on in another spelling, such as " UTC".
		if m, size := readISO(data[i:], &c.day); size > 0 && m.parts&hasZone != 0 && c.pushMoment(m) == "" {
			return i + size, nil
		}
	}
	return i, nil
}

// plainRow is the quick way: it finds and appends the cells of an ordinary row in one pass, in which
// a number's digits show its end. It gives the end of the row's text and the start of the next, or
// zeros as soon as anything needs the care of l.row.
func (l *csvLayout) plainRow(d *Decoder, targets []*column, data []byte, i int) (end, next int) {
	if end = bytes.IndexByte(data[i:], l.lineEnd); end <= 0 {
		return 0, 0
	}
	end, next = i+end, i+end+1
	for end > i && data[end-1] == '\r' {
		end--
	}
	if l.remarks.mayBe(data[i:end]) {
		return 0, 0
	}
	row, blank := d.row(), true
	for n, c := range targets {
		if i > end {
			return 0, 0
		}
		stop := l.delimiter
		if i == end || data[i] == stop {
			i++
			continue
		}
		if data[i] == '"' {
			stop, i = '"', i+1
		}
		if first := data[i]; first <= ' ' || first == '"' {
			return 0, 0 // the cell may be empty, blank or padded
		}
		start, style := i, l.columns[n].style
		var bad error
		if c != nil {
			if c.seek(row); c.kind == kindDouble && !style.decimalComma {
				if bits, size := readDouble(data, i); size > 0 {
					c.push64(bits)
					i += size
				}
			} else if c.kind != kindString {
				i, bad = c.appendLeading(data, i, style)
			}
		}
		if i == start {
			if i += bytes.IndexByte(data[i:end], stop); i < start {
				i = end
			}
			switch {
			case c == nil && (d.shared.evolves() || l.columns[n].unnamed):
				return 0, 0
			case c == nil:
			case c.kind == kindString:
				c.pushBytes(data[start:i])
			default:
				bad = c.appendText(data[start:i], style)
			}
		}
		if stop == '"' {
			if i == end || data[i] != '"' {
				return 0, 0
			}
			i++
		}
		if bad != nil || i < end && data[i] != l.delimiter {
			return 0, 0
		}
		i, blank = i+1, false
	}
	if blank || i != end+1 {
		return 0, 0
	}
	return end, next
}

func (l *csvLayout) infer(_ context.Context, root *shape, chunk *stream.Chunk) error {
	l.learned.Do(l.learnStyles)
	shapes := make([]*shape, len(l.columns))
	for i, column := range l.columns {
		s := root.field(column.name)
		var bad error
		if !column.unnamed {
			bad = s.keep()
		}
		if root.settle(bad) == nil {
			shapes[i] = s
		}
	}
	var buf []byte
	return l.rows(chunk.Data, func(cells []cell, _ stream.Span, bad error) error {
		buf = buf[:0]
		for i := 0; i < len(cells) && bad == nil; i++ {
			if s := shapes[i]; s != nil && !s.decided() {
				if text, present := l.value(cells[i], chunk.Data, &buf, false); present {
					bad = s.observeText(text, l.columns[i].style)
				}
			}
		}
		_ = root.settle(bad)
		return nil
	})
}
