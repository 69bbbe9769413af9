package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/internal/panics"
	"github.com/ingest-dev/ingest/stream"
)

const (
	batchBytes = 1 << 20
	batchRows  = 16384
	// bufferBytes is shared by a file's columns, which are read page by page.
	bufferBytes = 8 << 20
)

// Columns is Read without a look at the deletes. If positions, which must ascend, is not nil, row
// groups that hold none of them are passed over, and so is all that follows the last.
func (r *Reader) Columns(ctx context.Context, f File, schema *iceberg.Schema, positions []int64, each func(Batch) error) error {
	failed := func(err error) error { return fmt.Errorf("read %s: %w", f.FilePath(), err) }
	if f.FileFormat() != iceberg.ParquetFile {
		return failed(fmt.Errorf("its format is %s, and only Parquet is supported; rewrite it with the engine that wrote it", f.FileFormat()))
	}
	content, err := r.fs.Open(f.FilePath())
	if err != nil {
		return failed(err)
	}
	defer func() { _ = content.Close() }()
	p := &parquetFile{File: f, version: r.meta.Version()}
	if err := panics.AsError(func() error { return p.open(r, content, schema) }); err != nil {
		return failed(err)
	}
	end := int64(0)
	for group := range p.arrows.ParquetReader().NumRowGroups() {
		at := end
		end += p.arrows.ParquetReader().MetaData().RowGroups[group].NumRows
		for at < end {
			if next, _ := slices.BinarySearch(positions, at); positions != nil && (next == len(positions) || positions[next] >= end) {
				break
			}
			b := Batch{First: at}
			if err := panics.AsError(func() error { return p.next(ctx, group, end-at, &b) }); err != nil {
				return failed(err)
			}
			if err := each(b); err != nil {
				return err
			}
			at += b.Rows.NumRows()
		}
		p.endGroup()
	}
	return nil
}

// A parquetFile is an open file, narrowed to the columns that were asked for.
type parquetFile struct {
	File
	version        int
	arrows         *pqarrow.FileReader
	leaves         []int
	stored, wanted *iceberg.Schema
	records        pqarrow.RecordReader
}

func (p *parquetFile) open(r *Reader, content io.ReaderAt, schema *iceberg.Schema) error {
	props := parquet.NewReaderProperties(memory.DefaultAllocator)
	props.MaxCompressedPageSize, props.MaxUncompressedPageSize = stream.MaxPageSize, stream.MaxPageSize
	reader, err := file.NewParquetReader(io.NewSectionReader(content, 0, p.FileSizeBytes()), file.WithReadProps(props))
	if err != nil {
		return err
	}
	if p.arrows, err = pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator); err != nil {
		return err
	}
	root, mapping := reader.MetaData().Schema.Root(), r.meta.NameMapping()
	hasIDs := false
	for i := range root.NumFields() {
		hasIDs = hasIDs || root.Field(i).FieldID() > 0
	}
	if !hasIDs && mapping == nil {
		return errors.New("it has no field ids, and the table has no name mapping; set the property schema.name-mapping.default")
	}
	var fields []arrow.Field
	for i, field := range p.arrows.Manifest.Fields {
		id := int(root.Field(i).FieldID())
		if !hasIDs {
			id = mappedID(mapping, field.Field.Name)
		}
		if _, ok := schema.FindColumnName(id); ok {
			fields, p.leaves = append(fields, *field.Field), appendLeaves(p.leaves, field)
		}
	}
	p.stored, p.wanted = iceberg.NewSchema(0), withPartitionValues(schema, r.meta.PartitionSpecByID(int(p.SpecID())), p.File)
	if len(fields) > 0 {
		p.stored, err = table.ArrowSchemaToIcebergWithOptions(arrow.NewSchema(fields, nil),
			table.ArrowToIcebergOptions{DowncastNsTimestamp: p.version < 3, NameMapping: mapping, TableSchema: schema})
	}
	rowBytes := max(8*int64(len(p.leaves)), 1)
	for _, group := range reader.MetaData().RowGroups {
		size := int64(0)
		for _, leaf := range p.leaves {
			// A few bytes of a page can stand for a long list, or for many copies of a long value.
			m := group.Columns[leaf].MetaData
			if size += max(m.TotalUncompressedSize, 4*m.NumValues); m.SizeStatistics != nil {
				size += max(m.SizeStatistics.GetUnencodedByteArrayDataBytes()-m.TotalUncompressedSize, 0)
			}
		}
		rowBytes = max(rowBytes, size/max(group.NumRows, 1))
	}
	p.arrows.Props.BatchSize = min(max(batchBytes/rowBytes, 1), batchRows)
	// A small file is read a column at a time, which spares the buffers.
	props.BufferedStreamEnabled = p.FileSizeBytes() > bufferBytes
	props.BufferSize = min(max(bufferBytes/int64(max(len(p.leaves), 1)), 16<<10), 1<<20)
	return err
}

