package transform

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// never is earlier than any time: that of a row without one, and the watermark at first.
const never = math.MinInt64 / 2

// An eventTime gives each row's time, in Unix microseconds: from a column of timestamps, from a
// query, or else from the Kafka record.
type eventTime struct {
	column int
	query  *duck.Query
	runner *runner
	times  []int64
}

func newEventTime(ctx context.Context, s *session, opts Options) (*eventTime, error) {
	e := &eventTime{column: -1, runner: s.planner}
	fields := s.input.schema.Fields()
	if opts.EventTime == "" {
		if !opts.Kafka {
			return nil, stream.Usagef("--window needs --event-time, as only Kafka records have a time of their own; %s", timeColumns(fields))
		}
		return e, nil
	}
	expression := opts.EventTime
	if i := slices.IndexFunc(fields, named(expression)); i >= 0 {
		if isTimestamp(fields[i].Type) {
			e.column = i
			s.input.alsoRead([]int{i})
			return e, nil
		}
		expression = duck.Ident(expression)
	}
	conn := s.planner.conn
	schema, err := conn.Describe("SELECT (" + expression + "\n) FROM whole_input input")
	if err != nil || schema.NumFields() != 1 {
		return nil, stream.Usagef("--event-time %s is not a column or an expression over one; %s\n%v", opts.EventTime, timeColumns(fields), err)
	}
	to := iceberg.Type(iceberg.TimestampTzType{})
	switch t := schema.Field(0).Type.(type) {
	case iceberg.TimestampType, iceberg.DateType, iceberg.TimestampNsType:
		to = iceberg.TimestampType{} // The same instant in UTC, and a faster cast.
	case iceberg.TimestampTzType, iceberg.TimestampTzNsType, iceberg.StringType:
	default:
		return nil, stream.Usagef("--event-time %s is a %s, not a time; for a count since 1970, give its unit: "+
			"--event-time 'to_timestamp(%s)' for seconds, 'epoch_ms(%[3]s)' for milliseconds, 'make_timestamp(%[3]s)' for microseconds", opts.EventTime, t, opts.EventTime)
	}
	typeName, err := duck.TypeName(to)
	if err != nil {
		return nil, err
	}
	text := "SELECT epoch_us(TRY(CAST((" + expression + "\n) AS " + typeName + "))) FROM whole_input input"
	plan, err := s.planOf(ctx, text, true)
	if err != nil || plan.origins() == nil {
		return nil, stream.Usagef("--event-time %s must give each row one time, from that row alone", opts.EventTime)
	}
	s.input.alsoRead(plan.columnsRead())
	e.query, err = s.prepare(conn, text, iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "time", Type: iceberg.Int64Type{}}))
	return e, err
}

func isTimestamp(t iceberg.Type) bool {
	return t.Equals(iceberg.TimestampType{}) || t.Equals(iceberg.TimestampTzType{})
}

func timeColumns(fields []iceberg.NestedField) string {
	var times, all []string
	for _, field := range fields {
		if all = append(all, field.Name); isTimestamp(field.Type) {
			times = append(times, field.Name)
		}
	}
	if times == nil {
		return "name one of " + strings.Join(all, ", ")
	}
	return "the input's timestamps are " + strings.Join(times, ", ")
}

// of gives a batch's times, which are valid until the next call.
func (e *eventTime) of(ctx context.Context, batch *stream.Batch, columns []arrow.Array) ([]int64, error) {
	e.times = e.times[:0]
	switch {
	case e.column >= 0:
		e.take(columns[e.column])
	case e.query != nil:
		err := sieve(0, batch.Len(), func(from, to int) error {
			var results parts
			err := e.runner.run(ctx, e.query, columns, from, to, &results)
			for _, rows := range results {
				e.take(rows.Column(0))
			}
			results.release()
			return err
		}, func(int, string) { e.times = append(e.times, never) })
		return e.times, err
	default:
		for _, span := range batch.Spans {
			millis := batch.Chunk.Messages[span.Start].Time
			if millis < 0 {
				e.times = append(e.times, never)
			} else {
				e.times = append(e.times, min(millis, math.MaxInt64/1000)*1000)
			}
		}
	}
	return e.times, nil
}

func (e *eventTime) take(column arrow.Array) {
	start := len(e.times)
	e.times = append(e.times, arrow.GetValues[int64](column.Data(), 1)...)
	if column.NullN() > 0 {
		for i := range column.Len() {
			if column.IsNull(i) {
				e.times[start+i] = never
			}
		}
	}
}
