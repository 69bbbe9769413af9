package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// columnNamed gives -1 if there is no such column.
func columnNamed(rows arrow.RecordBatch, name string) int {
	return slices.IndexFunc(rows.Schema().Fields(), func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

// An appender writes one row's key or value. It reports false for a null.
type appender func(buf []byte, row int) ([]byte, bool)

// bytesOf sends text and binary columns as they are, and all others as their JSON.
func bytesOf(rows arrow.RecordBatch, index int) appender {
	column := rows.Column(index)
	var write func(buf []byte, row int) []byte
	switch column := column.(type) {
	case *array.String:
		write = func(buf []byte, row int) []byte { return append(buf, column.Value(row)...) }
	case interface{ Value(int) []byte }:
		write = func(buf []byte, row int) []byte { return append(buf, column.Value(row)...) }
	default:
		object := objectOf(rows, func(i int) bool { return i == index })
		prefix := len(render.AppendString(nil, rows.ColumnName(index))) + len("{:")
		write = func(buf []byte, row int) []byte {
			start := len(buf)
			buf, _ = object(buf, row)
			value := buf[start+prefix : len(buf)-1]
			if value[0] == '"' { // a date, a time or a UUID, which has nothing escaped
				value = value[1 : len(value)-1]
			}
			return append(buf[:start], value...)
		}
	}
	return func(buf []byte, row int) ([]byte, bool) {
		if column.IsNull(row) || column.DataType().ID() == arrow.NULL {
			return buf, false
		}
		return write(buf, row), true
	}
}

// objectOf sends the chosen columns as a JSON object.
func objectOf(rows arrow.RecordBatch, chosen func(int) bool) appender {
	var fields []arrow.Field
	var columns []arrow.Array
	for i, field := range rows.Schema().Fields() {
		if chosen(i) {
			fields, columns = append(fields, field), append(columns, rows.Column(i))
		}
	}
	schema := arrow.NewSchema(fields, nil)
	subset, json := subset{rows, columns}, render.NewJSON(schema)
	return func(buf []byte, row int) ([]byte, bool) { return json.Append(buf, &subset, row), true }
}

// A subset is a batch with fewer columns, as far as rendering looks.
type subset struct {
	arrow.RecordBatch
	columns []arrow.Array
}

func (s *subset) Column(i int) arrow.Array { return s.columns[i] }

// A slab hands out the bytes of many records from few allocations.
type slab []byte

func (s *slab) take(write appender, row int) []byte {
	if cap(*s)-len(*s) < 1<<10 {
		*s = make([]byte, 0, min(max(2*cap(*s), 4<<10), 64<<10))
	}
	free := (*s)[len(*s):]
	written, valid := write(free, row)
	if !valid {
		return nil
	}
	if cap(written) == cap(free) {
		*s = (*s)[:len(*s)+len(written)]
	}
	return slices.Clip(written)
}

// recordOverhead is room for the framing of a record and its batch, and for a reject's headers.
const recordOverhead = 2 << 10

// encode copies the batch into records, and counts those for the rejects topic. A row that is too
// large to send is one of them.
func (s *Sink) encode(batch *stream.Batch) (records []kgo.Record, rejects int) {
	limit := max(int(s.kafka.send)-recordOverhead, recordOverhead)
	refused := slices.Clip(batch.Rejects)
	records = make([]kgo.Record, 0, batch.Len()+len(refused))
	if batch.Len() > 0 {
		keyAt, valueAt := columnNamed(batch.Rows, "_key"), columnNamed(batch.Rows, "_value")
		key := appender(func(buf []byte, _ int) ([]byte, bool) { return buf, false })
		if keyAt >= 0 {
			key = bytesOf(batch.Rows, keyAt)
		}
		value := objectOf(batch.Rows, func(i int) bool { return i != keyAt })
		if valueAt >= 0 {
			value = bytesOf(batch.Rows, valueAt)
		}
		var memory slab
		for row := range batch.Len() {
			k, v := memory.take(key, row), memory.take(value, row)
			if len(k)+len(v) <= limit {
				records = append(records, kgo.Record{Topic: s.topic, Key: k, Value: v})
				continue
			}
			reject := stream.Reject{Raw: v, Offset: -1, Reason: fmt.Sprintf("the row takes %d bytes, which is more than max.request.size allows", len(k)+len(v))}
			if batch.Spans != nil {
				reject = batch.Chunk.Reject(batch.Spans[row], reject.Reason)
			}
			refused = append(refused, reject)
		}
	}
	for _, r := range refused {
		records = append(records, s.rejectRecord(r, limit))
	}
	return records, len(refused)
}

// rejectRecord keeps the raw bytes as the value, so that a mended pipeline can read the topic.
func (s *Sink) rejectRecord(r stream.Reject, limit int) kgo.Record {
	headers := []kgo.RecordHeader{
		{Key: "split", Value: []byte(r.Split)},
		{Key: "offset", Value: strconv.AppendInt(nil, r.Offset, 10)},
		{Key: "reason", Value: []byte(r.Reason[:min(len(r.Reason), 1<<10)])},
	}
	if r.Line > 0 {
		headers = append(headers, kgo.RecordHeader{Key: "line", Value: strconv.AppendInt(nil, r.Line, 10)})
	}
	if len(r.Raw) > limit {
		headers = append(headers, kgo.RecordHeader{Key: "cut-from", Value: strconv.AppendInt(nil, int64(len(r.Raw)), 10)})
	}
	return kgo.Record{Topic: s.rejects, Value: append([]byte{}, r.Raw[:min(len(r.Raw), limit)]...), Headers: headers}
}
