package writer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingest-dev/ingest/storage"
)

const magic = "PAR1"

// A target is what the files of one writer have in common.
type target struct {
	*layout
	*settings
	table    *table.Table
	locator  *locator
	overflow overflow
}

// A dataFile is a Parquet file being written. Until it is opened, its row groups wait in the overflow.
type dataFile struct {
	*target
	location string
	groups   []groupInfo
	size     int64
	rows     int64

	sink   storage.FileWriter
	out    *bufio.Writer
	parked []extent

	// The tags of earlier row groups wait in the overflow too.
	parkedTags []extent
	tags       []uint64
}

type groupInfo struct {
	offset, rows int64
	chunks       []chunk
}

func (t *target) newFile(location string) *dataFile {
	return &dataFile{target: t, location: location, size: int64(len(magic))}
}

func writableFS(ctx context.Context, tbl *table.Table) (iceio.WriteFileIO, error) {
	fs, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	writable, ok := fs.(iceio.WriteFileIO)
	if !ok {
		return nil, fmt.Errorf("the storage of %s is read-only", tbl.Location())
	}
	return writable, nil
}

// open starts the upload, unless it has begun.
func (f *dataFile) open(ctx context.Context) error {
	if f.sink != nil {
		return nil
	}
	fs, err := writableFS(ctx, f.table)
	if err != nil {
		return err
	}
	created, err := fs.Create(f.location)
	if err != nil {
		return err
	}
	sink, ok := created.(storage.FileWriter)
	if !ok {
		return errors.Join(errors.New("its storage cannot abort a file"), created.Close())
	}
	// The wrapper hides ReadFrom, to which bufio would hand over a copy.
	f.sink, f.out = sink, bufio.NewWriterSize(struct{ io.Writer }{sink}, 64<<10)
	parked, err := f.overflow.read(f.parked)
	if err != nil {
		return err
	}
	if _, err := f.out.WriteString(magic); err != nil {
		return err
	}
	_, err = f.out.ReadFrom(parked)
	return err
}

// append adds a finished row group.
func (f *dataFile) append(g *rowGroup) error {
	info := groupInfo{offset: f.size, rows: int64(g.rows), chunks: make([]chunk, len(g.columns))}
	for i := range g.columns {
		info.chunks[i] = g.columns[i].chunk
	}
	f.groups, f.size, f.rows = append(f.groups, info), f.size+int64(g.size), f.rows+info.rows
	f.tags = append(f.tags, g.tags...)
	if f.sink != nil {
		return g.writeTo(f.out)
	}
	e, err := f.overflow.add(g.writeTo, g.size)
	f.parked = append(f.parked, e)
	return err
}

// parkTags frees the memory of the tags so far.
func (f *dataFile) parkTags() error {
	if len(f.tags) == 0 {
		return nil
	}
	e, err := f.overflow.add(func(w io.Writer) error {
		_, err := w.Write(arrow.GetBytes(f.tags))
		return err
	}, 8*len(f.tags))
	f.parkedTags, f.tags = append(f.parkedTags, e), nil
	return err
}

// allTags returns a tag for each row, in order, or nil if the rows have none.
func (f *dataFile) allTags() ([]uint64, error) {
	if len(f.parkedTags) == 0 {
		return f.tags, nil
	}
	parked, err := f.overflow.read(f.parkedTags)
	if err != nil {
		return nil, err
	}
	tags := make([]uint64, int(f.rows)-len(f.tags), f.rows)
	_, err = io.ReadFull(parked, arrow.GetBytes(tags))
	return append(tags, f.tags...), overflowError(err)
}

// finish writes the footer, makes the file durable and describes it.
func (f *dataFile) finish(ctx context.Context, content iceberg.ManifestEntryContent, spec *iceberg.PartitionSpec,
	partition map[int]any,
) (*iceberg.DataFileBuilder, error) {
	if err := f.open(ctx); err != nil {
		return nil, err
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), f.footer())
	if err != nil {
		return nil, err
	}
	footer = append(le.AppendUint32(footer, uint32(len(footer))), magic...)
	if _, err := f.out.Write(footer); err != nil {
		return nil, err
	}
	if err := f.out.Flush(); err != nil {
		return nil, err
	}
	entry, err := iceberg.NewDataFileBuilder(*spec, content, f.location, iceberg.ParquetFile, partition, nil, nil,
		f.rows, f.size+int64(len(footer)))
	if err != nil {
		return nil, err
	}
	offsets := make([]int64, len(f.groups))
	for i, group := range f.groups {
		offsets[i] = group.offset
	}
	addMetrics(entry.SplitOffsets(offsets), f.leaves, f.modes, f.groups)
	f.groups, f.out = nil, nil
	return entry, f.sink.Close()
}

// abort discards the file, unless it was finished. What it fails to remove is an orphan, which upkeep finds.
func (f *dataFile) abort() {
	if f.sink != nil {
		_ = f.sink.Abort()
	}
}

func (f *dataFile) footer() *format.FileMetaData {
	footer := &format.FileMetaData{
		Version: 1, Schema: f.elements, NumRows: f.rows, ColumnOrders: make([]format.ColumnOrder, len(f.leaves)),
		// Java's reader ignores the bounds of text unless it can parse a name and a version here.
		CreatedBy: "ingest version 1.0.0 (build parquet-go)",
	}
	for i := range footer.ColumnOrders {
		footer.ColumnOrders[i].Value = &format.TypeDefinedOrder{}
	}
	for ordinal, info := range f.groups {
		group := format.RowGroup{
			NumRows: info.rows, FileOffset: info.offset, Ordinal: int16(ordinal), Columns: make([]format.ColumnChunk, len(f.leaves)),
		}
		for i, l := range f.leaves {
			c := &info.chunks[i]
			group.Columns[i].MetaData = c.metadata(l, f.codec.CompressionCodec(), info.offset+group.TotalCompressedSize)
			group.TotalByteSize += c.rawSize
			group.TotalCompressedSize += c.size
		}
		footer.RowGroups = append(footer.RowGroups, group)
	}
	return footer
}

var (
	plainEncodings   = []format.Encoding{format.Plain, format.RLE}
	indexedEncodings = []format.Encoding{format.Plain, format.RLE, format.RLEDictionary}
)

func (c *chunk) metadata(l *leaf, codec format.CompressionCodec, offset int64) format.ColumnMetaData {
	m := format.ColumnMetaData{
		Type: l.physical, Encoding: plainEncodings, PathInSchema: l.path, Codec: codec, NumValues: c.entries,
		TotalUncompressedSize: c.rawSize, TotalCompressedSize: c.size, DataPageOffset: offset + c.headSize, Statistics: c.footer(l),
	}
	m.SizeStatistics.UnencodedByteArrayDataBytes = c.textBytes
	// Readers filter by the dictionary only where these counts show that no page is PLAIN.
	if c.indexedPages > 0 {
		m.Encoding, m.DictionaryPageOffset = indexedEncodings, offset
		m.EncodingStats = []format.PageEncodingStats{
			{PageType: format.DictionaryPage, Encoding: format.Plain, Count: 1},
			{PageType: format.DataPage, Encoding: format.RLEDictionary, Count: c.indexedPages},
		}
	}
	if c.plainPages > 0 {
		m.EncodingStats = append(m.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: format.Plain, Count: c.plainPages})
	}
	return m
}
