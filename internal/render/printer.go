package render

import (
	"bufio"
	"bytes"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
)

// A Printer writes batches of one schema to a stream. It is not safe for concurrent use.
type Printer interface {
	// Print has written the rows out when it returns.
	Print(rows arrow.RecordBatch) error
	// Close writes the header if no row has brought it. It leaves the stream open.
	Close() error
}

// NewPrinter prints in the format "table", "csv", "raw" or, for any other, JSON Lines.
func NewPrinter(w io.Writer, format string, schema *arrow.Schema) Printer {
	out := bufio.NewWriterSize(w, 64<<10)
	switch format {
	case "table":
		return newTable(out, schema)
	case "csv":
		return newCSV(out, schema)
	case "raw":
		return newRaw(out, schema)
	}
	return &lines{out: out, row: NewJSON(schema).Append}
}

// lines prints a header, if it has one, and then a line for each row.
type lines struct {
	out    *bufio.Writer
	header []byte
	row    func(buf []byte, rows arrow.RecordBatch, i int) []byte
	line   []byte
}

func (p *lines) Print(rows arrow.RecordBatch) error {
	p.writeHeader()
	for i := range int(rows.NumRows()) {
		p.line = append(p.row(p.line[:0], rows, i), '\n')
		if _, err := p.out.Write(p.line); err != nil {
			return err
		}
	}
	return p.out.Flush()
}

func (p *lines) Close() error {
	p.writeHeader()
	return p.out.Flush()
}

func (p *lines) writeHeader() {
	_, _ = p.out.Write(p.header) // Flush reports the error.
	p.header = nil
}

// newRaw writes each row's values as they are, between tabs, with no header and no quotes.
func newRaw(out *bufio.Writer, schema *arrow.Schema) Printer {
	values := make([]appender, schema.NumFields())
	for n, field := range schema.Fields() {
		values[n] = textOf(field.Type)
	}
	return &lines{out: out, row: func(buf []byte, rows arrow.RecordBatch, i int) []byte {
		for n, value := range values {
			if n > 0 {
				buf = append(buf, '\t')
			}
			if column := rows.Column(n); !isNull(column, i) {
				buf = value(buf, column, i)
			}
		}
		return buf
	}}
}

// newCSV writes RFC 4180 with Unix line ends. A null is an empty field and an empty string is "",
// a difference that encoding/csv cannot write.
func newCSV(out *bufio.Writer, schema *arrow.Schema) Printer {
	var header, text []byte
	values := make([]appender, schema.NumFields())
	for n, field := range schema.Fields() {
		if n > 0 {
			header = append(header, ',')
		}
		header = appendField(header, []byte(field.Name))
		values[n] = textOf(field.Type)
	}
	row := func(buf []byte, rows arrow.RecordBatch, i int) []byte {
		for n, value := range values {
			if n > 0 {
				buf = append(buf, ',')
			}
			if column := rows.Column(n); !isNull(column, i) {
				text = value(text[:0], column, i)
				buf = appendField(buf, text)
			}
		}
		return buf
	}
	return &lines{out: out, header: append(header, '\n'), row: row}
}

func appendField(buf, text []byte) []byte {
	if len(text) > 0 && text[0] != ' ' && text[len(text)-1] != ' ' && !bytes.ContainsAny(text, ",\"\r\n") {
		return append(buf, text...)
	}
	buf = append(buf, '"')
	for _, char := range text {
		if char == '"' {
			buf = append(buf, '"')
		}
		buf = append(buf, char)
	}
	return append(buf, '"')
}
