package transform

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// metadataTypes are the columns that say where a record came from.
var metadataTypes = map[string]iceberg.Type{
	"_source":    iceberg.StringType{},
	"_partition": iceberg.Int32Type{},
	"_offset":    iceberg.Int64Type{},
	"_timestamp": iceberg.TimestampTzType{},
	"_key":       iceberg.BinaryType{},
}

// metadataNamedIn lists the metadata that text may mean. A column of the records keeps its name.
func metadataNamedIn(text string, records *iceberg.Schema) (names []string) {
	for name := range metadataTypes {
		if regexp.MustCompile(`(?i)\b`+name+`\b`).MatchString(text) && !slices.ContainsFunc(records.Fields(), named(name)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// An input is the relation that the query reads: the records' columns, and then metadata.
type input struct {
	schema *iceberg.Schema
	arrow  *arrow.Schema
	// metadata names the last columns. The query does not see those that are hidden.
	metadata, hidden []string
	// queried indexes the columns that the query reads, and read adds those of the event time.
	queried, read []int
}

func newInput(records *iceberg.Schema, metadata []string) (*input, error) {
	fields := slices.Clone(records.Fields())
	for i, name := range metadata {
		fields = append(fields, iceberg.NestedField{ID: records.HighestFieldID() + 1 + i, Name: name, Type: metadataTypes[name]})
	}
	in := &input{schema: iceberg.NewSchema(0, fields...), metadata: metadata}
	var err error
	in.arrow, err = stream.ArrowSchema(in.schema)
	return in, err
}

// recordWidth counts the columns that records have.
func (in *input) recordWidth() int { return in.arrow.NumFields() - len(in.metadata) }

func (in *input) alsoRead(columns []int) {
	in.read = slices.Compact(slices.Sorted(slices.Values(append(columns, in.read...))))
}

func (in *input) needed() (names []string) {
	for i := range in.recordWidth() {
		if slices.Contains(in.read, i) {
			names = append(names, in.arrow.Field(i).Name)
		}
	}
	switch len(names) {
	case in.recordWidth():
		return nil
	case 0:
		return []string{in.arrow.Field(0).Name}
	}
	return names
}

// columnsOf gives a batch's values for each of input's columns, or nil where it is not read.
// They are valid as long as the batch.
func (in *input) columnsOf(batch *stream.Batch) ([]arrow.Array, error) {
	columns := make([]arrow.Array, in.arrow.NumFields())
	for _, i := range in.read {
		field := in.arrow.Field(i)
		if i >= in.recordWidth() {
			columns[i] = metadataOf(batch, field)
		} else if at := batch.Rows.Schema().FieldIndices(field.Name); len(at) > 0 {
			columns[i] = batch.Rows.Column(at[0])
		} else {
			columns[i] = array.MakeArrayOfNull(allocator, field.Type, batch.Len())
		}
		// DuckDB takes the buffers on trust.
		if !arrow.TypeEqual(columns[i].DataType(), field.Type) {
			return nil, fmt.Errorf("run --sql: column %s was planned as %s, but arrives as %s", field.Name, field.Type, columns[i].DataType())
		}
	}
	return columns, nil
}

func metadataOf(batch *stream.Batch, field arrow.Field) arrow.Array {
	builder := array.NewBuilder(allocator, field.Type)
	defer builder.Release()
	builder.Reserve(batch.Len())
	chunk := batch.Chunk
	for _, span := range batch.Spans {
		switch {
		case field.Name == "_source":
			builder.(*array.StringBuilder).Append(cmp.Or(chunk.Topic, chunk.Split))
		case field.Name == "_offset":
			builder.(*array.Int64Builder).UnsafeAppend(offsetOf(chunk, span))
		case chunk.Messages == nil:
			builder.AppendNull()
		case field.Name == "_partition":
			builder.(*array.Int32Builder).UnsafeAppend(chunk.Partition)
		case field.Name == "_timestamp" && chunk.Messages[span.Start].Time >= 0:
			builder.(*array.TimestampBuilder).UnsafeAppend(arrow.Timestamp(chunk.Messages[span.Start].Time * 1000))
		case field.Name == "_key" && chunk.Messages[span.Start].Key != nil:
			builder.(*array.BinaryBuilder).Append(chunk.Messages[span.Start].Key)
		default:
			builder.AppendNull()
		}
	}
	return builder.NewArray()
}

// offsetOf places a record in the unit of its split's positions: the generator counts rows.
func offsetOf(chunk *stream.Chunk, span stream.Span) int64 {
	if chunk.Split == stream.GeneratorSplit {
		return chunk.Reject(span, "").Line - 1
	}
	return chunk.OffsetOf(span)
}

// reject refuses a row of a batch.
func reject(batch *stream.Batch, row int, reason string) stream.Reject {
	r := batch.Chunk.Reject(batch.Spans[row], reason)
	if r.Raw == nil {
		r.Raw = render.NewJSON(batch.Rows.Schema()).Append(nil, batch.Rows, row)
	}
	return r
}
