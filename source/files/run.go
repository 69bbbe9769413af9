package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/semaphore"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// A run is one call of Read.
type run struct {
	*Source
	feed stream.Feed
	// positions are where the chunks sent so far lead.
	positions stream.Positions
	known     map[string]*memo
	// strays are files that were rotated to a name outside the input. They are read to their end.
	strays     map[string]string
	prefetched *semaphore.Weighted

	started bool
	backlog stream.Backlog
	// counted is how much of the present file is off the backlog.
	counted int64
}

// A memo is what a run knows of a path beyond its position.
type memo struct {
	// matched is a stamp with which the file begins with the bytes of its position, and read one with
	// which it has no whole record beyond them.
	matched, read uint64
	seen          trail
	// appeared is when a new file was first held back, active when it last had records, and
	// reported when the pipeline last heard that it has no more.
	appeared, active, reported time.Time
}

func (r *run) memo(path string) *memo {
	if r.known[path] == nil {
		r.known[path] = &memo{}
	}
	return r.known[path]
}

// pollPause is the least time between two looks at followed files.
func (s *Source) pollPause() time.Duration {
	if slices.ContainsFunc(s.places, place.remote) {
		return 2 * time.Second
	}
	return 200 * time.Millisecond
}

// attempts is how often a load lists its files again because one was replaced under it.
const attempts = 5

