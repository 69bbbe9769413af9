package decode

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

// FileOptions say how files are laid out. Whatever is left empty is found out file by file.
type FileOptions struct {
	// Format is --format.
	Format   string
	NoHeader bool
	// Delimiter is one character, or \t.
	Delimiter, Encoding, DateFormat string
	// Null lists the CSV cells that mean null, beside the empty one.
	Null []string
	// Declared is --schema, which names the columns of a CSV file without a header.
	Declared *iceberg.Schema
}

// The formats of files.
const (
	JSON    = "json"
	CSV     = "csv"
	TSV     = "tsv"
	Parquet = "parquet"
	Avro    = "avro"
)

// formatNames maps extensions, and the values of --format, to formats.
var formatNames = map[string]string{
	"json": JSON, "jsonl": JSON, "ndjson": JSON, "jsonlines": JSON,
	"csv": CSV, "psv": CSV, "tsv": TSV, "tab": TSV,
	"parquet": Parquet, "parq": Parquet, "pq": Parquet, "avro": Avro,
}

// HeadSize is how much of a file's beginning decides its layout.
const HeadSize = 128 << 10

// ErrShort says that more of a file is needed to tell its layout.
var ErrShort = errors.New("the file ends before its first record")

// A Framer finds where the records of one file end. It runs on the goroutine that reads, which is
// the serial part of a load, so it looks at as few bytes as it can.
type Framer interface {
	// Cut gives the length of the whole records at the start of data, which begins where a record
	// does, and their Layout. It gives 0 if it needs more. With last, the file ends with data, and
	// any bytes that are left over mean that it was cut off.
	Cut(data []byte, last bool) (n int, layout stream.Layout, err error)
}

// A TextFramer is the Framer of a format that has lines, in which one record can be given up.
type TextFramer interface {
	Framer
	// Skipper gives a function that is handed the bytes of one record, piece by piece. When the
	// record ends within a piece it gives the length up to there, and until then -1.
	Skipper() func(piece []byte) int
	// FateOf says what became of the bytes that a file ended with, when nothing showed that their
	// record was complete.
	FateOf(fragment []byte) Fate
}

// A Fate is what became of the beginning of a record that was taken for all of it.
type Fate int

const (
	// Refused is a fragment that was a reject.
	Refused Fate = iota
	// Whole is one that nothing can continue.
	Whole
	// Doubtful is one that may have become a row, although more could follow.
	Doubtful
)

// Layouts tells the layout of each file of a source. It is safe for concurrent use.
type Layouts struct {
	opts      FileOptions
	format    string
	delimiter byte
	dates     *dateFormat

	logging sync.Mutex
	titles  []string
}

// NewLayouts checks the options.
func NewLayouts(opts FileOptions) (*Layouts, error) {
	l := &Layouts{opts: opts, format: formatNames[strings.ToLower(opts.Format)]}
	if opts.Format != "" && l.format == "" {
		return nil, stream.Usagef("--format %s is unknown; use json, csv, tsv, parquet or avro", opts.Format)
	}
	switch d := opts.Delimiter; {
	case d == `\t` || strings.EqualFold(d, "tab"):
		l.delimiter = '\t'
	case len(d) == 1 && d[0] < 0x80 && !strings.Contains("\"\r\n\x00", d):
		l.delimiter = d[0]
	case d != "":
		return nil, stream.Usagef(`--delimiter %q is not usable; give one ASCII character, such as ';' or '\t'`, d)
	}
	var err error
	l.dates, err = parseDateFormat(opts.DateFormat)
	return l, err
}

// FormatByName gives the format that a file's extensions name, as in a.csv.gz or a.csv.1, or "".
func FormatByName(name string) string {
	parts := strings.Split(strings.ToLower(path.Base(name)), ".")[1:]
	for _, part := range slices.Backward(parts) {
		if format := formatNames[part]; format != "" {
			return format
		}
	}
	return ""
}

// BinaryFormat gives the format whose magic number a file begins with, or "".
func BinaryFormat(head []byte) string {
	switch {
	case bytes.HasPrefix(head, []byte("Obj\x01")):
		return Avro
	case bytes.HasPrefix(head, []byte("PAR1\x15")), bytes.HasPrefix(head, []byte("PAR1\x00")):
		return Parquet // a Thrift structure follows, which tells it from text that begins with PAR1
	}
	return ""
}

// FormatOf gives a file's format from the options, its first bytes and its name, which is empty for
// standard input.
func (l *Layouts) FormatOf(name string, head []byte) string {
	if l.format != "" {
		return l.format
	}
	if format := BinaryFormat(head); format != "" {
		return format
	}
	if format := FormatByName(name); format != "" {
		return format
	}
	if l.delimiter != 0 || l.opts.NoHeader {
		return CSV
	}
	text := bytes.TrimLeft(bytes.TrimPrefix(head, []byte(byteOrderMark)), whiteSpace)
	lower := strings.ToLower(path.Base(name))
	switch {
	case name == "" || len(text) == 0 || text[0] == '{' || text[0] == '[' || strings.Contains(lower, ".log"):
		return JSON
	case strings.Contains(lower, ".txt") || strings.Contains(lower, ".dat"):
		return CSV
	}
	return ""
}

const whiteSpace = " \t\r\n"

// Begin reads the beginning of a file, once it is inflated and in UTF-8, and gives its Framer and
// the length of what comes before the first record. With last, head is the whole file; otherwise the
// error may be ErrShort. Parquet files are opened with OpenParquet.
func (l *Layouts) Begin(name string, head []byte, last bool) (framer Framer, start int, err error) {
	if len(head) < len("Obj\x01") && !last && !bytes.Contains(head, []byte{'\n'}) {
		return nil, 0, ErrShort
	}
	text := bytes.TrimPrefix(head, []byte(byteOrderMark))
	switch format := l.FormatOf(name, head); format {
	case JSON:
		framer, err = beginJSON(text, last)
	case CSV, TSV:
		framer, start, err = l.beginCSV(name, text, last, format)
	case Avro:
		return beginAvro(head, last)
	case Parquet:
		err = stream.Usagef("Parquet is read from its end, so it cannot come through a pipe, gzip or zstd; give the plain file")
	case "":
		err = stream.Usagef("its name does not tell its format; give --format, or a glob such as '*.csv' that leaves it out")
	default:
		err = fmt.Errorf("there is no reader for %s files", format)
	}
	return framer, len(head) - len(text) + start, err
}
