package transform

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var allocator = memory.DefaultAllocator

// parts are the pieces of one result.
type parts []arrow.RecordBatch

func (p parts) release() {
	for _, rows := range p {
		rows.Release()
	}
}

// join gives the parts as one batch, which the caller releases. There must be at least one.
func (p parts) join() (arrow.RecordBatch, error) {
	if len(p) == 1 {
		p[0].Retain()
		return p[0], nil
	}
	columns, pieces := make([]arrow.Array, p[0].NumCols()), make([]arrow.Array, len(p))
	for c := range columns {
		for i, rows := range p {
			pieces[i] = rows.Column(c)
		}
		var err error
		if columns[c], err = array.Concatenate(pieces, allocator); err != nil {
			return nil, err
		}
		defer columns[c].Release()
	}
	return array.NewRecordBatch(p[0].Schema(), columns, int64(columns[0].Len())), nil
}

// spoolMemory is how much of a result is kept off the disk.
const spoolMemory = 8 << 20

// A spool keeps a result until its query has succeeded, since what is emitted cannot be taken back.
type spool struct {
	folder string
	first  parts
	size   uint64

	file   *os.File
	buffer *bufio.Writer
	rest   *ipc.Writer
}

func (s *spool) add(rows arrow.RecordBatch) (err error) {
	for _, column := range rows.Columns() {
		s.size += column.Data().SizeInBytes()
	}
	if s.size <= spoolMemory {
		rows.Retain()
		s.first = append(s.first, rows)
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.folder, "result-"); err != nil {
			return fmt.Errorf("spill a result (set TMPDIR to a folder with room): %w", err)
		}
		s.buffer = bufio.NewWriterSize(s.file, 1<<20)
		s.rest = ipc.NewWriter(s.buffer, ipc.WithSchema(rows.Schema()))
	}
	return s.rest.Write(rows)
}

func (s *spool) replay(receive func(arrow.RecordBatch) error) error {
	for _, rows := range s.first {
		if err := receive(rows); err != nil {
			return err
		}
	}
	if s.file == nil {
		return nil
	}
	if err := errors.Join(s.rest.Close(), s.buffer.Flush()); err != nil {
		return err
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	reader, err := ipc.NewReader(bufio.NewReader(s.file))
	if err != nil {
		return err
	}
	defer reader.Release()
	for reader.Next() {
		if err := receive(reader.RecordBatch()); err != nil {
			return err
		}
	}
	return reader.Err()
}

func (s *spool) discard() {
	s.first.release()
	if s.file != nil {
		// Whatever is left goes with the database's folder.
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
