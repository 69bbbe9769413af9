package pipeline

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/stream"
)

// stallAfter is how long a commit may take, at the least, before reading waits for it.
const stallAfter = 30 * time.Second

// feed is a flow as its source sees it.
type feed struct{ *flow }

func (f feed) Stored(ctx context.Context) (stream.Positions, error) {
	if f.Overwrite {
		return stream.Positions{}, nil
	}
	stored, err := f.sink.Stored(ctx)
	maps.DeleteFunc(stored, func(split string, _ stream.Position) bool { return stream.Reserved(split) })
	return stored, err
}

func (f feed) Send(ctx context.Context, chunk *stream.Chunk) error {
	began := time.Now()
	err := f.send(ctx, chunk)
	if err != nil && chunk.Release != nil {
		chunk.Release()
	}
	f.stats.Busy(monitor.Blocked, time.Since(began))
	return err
}

func (f feed) send(ctx context.Context, chunk *stream.Chunk) error {
	if f.answered && chunk.HasRecords() {
		return stream.Usagef("%s holds this query's answer for the input as it was, and there is more input now; add --overwrite to answer it again over all the input", f.sink)
	}
	// In an outage, files that no commit may ever name are not piled up without end.
	if e := f.committing.Load(); e != nil && time.Since(e.cutAt) > max(stallAfter, 3*f.Checkpoint) {
		if err := f.await(ctx, e); err != nil {
			return err
		}
	}
	f.sending.Lock()
	defer f.sending.Unlock()
	if err := f.ended(ctx); err != nil {
		return err
	}
	// Once it is queued, the chunk is a worker's, which may release it.
	e, moves, records := f.open, append([]stream.Move(nil), chunk.Moves...), chunk.HasRecords()
	chunk.Sequence = f.sequence
	e.writing.Add(1)
	select {
	case f.work <- task{chunk, e}:
	case <-f.over:
		e.writing.Done()
		return context.Canceled
	}
	f.sequence++
	e.add(moves)
	if e.since.IsZero() && (records || len(e.moves) > 0) && !f.commitsAtEnd() {
		e.since = time.Now()
		if before := f.committing.Load(); before == nil || before.since.IsZero() {
			f.stats.Waiting(e.since)
		}
	}
	return nil
}

func (f feed) ended(ctx context.Context) error {
	select {
	case <-f.over:
		return context.Canceled
	default:
		return ctx.Err()
	}
}

func (f feed) Flush(ctx context.Context) error {
	if f.commitsAtEnd() {
		return nil
	}
	f.sending.Lock()
	e := f.open
	f.sending.Unlock()
	select {
	case f.flush <- struct{}{}:
	default:
	}
	return f.await(ctx, e)
}

func (f feed) await(ctx context.Context, e *epoch) error {
	select {
	case <-e.committed:
		return nil
	case <-ctx.Done():
	case <-f.over:
	}
	return f.ended(ctx)
}

func (f feed) Group() (name string, exclusive bool) {
	if f.commitsAtEnd() && f.To == "" {
		return "", true
	}
	return f.sink.Group(), f.takesTurns()
}

func (f feed) Started(where string) {
	if f.announced {
		slog.Info(fmt.Sprintf("%s: %s", f.sourceName(), where))
		return
	}
	f.announced = true
	slog.Info(fmt.Sprintf("reading %s into %s: %s", f.sourceName(), f.sink, where))
}

func (f feed) Remaining(backlog stream.Backlog) { f.stats.Backlog(backlog) }
