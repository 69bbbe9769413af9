package decode

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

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

// rows calls each for every row that is not blank. bad is the reason why the row cannot be read.
func (l *csvLayout) rows(data []byte, each func(cells []cell, span stream.Span, bad error) error) error {
	cells := make([]cell, 0, l.most)
	for start := 0; start < len(data); {
		var end, next int
		var bad error
		cells, end, next, bad = l.split(cells[:0], data, start)
		span := stream.Span{Start: int32(start), End: int32(end)}
		line := data[start:end]
		if start = next; bad == nil && isBlank(cells, data) || l.remarks.isHeader(line) {
			continue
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
		if err := each(cells, span, bad); err != nil {
			return err
		}
	}
	return nil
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
	}
	data := chunk.Data
	// plain says that the common types need none of value's rules.
	plain := !l.padded && len(l.nulls) == 0 && utf8.Valid(data)
	var buf []byte
	return l.rows(data, func(cells []cell, span stream.Span, bad error) error {
		row := d.row()
		buf = buf[:0]
		for i := 0; i < len(cells) && bad == nil; i++ {
			cell, c := cells[i], targets[i]
			if c != nil && plain && cell.end > cell.start && !cell.doubled {
				c.seek(row)
				if c.kind == kindString {
					c.pushBytes(data[cell.start:cell.end])
					continue
				}
				if c.kind <= kindDecimal && !l.columns[i].style.decimalComma {
					// The bytes that follow the cell let digits be read eight at a time.
					if n, end := readNumber(data, int(cell.start)); end == int(cell.end) {
						bad = c.appendNumber(n, data[cell.start:cell.end])
						continue
					}
				}
			}
			text, present := l.value(cell, data, &buf, c != nil && c.kind == kindString)
			switch {
			case !present:
			case c == nil:
				d.unknownText(d.root, l.columns[i].name, text, l.columns[i].style)
			default:
				c.seek(row)
				bad = c.appendText(text, l.columns[i].style)
			}
		}
		return d.endRow(span, bad)
	})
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

// spellings is what a column's first values prove about the way they are written.
type spellings uint8

const (
	provesComma spellings = 1 << iota
	provesPoint
	provesDay
	provesMonth
)

// learnStyles finds the decimal mark and the order of dates. What a column does not prove by
// itself it takes from the file's other columns, if they agree.
func (l *csvLayout) learnStyles() {
	proofs := make([]spellings, len(l.columns))
	var all spellings
	l.quotesAll = len(l.columns) > 1
	anyTyped := false
	_ = l.rows(l.head, func(cells []cell, _ stream.Span, bad error) error {
		for i := 0; i < len(cells) && bad == nil; i++ {
			l.quotesAll = l.quotesAll && cells[i].quoted
			text := trim(l.head[cells[i].start:cells[i].end])
			if len(text) > 0 && (isDigit(text[0]) || text[0] == '-') {
				anyTyped = true
				proofs[i] |= l.prove(text)
				all |= proofs[i]
			}
		}
		return nil
	})
	l.quotesAll = l.quotesAll && anyTyped // quotes around text alone are no sign
	for i, own := range proofs {
		mark, order := own&(provesComma|provesPoint), own&(provesDay|provesMonth)
		if mark == 0 && l.delimiter != ',' {
			mark = all & (provesComma | provesPoint)
		}
		if order == 0 {
			order = all & (provesDay | provesMonth)
		}
		style := &l.columns[i].style
		style.decimalComma = mark == provesComma || mark == 0 && l.delimiter == ';' && !bytes.Contains(l.head, []byte{'.'})
		switch order {
		case provesDay:
			style.order = dayFirst
		case provesMonth:
			style.order = monthFirst
		}
	}
	l.head = nil
}

// prove says what one value shows. 1,234 and 03/04/2026 show nothing.
func (l *csvLayout) prove(text []byte) spellings {
	var marks, groups int
	at := -1
	for i, b := range text {
		switch {
		case isDigit(b) || i == 0:
		case b == ',' || b == '.':
			if at >= 0 && text[at] == b {
				groups++
			}
			at, marks = i, marks+1
		case i <= 2 && (b == '/' || b == '-'):
			return l.proveOrder(text)
		case groups == 1 && marks == 2 && at <= 5:
			return l.proveOrder(text) // 31.01.2026 and a time
		default:
			return 0
		}
	}
	digits := bytes.TrimPrefix(text, []byte{'-'})
	switch {
	case at < 0 || at == len(text)-1:
		return 0
	case marks > 1 && groups == marks-1:
		return l.proveOrder(text)
	case marks == 1 && len(text)-at == 4 && len(digits) <= 7 && digits[0] != '0':
		return 0
	case text[at] == ',':
		return provesComma
	}
	return provesPoint
}

func (l *csvLayout) proveOrder(text []byte) spellings {
	switch m, _ := l.dates.readSpelled(text, unknownOrder, &dayCache{}); {
	case m.parts&provesDayFirst != 0:
		return provesDay
	case m.parts&provesMonthFirst != 0:
		return provesMonth
	}
	return 0
}