func mappedID(mapping iceberg.NameMapping, name string) int {
	for _, field := range mapping {
		if slices.Contains(field.Names, name) {
			return field.ID()
		}
	}
	return -1
}

func appendLeaves(leaves []int, field pqarrow.SchemaField) []int {
	if field.IsLeaf() {
		return append(leaves, field.ColIndex)
	}
	for _, child := range field.Children {
		leaves = appendLeaves(leaves, child)
	}
	return leaves
}

// withPartitionValues makes identity partitions the defaults of their columns, which files that
// were imported from a Hive table lack.
func withPartitionValues(schema *iceberg.Schema, spec *iceberg.PartitionSpec, f File) *iceberg.Schema {
	if spec == nil || spec.IsUnpartitioned() {
		return schema
	}
	fields, values := schema.Fields(), f.Partition()
	for _, part := range spec.Fields() {
		i := slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return field.ID == part.SourceID() })
		if _, identity := part.Transform.(iceberg.IdentityTransform); !identity || i < 0 {
			continue
		}
		fields[i].InitialDefault = values[part.FieldID]
		if decimal, ok := fields[i].InitialDefault.(iceberg.DecimalLiteral); ok {
			fields[i].InitialDefault = iceberg.Decimal(decimal)
		}
	}
	return iceberg.NewSchema(schema.ID, fields...)
}

// next reads on in a row group, of which some rows are left.
func (p *parquetFile) next(ctx context.Context, group int, left int64, b *Batch) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if len(p.leaves) == 0 {
		b.Rows = array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, min(left, batchRows))
	} else if b.Rows, err = p.read(ctx, group); err != nil {
		return err
	}
	if p.wanted.NumFields() == 0 {
		return nil
	}
	if len(p.leaves) == 0 {
		// The conversion takes the number of rows from a column.
		filler := arrow.NewSchema([]arrow.Field{{Name: "filler", Type: arrow.Null, Nullable: true}}, nil)
		b.Rows = array.NewRecordBatch(filler, []arrow.Array{array.NewNull(int(b.Rows.NumRows()))}, b.Rows.NumRows())
	}
	b.Rows, err = table.ToRequestedSchema(ctx, p.wanted, p.stored, b.Rows, table.SchemaOptions{DowncastTimestamp: true, FormatVersion: p.version, IncludeFieldIDs: true})
	if err == nil {
		b.Rows, err = inherit(p.File, p.wanted, *b)
	}
	return err
}

func (p *parquetFile) read(ctx context.Context, group int) (rows arrow.RecordBatch, err error) {
	if p.records == nil {
		if p.records, err = p.arrows.GetRecordReader(ctx, p.leaves, []int{group}); err != nil {
			return nil, err
		}
	}
	if !p.records.Next() {
		return nil, errors.Join(p.records.Err(), fmt.Errorf("row group %d ends early", group))
	}
	return p.records.RecordBatch(), nil
}

func (p *parquetFile) endGroup() {
	if p.records != nil {
		p.records.Release()
		p.records = nil
	}
}
