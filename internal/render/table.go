package render

import (
	"bufio"
	"bytes"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/mattn/go-runewidth"
)

// maxWidth bounds a column's padding. A longer value is printed whole, and shifts only its own row.
const maxWidth = 120

// A table aligns rows without holding any back. Its columns are as wide as the first batch needs.
// When a later batch needs more they grow, with room to spare, and the header is printed again.
type table struct {
	out     *bufio.Writer
	columns []column
	started bool

	raw, cell, line []byte
}

type column struct {
	name  []byte
	value appender
	right bool
	width int
}

func newTable(out *bufio.Writer, schema *arrow.Schema) *table {
	t := &table{out: out}
	for _, field := range schema.Fields() {
		name := AppendPrintable(nil, []byte(field.Name))
		t.columns = append(t.columns, column{name, textOf(field.Type), isNumber(field.Type), widthOf(name)})
	}
	return t
}

func (t *table) Print(rows arrow.RecordBatch) error {
	if rows.NumRows() == 0 {
		return nil
	}
	if grown := t.fit(rows); grown || !t.started {
		t.writeHeader()
	}
	for i := range int(rows.NumRows()) {
		t.writeLine(func(n int) []byte { return t.text(rows, n, i) })
	}
	return t.out.Flush()
}

func (t *table) Close() error {
	if !t.started {
		t.writeHeader()
	}
	return t.out.Flush()
}

// fit widens the columns for the rows, and reports whether it had to.
func (t *table) fit(rows arrow.RecordBatch) (grown bool) {
	for n := range t.columns {
		c, need := &t.columns[n], 0
		for i := range int(rows.NumRows()) {
			need = max(need, min(widthOf(t.text(rows, n, i)), maxWidth))
		}
		if need > c.width {
			c.width, grown = need, true
			if t.started {
				c.width = min(need+need/2, maxWidth)
			}
		}
	}
	return grown
}

// text is a cell as it is shown. It is valid until the next call.
func (t *table) text(rows arrow.RecordBatch, n, i int) []byte {
	if values := rows.Column(n); isNull(values, i) {
		t.cell = append(t.cell[:0], "NULL"...)
	} else {
		t.raw = t.columns[n].value(t.raw[:0], values, i)
		t.cell = AppendPrintable(t.cell[:0], t.raw)
	}
	return t.cell
}

func (t *table) writeHeader() {
	if t.started {
		_ = t.out.WriteByte('\n') // Flush reports the error.
	}
	t.started = true
	t.writeLine(func(n int) []byte { return t.columns[n].name })
	t.writeLine(func(n int) []byte { return bytes.Repeat([]byte("─"), t.columns[n].width) })
}

func (t *table) writeLine(cell func(n int) []byte) {
	line := t.line[:0]
	for n, c := range t.columns {
		if n > 0 {
			line = append(line, "  "...)
		}
		text := cell(n)
		padding := c.width - widthOf(text)
		switch {
		case c.right:
			line = append(appendSpaces(line, padding), text...)
		case n < len(t.columns)-1:
			line = appendSpaces(append(line, text...), padding)
		default:
			line = append(line, text...)
		}
	}
	t.line = append(line, '\n')
	_, _ = t.out.Write(t.line) // Flush reports the error.
}

func appendSpaces(buf []byte, n int) []byte {
	for range n {
		buf = append(buf, ' ')
	}
	return buf
}

// cells measures text the same way in every locale.
var cells = runewidth.Condition{StrictEmojiNeutral: true}

// widthOf is the number of terminal cells that printable text takes.
func widthOf(text []byte) int {
	for _, char := range text {
		if char >= utf8.RuneSelf {
			return cells.StringWidth(string(text))
		}
	}
	return len(text)
}