func (s *Source) readFiles(ctx context.Context, feed stream.Feed) error {
	stored, err := feed.Stored(ctx)
	if err != nil {
		return err
	}
	r := &run{
		Source: s, feed: feed, positions: stream.Positions{}, known: map[string]*memo{}, strays: map[string]string{},
		prefetched: semaphore.NewWeighted(prefetchSize),
	}
	maps.Copy(r.positions, stored)
	listing := s.listing
	s.listing = nil
	for attempt := 1; ; attempt, listing = attempt+1, nil {
		began := time.Now()
		if listing == nil {
			if listing, err = s.list(ctx, false); err != nil {
				return err
			}
		}
		// Listing takes a fifth of the time at most.
		pause := max(s.pollPause(), 4*time.Since(began))
		err := r.round(ctx, listing)
		if again := errors.Is(err, errReplaced) && attempt < attempts; !s.opts.Follow && !again || err != nil && !errors.Is(err, errReplaced) {
			return err
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// round reads all that is new in a listing.
func (r *run) round(ctx context.Context, listing []*entry) error {
	moves, due, err := r.plan(ctx, listing)
	if err != nil {
		return err
	}
	r.announce(listing, due)
	if r.opts.Follow && len(due) > 1 {
		// Windows must wait for a file whose turn has not come yet.
		for _, e := range due {
			moves = append(moves, stream.Move{Split: e.path, From: r.positions[e.path], To: r.positions[e.path]})
		}
	}
	if len(moves) > 0 {
		if err := r.feed.Send(ctx, &stream.Chunk{Split: moves[0].Split, Moves: moves}); err != nil {
			return err
		}
	}
	ahead := r.openAhead(ctx, due)
	defer ahead.close()
	for _, e := range due {
		at, _ := markOf(r.positions[e.path])
		r.counted = e.size - unread(e, at)
		opened := ahead.next()
		err := opened.err
		if err == nil {
			err = r.sendFile(ctx, opened)
			opened.file.release()
		}
		if err != nil && !errors.Is(err, errReplaced) && r.mayPass(err) {
			slog.Info("waiting for the rest of a file", "file", e.name)
			r.memo(e.path).read, err = e.stamp, nil
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", e.name, err)
		}
		r.progress(e.size)
	}
	return r.reportIdle(ctx)
}

// unread estimates how many of a file's bytes lie beyond a mark.
func unread(e *entry, at mark) int64 {
	if at.head == wholeFile || at.offset > e.size {
		return e.size
	}
	return e.size - at.offset
}

func (r *run) announce(listing, due []*entry) {
	r.backlog = stream.Backlog{Unit: "bytes"}
	begun := 0
	for _, e := range due {
		at, _ := markOf(r.positions[e.path])
		if r.backlog.Left += unread(e, at); at.offset > 0 {
			begun++
		}
	}
	if !r.opts.Follow {
		r.backlog.Total = r.backlog.Left
	}
	if !r.started {
		r.started = true
		loaded := 0
		for _, e := range listing {
			if r.positions[e.path].Offset > 0 {
				loaded++
			}
		}
		work := english.Plural(len(due), "file", "") + ", " + humanize.IBytes(uint64(r.backlog.Left))
		switch {
		case loaded == 0 && len(due) == 0 && r.opts.Follow:
			r.feed.Started("waiting for files")
		case loaded == 0 && begun == 0:
			r.feed.Started("from the start: " + work)
		case len(due) == 0:
			r.feed.Started("nothing is new in " + english.Plural(len(listing), "file", ""))
		case len(due) == 1 && begun == 1 && r.positions[due[0].path].Line > 0:
			r.feed.Started(fmt.Sprintf("resuming after line %d of %s", r.positions[due[0].path].Line, due[0].name))
		default:
			r.feed.Started(fmt.Sprintf("resuming with %s to go, %d done", work, max(loaded-begun, 0)))
		}
	}
	r.feed.Remaining(r.backlog)
}

// progress takes the present file off the backlog up to one of its bytes.
func (r *run) progress(offset int64) {
	if offset > r.counted {
		r.backlog.Left, r.counted = max(r.backlog.Left-(offset-r.counted), 0), offset
		r.feed.Remaining(r.backlog)
	}
}

// send sends a chunk that takes its split to a position.
func (r *run) send(ctx context.Context, chunk *stream.Chunk, to stream.Position) error {
	move := stream.Move{Split: chunk.Split, From: r.positions[chunk.Split], To: to}
	if move.From == to && !chunk.HasRecords() {
		return nil
	}
	if r.opts.Follow {
		m := r.memo(chunk.Split)
		if m.active = time.Now(); to.Done {
			move.CaughtUp, m.reported = m.active, m.active
		}
	}
	chunk.Moves = []stream.Move{move}
	r.positions.Apply(chunk.Moves)
	return r.feed.Send(ctx, chunk)
}

// reportIdle tells the pipeline, ever less often, which followed files have had nothing new, so that
// they do not hold windows open.
func (r *run) reportIdle(ctx context.Context) error {
	var moves []stream.Move
	now := time.Now()
	for path, m := range r.known {
		at, stored := r.positions[path]
		if stored && !m.active.IsZero() && now.Sub(m.reported) > max(now.Sub(m.active)/8, time.Second) {
			moves, m.reported = append(moves, stream.Move{Split: path, From: at, To: at, CaughtUp: now}), now
		}
	}
	if len(moves) == 0 {
		return nil
	}
	return r.feed.Send(ctx, &stream.Chunk{Split: moves[0].Split, Moves: moves})
}

func (r *run) sendFile(ctx context.Context, o opened) (err error) {
	f := o.file
	if o.parquet != nil {
		err = r.sendParquet(ctx, f, o.parquet)
	} else {
		err = r.sendText(ctx, f)
	}
	if err == nil && r.opts.Follow {
		r.memo(f.path).read = f.stamp
	}
	return err
}

// sendText sends the records of a file that a Framer cuts.
func (r *run) sendText(ctx context.Context, f *file) error {
	from := r.positions[f.path]
	c, err := r.resumeText(ctx, f, from)
	if c != nil {
		defer c.close()
	}
	if err == io.EOF {
		return nil
	}
	at, _ := markOf(from)
	for err == nil {
		var chunk *stream.Chunk
		if chunk, err = c.next(ctx); err != nil {
			break
		}
		if at = c.at; r.opts.Follow {
			r.memo(f.path).seen = c.seen
		}
		if from.Offset == stream.End {
			own(chunk)
		} else {
			err = r.send(ctx, chunk, at.position(f.stamp, c.done()))
		}
		r.progress(f.raw.offset)
	}
	if err != io.EOF {
		return err
	}
	// What is left to store is a reset, or an end that came apart from its last bytes.
	now := r.positions[f.path]
	if stored, _ := markOf(now); stored == at && now.Offset >= 0 && (now.Done || !c.done()) {
		return nil
	}
	return r.send(ctx, &stream.Chunk{Split: f.path}, at.position(f.stamp, c.done()))
}

// resumeText reads the file's layout from its beginning, and then goes to a position.
func (r *run) resumeText(ctx context.Context, f *file, from stream.Position) (*cutter, error) {
	c, err := f.newCutter()
	at, stamp := markOf(from)
	if err != nil || at.offset == 0 {
		return c, err
	}
	if err := c.begin(ctx); err != nil {
		return c, err
	}
	var seen trail
	if m := r.known[f.path]; m != nil {
		seen = m.seen
	}
	header := c.at
	before, ok, err := f.resume(ctx, at, stamp, seen)
	switch {
	case err != nil:
		return c, err
	case !ok:
		if m := r.known[f.path]; m != nil {
			m.matched, m.seen = 0, trail{}
		}
		return c, errReplaced
	case at.offset < header.offset: // with more rows in sight, what was read has turned out to be a title
		_, err := f.sumTo(ctx, &at, header.offset, nil)
		c.jump(header, nil)
		return c, err
	}
	c.jump(at, before)
	if framer, isText := c.framer.(decode.TextFramer); isText && at.open > 0 {
		err = c.mend(ctx, framer)
	}
	return c, err
}
