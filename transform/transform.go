// Package transform runs a pipeline's SQL on the embedded DuckDB: row by row, over the whole
// input, or for each window of event time.
package transform

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// Options are the SQL flags, and what a query must know of its source.
type Options struct {
	SQL   string
	Input *iceberg.Schema

	Window, Slide, MaxDelay, Idle time.Duration
	// EventTime is a column or an SQL expression. Empty means the Kafka timestamp.
	EventTime string

	// Bounded says that the source ends, and Files that it is files or stdin that are not followed.
	Bounded, Kafka, Files bool
	// Changes says that the records are a database's changes, so that a row which the query's
	// WHERE turns down must delete the row that it replaces.
	Changes bool

	// Memory is DuckDB's share, in bytes.
	Memory int64
	// Parallelism is how many calls of Apply are expected at a time.
	Parallelism int
}

// A Kind says how much of the input a query must see at once.
type Kind int

// The kinds of query.
const (
	PerRow Kind = iota
	WholeInput
	PerWindow
)

func (k Kind) String() string { return [...]string{"row by row", "whole input", "per window"}[k] }

// A Plan is one stage of DuckDB's planning, drawn as text.
type Plan = duck.Plan

// A stage runs one kind of query.
type stage interface {
	resume(ctx context.Context, stored stream.Positions) error
	apply(ctx context.Context, batch *stream.Batch, emit stream.Emit) error
	advance(chunk *stream.Chunk)
	cut(ctx context.Context, cp *stream.Checkpoint, emit stream.Emit) error
}

// A Transform is a query at work. Its methods are called one at a time, except Watermark, and
// Apply for a PerRow query.
type Transform struct {
	*session
	kind    Kind
	stage   stage
	windows *windows
}

// New checks and plans the query.
func New(ctx context.Context, opts Options) (*Transform, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	s, err := openSession(ctx, opts)
	if err != nil {
		return nil, err
	}
	t := &Transform{session: s}
	if err := t.choose(ctx, opts); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// maxOverlap limits how many sliding windows hold one row.
const maxOverlap = 100_000

func (o *Options) check() error {
	if o.Window == 0 {
		if o.Slide != 0 || o.EventTime != "" {
			return stream.Usagef("--slide and --event-time describe windows; add --window, as in --window 1m")
		}
		return nil
	}
	if strings.TrimSpace(o.SQL) == "" {
		o.SQL = "SELECT * FROM input"
	}
	if o.Slide == 0 {
		o.Slide = o.Window
	}
	switch {
	case o.Window < 0 || o.Slide < 0 || o.MaxDelay < 0 || o.Idle < 0:
		return stream.Usagef("--window, --slide, --max-delay and --idle cannot be negative")
	case o.Window%time.Millisecond != 0 || o.Slide%time.Millisecond != 0:
		return stream.Usagef("--window and --slide must be whole milliseconds")
	case o.Slide > o.Window:
		return stream.Usagef("--slide %s is longer than --window %s, which would leave rows in no window; shorten --slide", o.Slide, o.Window)
	case o.Window/o.Slide > maxOverlap:
		return stream.Usagef("--window %s with --slide %s puts each row in more than %d windows; lengthen --slide", o.Window, o.Slide, maxOverlap)
	}
	return nil
}

func (t *Transform) choose(ctx context.Context, opts Options) (err error) {
	switch across := t.query.plan.across(); {
	case opts.Changes && (across != "" || opts.Window > 0):
		return stream.Usagef("a query over --cdc changes must treat each row alone, without --window; store the changes first, and then query the table")
	case opts.Window > 0:
		t.kind = PerWindow
		t.windows, err = newWindows(ctx, t.session, opts)
		t.stage = t.windows
	case across == "":
		t.kind = PerRow
		t.stage, err = newPerRow(ctx, t.session, opts)
	case opts.Bounded:
		t.kind = WholeInput
		t.stage, err = newWholeInput(ctx, t.session, opts)
	default:
		end := "drop --follow, or give the generator a --count"
		if opts.Kafka {
			end = "add --until-end"
		}
		return stream.Usagef("--sql looks across rows (%s), but its source never ends; add --window, as in --window 10s, to run it for each window, or %s to run it once", across, end)
	}
	return err
}

// Kind says how the query is run.
func (t *Transform) Kind() Kind { return t.kind }

// Output describes every batch that is emitted.
func (t *Transform) Output() *iceberg.Schema { return t.output }

// Columns names the top-level input columns that are read, at least one, or is nil for all.
// Batches may lack the others.
func (t *Transform) Columns() []string { return t.input.needed() }

// Plans gives the parsed, optimized and physical plans of the query as it was written.
func (t *Transform) Plans(ctx context.Context) ([]Plan, error) {
	return t.planner.conn.Plans(ctx, t.query.text)
}

// Resume drops all open state, and goes on from the positions at which reading will begin.
func (t *Transform) Resume(ctx context.Context, stored stream.Positions) error {
	return t.stage.resume(ctx, stored)
}

// Apply takes a batch. It emits the rejects, and for a PerRow query the result.
func (t *Transform) Apply(ctx context.Context, batch *stream.Batch, emit stream.Emit) error {
	return t.stage.apply(ctx, batch, emit)
}

// Advance takes a chunk's moves, after all of its batches.
func (t *Transform) Advance(_ context.Context, chunk *stream.Chunk, _ stream.Emit) error {
	t.stage.advance(chunk)
	return nil
}

// Cut emits what is complete at a checkpoint. For windows it replaces the checkpoint's moves.
func (t *Transform) Cut(ctx context.Context, cp *stream.Checkpoint, emit stream.Emit) error {
	return t.stage.cut(ctx, cp, emit)
}

// Watermark is the event time up to which windows were closed at the last cut, or the zero time.
func (t *Transform) Watermark() time.Time {
	if t.windows == nil || t.windows.shown.Load() == never {
		return time.Time{}
	}
	return time.UnixMicro(t.windows.shown.Load()).UTC()
}

// Close frees DuckDB and all that it spilled.
func (t *Transform) Close() error { return t.close() }
