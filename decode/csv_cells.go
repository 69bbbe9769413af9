package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/ingest-dev/ingest/stream"
)

// A dialect is how a CSV file separates cells and rows.
//
// Quoting is that of RFC 4180. A quote opens a cell only at its start, spaces aside, so the one in
// 5" disk is text. split and quoteState must agree on where every row ends, however broken it is.
type dialect struct {
	delimiter byte
	// lineEnd is \n, before which \r is dropped, or \r.
	lineEnd byte
}

// A cell is data[start:end], without its quotes.
type cell struct {
	start, end int32
	quoted     bool
	// doubled says that the text holds "" for a quote.
	doubled bool
}

var (
	errAfterQuote = errors.New(`text follows a closing quote; a quote within a quoted cell must be doubled, as ""`)
	errOpenQuote  = errors.New("a quoted cell is never closed")
)

// split appends the cells of the row at data[i:]. It gives the end of the row's text, and where the
// next row begins.
func (d dialect) split(cells []cell, data []byte, i int) (_ []cell, end, next int, bad error) {
	for {
		c := cell{start: int32(i)}
		open := i
		for open < len(data) && data[open] == ' ' && d.delimiter != ' ' {
			open++
		}
		if open < len(data) && data[open] == '"' {
			c.start, c.quoted = int32(open+1), true
			for i = open + 1; ; i++ {
				if i = findEither(data, i, '"', '"'); i == len(data) {
					return cells, i, i, errOpenQuote
				}
				if i++; i == len(data) || data[i] != '"' {
					break
				}
				c.doubled = true
			}
			c.end = int32(i - 1)
			if i < len(data) && data[i] != d.delimiter && data[i] != d.lineEnd {
				stop := findEither(data, i, d.delimiter, d.lineEnd)
				if len(bytes.TrimSpace(data[i:stop])) > 0 {
					bad = errAfterQuote
				}
				i = stop
			}
		} else {
			i = findEither(data, i, d.delimiter, d.lineEnd)
			c.end = int32(i)
		}
		if i < len(data) && data[i] == d.delimiter {
			cells = append(cells, c)
			i++
			continue
		}
		for end = i; end > int(c.start) && data[end-1] == '\r'; {
			end--
		}
		c.end = min(c.end, int32(end))
		return append(cells, c), end, min(i+1, len(data)), bad
	}
}

// findEither gives the place of the first a or b in data[i:], or len(data).
func findEither(data []byte, i int, a, b byte) int {
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i:])
		if found := anyByte(w, a) | anyByte(w, b); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}
	for i < len(data) && data[i] != a && data[i] != b {
		i++
	}
	return i
}

// text gives the cell's value, written in buf if it has doubled quotes.
func (c cell) text(data []byte, buf *[]byte) []byte {
	raw := data[c.start:c.end]
	if !c.doubled {
		return raw
	}
	start := len(*buf)
	for {
		at := bytes.IndexByte(raw, '"')
		if at < 0 {
			*buf = append(*buf, raw...)
			return (*buf)[start:]
		}
		*buf, raw = append(*buf, raw[:at+1]...), raw[at+2:]
	}
}

// isBlank reports whether a row holds nothing but delimiters and white space. A lone "" is a value.
func isBlank(cells []cell, data []byte) bool {
	for _, c := range cells {
		if len(trim(data[c.start:c.end])) > 0 {
			return false
		}
	}
	return len(cells) > 1 || !cells[0].quoted
}

// A quoteState is where a scan stands in a row.
type quoteState uint8

const (
	cellStart quoteState = iota
	inBare
	inQuotes
	// afterQuote follows a quote that either closes its cell or is the first of a pair.
	afterQuote
)

// scan gives the end of the first or the last row that ends in data, or -1. It goes from quote to quote.
func (s *quoteState) scan(d dialect, data []byte, first bool) int {
	end := -1
	for i := 0; i < len(data); {
		quote := len(data)
		if at := bytes.IndexByte(data[i:], '"'); at >= 0 {
			quote = i + at
		}
		if between := data[i:quote]; *s != inQuotes && len(between) > 0 {
			if at := bytes.IndexByte(between, d.lineEnd); at >= 0 {
				if first {
					return i + at + 1
				}
				end = i + bytes.LastIndexByte(between, d.lineEnd) + 1
			}
			if d.delimiter != ' ' {
				between = bytes.TrimRight(between, " ")
			}
			if n := len(between); n > 0 && (between[n-1] == d.delimiter || between[n-1] == d.lineEnd) {
				*s = cellStart
			} else if n > 0 || *s == afterQuote {
				*s = inBare
			}
		}
		if i = quote + 1; quote < len(data) {
			*s = [...]quoteState{cellStart: inQuotes, inBare: inBare, inQuotes: afterQuote, afterQuote: inQuotes}[*s]
		}
	}
	return end
}

// lastRowEnd gives the end of the last whole row in data, which begins with a row, or 0.
func (d dialect) lastRowEnd(data []byte) int {
	// After a line end, a scan is either at a row's start or within quotes. If both lead to the
	// same answer, all that came before does not matter.
	const lookBack = 4 << 10
	if from := bytes.LastIndexByte(data[:max(len(data)-lookBack, 0)], d.lineEnd) + 1; from > 0 {
		outside, inside := cellStart, inQuotes
		if end := outside.scan(d, data[from:], false); end > 0 && end == inside.scan(d, data[from:], false) {
			return from + end
		}
	}
	var state quoteState
	return max(state.scan(d, data, false), 0)
}

// Cut makes a csvLayout its own Framer.
func (l *csvLayout) Cut(data []byte, last bool) (int, stream.Layout, error) {
	if last {
		return len(data), l, nil
	}
	return l.lastRowEnd(data), l, nil
}

// Skipper passes over one row.
func (l *csvLayout) Skipper() func([]byte) int {
	var state quoteState
	return func(piece []byte) int { return state.scan(l.dialect, piece, true) }
}

// FateOf knows a reject by its open quote or its lack of cells.
func (l *csvLayout) FateOf(fragment []byte) Fate {
	cells, _, _, bad := l.split(nil, fragment, 0)
	if bad != nil || len(cells) < l.fewest || isBlank(cells, fragment) {
		return Refused
	}
	return Doubtful
}
