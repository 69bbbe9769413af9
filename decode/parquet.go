package decode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/ingest-dev/ingest/internal/panics"
	"github.com/ingest-dev/ingest/stream"
)

// ErrCutOff says that a file ends before its format lets it.
var ErrCutOff = errors.New("the file is cut off; fetch it again")

// A ParquetFile is the footer of a Parquet file.
type ParquetFile struct {
	footer *metadata.FileMetaData
	schema *arrow.Schema
	size   int64
	// firstRows holds the number of each row group's first row, and then that of all rows.
	firstRows []int64
	extents   [][2]int64
}

// OpenParquet reads a file's footer.
func OpenParquet(content io.ReaderAt, size int64) (*ParquetFile, error) {
	first, last := make([]byte, min(size, 4)), make([]byte, min(size, 4))
	if _, err := content.ReadAt(first, 0); err != nil {
		return nil, err
	}
	if _, err := content.ReadAt(last, size-int64(len(last))); err != nil && err != io.EOF {
		return nil, err
	}
	switch {
	case string(last) == "PARE":
		return nil, stream.Usagef("it is an encrypted Parquet file; decrypt it first")
	case string(first) != "PAR1"[:len(first)]:
		return nil, stream.Usagef("it is not a Parquet file; check --format")
	case string(last) != "PAR1" || size < 12:
		return nil, ErrCutOff
	}
	p := &ParquetFile{size: size, firstRows: []int64{0}}
	if err := panics.AsError(func() error { return p.readFooter(content) }); err != nil {
		return nil, fmt.Errorf("its Parquet footer cannot be read (%w); fetch or write the file again", err)
	}
	if columns := p.footer.Schema.NumColumns(); columns > stream.MaxColumns {
		return nil, stream.Usagef("it has %d columns, past the limit of %d; write it with fewer", columns, stream.MaxColumns)
	}
	return p, nil
}

func (p *ParquetFile) readFooter(content io.ReaderAt) error {
	reader, err := file.NewParquetReader(io.NewSectionReader(content, 0, p.size))
	if err != nil {
		return err
	}
	p.footer = reader.MetaData()
	p.footer.WriterVersion() // which is cached at first use, and workers share the footer
	if p.schema, err = pqarrow.FromParquet(p.footer.Schema, &pqarrow.ArrowReadProperties{}, p.footer.KeyValueMetadata()); err != nil {
		return err
	}
	for i, group := range p.footer.RowGroups {
		start, end := p.size, int64(0)
		for _, column := range group.Columns {
			at := column.MetaData.DataPageOffset
			if dictionary := column.MetaData.GetDictionaryPageOffset(); dictionary > 0 && dictionary < at {
				at = dictionary
			}
			start, end = min(start, at), max(end, at+column.MetaData.TotalCompressedSize)
		}
		if group.NumRows < 0 || group.NumRows > math.MaxInt32 || start < 0 || end > p.size {
			return fmt.Errorf("row group %d is out of bounds", i)
		}
		p.firstRows, p.extents = append(p.firstRows, p.firstRows[i]+group.NumRows), append(p.extents, [2]int64{min(start, end), end})
	}
	return nil
}

// RowGroups is the number of row groups.
func (p *ParquetFile) RowGroups() int { return len(p.extents) }

// FirstRow is the number of rows before a row group.
func (p *ParquetFile) FirstRow(group int) int64 { return p.firstRows[group] }

// Extent gives the range of bytes that holds a row group.
func (p *ParquetFile) Extent(group int) (start, end int64) {
	return p.extents[group][0], p.extents[group][1]
}

// RowGroup gives the Layout of a chunk that is one row group. Its worker reads it from content.
func (p *ParquetFile) RowGroup(content io.ReaderAt, group int) stream.Layout {
	return &parquetRows{p, content, group, p.firstRows[group+1] - p.firstRows[group]}
}

// Sample gives the Layout of a chunk that holds the file's columns and its first rows, if it has any.
func (p *ParquetFile) Sample(content io.ReaderAt, rows int64) stream.Layout {
	if rows == 0 {
		return &parquetRows{file: &ParquetFile{schema: p.schema}} // without the footer, which may be large
	}
	return &parquetRows{p, content, 0, min(rows, p.firstRows[min(1, p.RowGroups())])}
}

// parquetRows is the first rows of a row group.
type parquetRows struct {
	file    *ParquetFile
	content io.ReaderAt
	group   int
	rows    int64
}

func (*parquetRows) Format() string { return Parquet }

func (l *parquetRows) infer(_ context.Context, root *shape, _ *stream.Chunk) error {
	_ = root.settle(root.observeArrow(l.file.schema))
	return nil
}

func (l *parquetRows) decode(d *Decoder, chunk *stream.Chunk) error {
	if l.rows == 0 {
		return nil
	}
	var records pqarrow.RecordReader
	err := panics.AsError(func() (err error) {
		records, err = l.open(d.ctx)
		return err
	})
	for done := int64(0); err == nil; {
		err = panics.AsError(func() error {
			if records.Next() {
				return nil
			}
			return errors.Join(records.Err(), fmt.Errorf("it ends after %d of its %d rows", done, l.rows))
		})
		if err != nil {
			break
		}
		rows := stream.Lend(records.RecordBatch()).NewSlice(0, min(records.RecordBatch().NumRows(), l.rows-done))
		failure := d.emitArrow(rows, int(done))
		done += rows.NumRows()
		if failure != nil || done == l.rows || d.grown() {
			records.Release()
			return failure
		}
	}
	advice := "if the file is damaged, fetch it again"
	switch text := err.Error(); { // the library has no error values for these
	case strings.Contains(text, "exceeds configured limit"):
		advice = fmt.Sprintf("a page is past the limit of %d MiB: write the file with smaller pages", stream.MaxPageSize>>20)
	case strings.Contains(text, "outside the Arrow nanosecond range"):
		advice = "INT96 times are read for the years 1678 to 2261: write the file with spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS"
	}
	return fmt.Errorf("read row group %d of %s: %w; %s", l.group, chunk.Split, err, advice)
}

// open reads page by page, in batches of about a chunk's size, so that a row group may be of any size.
func (l *parquetRows) open(ctx context.Context) (pqarrow.RecordReader, error) {
	group := l.file.footer.RowGroups[l.group]
	props := parquet.NewReaderProperties(&recycled)
	props.BufferedStreamEnabled = true
	props.MaxCompressedPageSize, props.MaxUncompressedPageSize = stream.MaxPageSize, stream.MaxPageSize
	props.BufferSize = min(max(16<<20/int64(max(len(group.Columns), 1)), 8<<10), 1<<20)
	reader, err := file.NewParquetReader(io.NewSectionReader(l.content, 0, l.file.size), file.WithMetadata(l.file.footer), file.WithReadProps(props))
	if err != nil {
		return nil, err
	}
	batch, err := batchRows(reader, l.group)
	if err != nil {
		return nil, err
	}
	arrows, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: min(batch, l.rows)}, &recycled)
	if err != nil {
		return nil, err
	}
	return arrows.GetRecordReader(ctx, nil, []int{l.group})
}
