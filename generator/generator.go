// Package generator makes seeded fake rows, as JSON Lines.
//
// Row N depends only on N and on the origin: the seed and the day of the first run. The origin is
// stored in the split's position, so any worker of any later run makes the same row.
package generator

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"

	"github.com/ingest-dev/ingest/stream"
)

const (
	// A fast pace is kept by sending several rows at a time, no more often than this.
	shortestSleep = 5 * time.Millisecond
	// Between the rows of a slow pace, the generator says this often that it is caught up.
	longestSleep = time.Second
)

// Options are the generator's flags.
type Options struct {
	// Fields are NAME=FAKER. Without any, the rows are sightings of characters.
	Fields []string
	// Seed counts only with HasSeed. Otherwise the stored seed is used, or a random one.
	Seed    uint64
	HasSeed bool
	// Count is the total over all runs. Negative is endless.
	Count int64
	// Interval is the average time between rows. Zero is full speed.
	Interval time.Duration
}

// A Generator is a stream.Source with one split, stream.GeneratorSplit.
type Generator struct {
	opts Options
	rows rowMaker
	// fresh is the origin of a sequence that is not stored yet.
	fresh origin
	// rowSize is the size of a typical row.
	rowSize int
}

// A rowMaker writes the rows from first up to end, a line each. It is safe for concurrent use.
type rowMaker interface {
	appendRows(buf []byte, o origin, first, end int64) []byte
	schema() *iceberg.Schema
}

// New checks the options, and tries every function with its arguments.
func New(opts Options) (*Generator, error) {
	if opts.Interval < 0 {
		return nil, stream.Usagef("--event_interval is %s: give a positive time, or 0 for full speed", opts.Interval)
	}
	g := &Generator{opts: opts, rows: sightings{}, fresh: origin{opts.Seed, time.Now().UTC().Truncate(day)}}
	if !opts.HasSeed {
		g.fresh.seed = uint64(rand.Uint32()) // Short enough to type again.
	}
	if len(opts.Fields) > 0 {
		var err error
		if g.rows, err = parseFields(opts.Fields, g.fresh); err != nil {
			return nil, err
		}
	}
	g.rowSize = len(g.rows.appendRows(nil, g.fresh, 0, trials)) / trials
	return g, nil
}

// Schema describes the rows. All its columns are required.
func (g *Generator) Schema() *iceberg.Schema { return g.rows.schema() }

// Bounded reports whether there is a count.
func (g *Generator) Bounded() bool { return g.opts.Count >= 0 }

// Close has nothing to free.
func (g *Generator) Close() error { return nil }

// end is the number of the first row that is not made.
func (g *Generator) end() int64 {
	if g.Bounded() {
		return g.opts.Count
	}
	return math.MaxInt64
}

// rowsIn is about how many rows fit in size bytes, and at least one.
func (g *Generator) rowsIn(size int) int64 { return int64(max(1, size/g.rowSize)) }

// Sample returns the first rows of a fresh sequence.
func (g *Generator) Sample(_ context.Context, limit int, _ bool) ([]*stream.Chunk, error) {
	n := min(g.rowsIn(min(limit, stream.ChunkSize)), g.end())
	if n == 0 {
		return nil, nil
	}
	return []*stream.Chunk{{Split: stream.GeneratorSplit, Data: g.rows.appendRows(nil, g.fresh, 0, n)}}, nil
}

// Read sends the rows beyond the stored position. The pace counts from now, so the time for which
// no process ran is not made up for.
func (g *Generator) Read(ctx context.Context, feed stream.Feed) error {
	stored, err := feed.Stored(ctx)
	if err != nil {
		return err
	}
	at := stored[stream.GeneratorSplit]
	o, first, err := g.resume(at)
	if err != nil {
		return err
	}
	feed.Started(g.describe(o, first))

	id, end, began := o.String(), g.end(), time.Now()
	for next := first; ; {
		if err := ctx.Err(); err != nil {
			return err
		}
		now, due := time.Now(), end
		if g.paced() {
			due = min(end, first+1+int64(now.Sub(began)/g.opts.Interval))
		}
		from, to := next, next+max(0, min(due-next, g.rowsIn(stream.ChunkSize)))
		move := stream.Move{Split: stream.GeneratorSplit, From: at, To: at}
		chunk := &stream.Chunk{Split: stream.GeneratorSplit, Offset: from, Line: from}
		if to > from {
			chunk.Fill = func(buf []byte) []byte { return g.rows.appendRows(buf, o, from, to) }
		}
		if to > from || at.Offset < 0 {
			move.To = stream.Position{Offset: to, ID: id}
		}
		if g.paced() && to >= due {
			move.CaughtUp = now
		}
		chunk.Moves = []stream.Move{move}
		if err := feed.Send(ctx, chunk); err != nil {
			return err
		}
		at, next = move.To, to
		feed.Remaining(g.backlog(first, next, due))
		if next >= end {
			return nil
		}
		if next >= due {
			wait := time.Duration(next-first)*g.opts.Interval - time.Since(began)
			select {
			case <-time.After(min(max(wait, shortestSleep), longestSleep)):
			case <-ctx.Done():
			}
		}
	}
}

func (g *Generator) paced() bool { return g.opts.Interval > 0 }

func (g *Generator) backlog(first, next, due int64) stream.Backlog {
	b := stream.Backlog{Unit: "records"}
	if g.Bounded() {
		b.Left, b.Total = max(0, g.end()-next), max(0, g.end()-first)
	} else if g.paced() {
		b.Left = due - next
	}
	return b
}

// resume gives the origin and the next row for a stored position.
func (g *Generator) resume(at stream.Position) (origin, int64, error) {
	switch {
	case at.Offset == stream.End && g.Bounded():
		return g.fresh, g.end(), nil
	case at.ID == "": // New, or reset. An endless sequence has no end to skip to, so it starts over.
		return g.fresh, max(0, at.Offset), nil
	}
	stop := &stream.StopError{
		ReadAgain: "start a new sequence at row 0, beside the rows that the table has (later runs then need --from faker)",
		Splits:    []string{stream.GeneratorSplit},
	}
	o, err := parseOrigin(at.ID)
	switch {
	case err != nil:
		stop.Cause = fmt.Sprintf("the generator's stored position has the id %q, which is not a seed and a day", at.ID)
	case g.opts.HasSeed && o.seed != g.opts.Seed:
		stop.Cause = fmt.Sprintf("the table's %s generated rows came from --seed %d, not %d; leave out --seed to go on with them",
			humanize.Comma(at.Offset), o.seed, g.opts.Seed)
	default:
		return o, at.Offset, nil
	}
	return origin{}, 0, stop
}

func (g *Generator) describe(o origin, first int64) string {
	switch {
	case first >= g.end():
		return fmt.Sprintf("nothing to do: --count is a total, and %s rows were made before", humanize.Comma(first))
	case first > 0:
		return fmt.Sprintf("resuming after row %s, with seed %d", humanize.Comma(first), o.seed)
	}
	return fmt.Sprintf("starting at the first row, with seed %d", o.seed)
}
