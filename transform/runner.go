package transform

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// A runner is a connection on which input is a range of Arrow rows, read in place.
type runner struct {
	conn *duck.Conn
	// scan selects all of input's columns, the hidden ones too.
	scan   string
	fields *arrow.Schema

	// screen is planned when it is first needed.
	screen *screen

	columns  []arrow.Array
	from, to int
}

func (s *session) newRunner(ctx context.Context) (*runner, error) {
	r := &runner{fields: s.input.arrow}
	var err error
	if r.scan, err = s.db.Function(ctx, s.input.schema, r.pass); err != nil {
		return nil, stream.Usagef("--sql cannot read the input: %w", err)
	}
	if r.conn, err = s.connect(ctx); err != nil {
		return nil, err
	}
	return r, defineInput(ctx, r.conn, r.scan, s.input)
}

// defineInput gives a connection the view input, and whole_input, which hides nothing.
func defineInput(ctx context.Context, conn *duck.Conn, scan string, in *input) error {
	visible := scan
	if len(in.hidden) > 0 {
		visible = "SELECT * EXCLUDE (" + strings.Join(in.hidden, ", ") + ") FROM (" + scan + ")"
	}
	_, err := conn.ExecContext(ctx, fmt.Sprintf("CREATE OR REPLACE TEMP VIEW whole_input AS %s; CREATE OR REPLACE TEMP VIEW input AS %s", scan, visible))
	return err
}

func (r *runner) pass(wanted []int) (next func() (arrow.RecordBatch, error), stop func()) {
	fields, arrays := make([]arrow.Field, len(wanted)), make([]arrow.Array, len(wanted))
	for i, column := range wanted {
		fields[i] = r.fields.Field(column)
		if r.columns[column] == nil { // Only rows are counted.
			arrays[i] = array.MakeArrayOfNull(allocator, fields[i].Type, r.to-r.from)
		} else {
			arrays[i] = array.NewSlice(r.columns[column], int64(r.from), int64(r.to))
		}
		defer arrays[i].Release()
	}
	rows := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(r.to-r.from))
	left := rows
	return func() (arrow.RecordBatch, error) {
		given := left
		left = nil
		return given, nil
	}, rows.Release
}

// run appends the result for rows [from, to) of columns to results, or nothing if the query fails.
func (r *runner) run(ctx context.Context, q *duck.Query, columns []arrow.Array, from, to int, results *parts) error {
	r.columns, r.from, r.to = columns, from, to
	before := len(*results)
	err := q.Run(ctx, func(rows arrow.RecordBatch) error {
		rows.Retain()
		*results = append(*results, rows)
		return nil
	})
	if err != nil {
		(*results)[before:].release()
		*results = (*results)[:before]
	}
	return err
}

// fewBad is how many bad rows of a batch are singled out with DuckDB's own message, before the
// rest are screened.
const fewBad = 3

// sift runs the user's query q on the first n rows of columns, without those that fail alone.
func (s *session) sift(ctx context.Context, r *runner, q *duck.Query, columns []arrow.Array, n int, results *parts, bad func(row int, reason string)) (err error) {
	try := func(from, to int) error { return r.run(ctx, q, columns, from, to, results) }
	found, next := 0, 0
	err = sieve(0, n, func(from, to int) error {
		if next = from; found == fewBad {
			return errManyBad
		}
		return try(from, to)
	}, func(row int, reason string) {
		found++
		bad(row, reason)
	})
	if !errors.Is(err, errManyBad) {
		return err
	}
	if r.screen == nil {
		r.screen = s.newScreen(ctx, r.conn)
	}
	kept := r.screen.pass(ctx, r, columns, next, n, bad)
	if len(kept) == 0 {
		return nil
	}
	if columns, err = gather(columns, kept); err != nil {
		return err
	}
	return sieve(0, len(kept), try, func(i int, reason string) { bad(kept[i], reason) })
}

var errManyBad = errors.New("many rows fail")

// sieve passes the rows [from, to) to try, in ranges and in order. Each row ends in one range that
// succeeded, or is given to bad, having failed alone. One bad row in n costs about log2(n)+2 tries.
func sieve(from, to int, try func(from, to int) error, bad func(row int, reason string)) error {
	start, span, found := from, to-from, 0
	for from < to {
		end := min(from+span, to)
		err := try(from, end)
		if err == nil {
			from, span = end, 2*span
			continue
		}
		for duck.BadValue(err) && end-from > 1 {
			// Narrow down to the first bad row, which is then tried alone.
			for err = nil; err == nil && from < end; {
				middle := from + max((end-from)/2, 1)
				if err = try(from, middle); err == nil {
					from = middle
				} else {
					end = middle
				}
			}
		}
		if duck.BadValue(err) {
			bad(from, reasonFor(err))
			from, found = from+1, found+1
			span = max((from-start)/found, 1)
		} else if err != nil {
			return failure(err)
		}
	}
	return nil
}

// reasonFor leaves out the lines in which DuckDB quotes the statement.
func reasonFor(err error) string {
	reason, _, _ := strings.Cut(err.Error(), "\n\nLINE ")
	return "--sql: " + reason
}

// failure explains an error that no row is to blame for.
func failure(err error) error {
	if first, _, _ := strings.Cut(err.Error(), "\n"); strings.HasPrefix(first, "Out of Memory") {
		return fmt.Errorf("run --sql: %s; raise --memory", first)
	}
	return fmt.Errorf("run --sql: %w", err)
}
