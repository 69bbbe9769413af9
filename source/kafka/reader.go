package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// A reader is one call of Read: it keeps the fetcher's cursors equal to this member's share.
//
//   - A cursor begins at a position that was read from the feed after its partition was assigned.
//   - A partition is given back only when all that was sent from it is committed.
//   - Neither is needed for exactness, which the Moves ensure. They only spare wasted work.
type reader struct {
	*Source
	feed stream.Feed
	// group is nil where this process reads all partitions by itself.
	group         *member
	storedAtFirst stream.Positions
	fetcher       *fetcher

	// active and stoodBy say what this reader has been in a group with one active member.
	active, stoodBy bool
	total           int64
}

func (r *reader) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.fetcher = r.newFetcher(func(chunk *stream.Chunk) error { return r.feed.Send(ctx, chunk) })
	var reassigned <-chan struct{}
	if r.group != nil {
		reassigned = r.group.changed
		defer r.group.attend()()
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	err := r.follow(ctx)
	for err == nil {
		if r.opts.UntilEnd && r.fetcher.finished() {
			return r.report(ctx)
		}
		r.fetcher.launch(ctx)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case reply := <-r.fetcher.replies:
			err = r.fetcher.receive(ctx, reply)
		case <-r.watch.changed:
			err = r.follow(ctx)
		case <-reassigned:
			err = r.follow(ctx)
		case <-tick.C:
			err = r.report(ctx)
		}
	}
	return err
}

// follow catches up with the layout and the assignment.
func (r *reader) follow(ctx context.Context) error {
	parts, cursors := r.watch.latest(), r.fetcher.cursors
	if err := r.fetcher.relocate(parts); err != nil {
		return err
	}
	owned := share{all: true}
	if r.group != nil {
		var done func()
		owned, done = r.group.share()
		defer done()
		if owned.refusal != nil {
			return owned.refusal
		}
		if err := r.takeTurns(ctx, owned); err != nil {
			return err
		}
	}
	for split := range owned.splits {
		if _, known := parts[split]; !known {
			signal(r.watch.hurry)
		}
	}

	held := len(cursors)
	maps.DeleteFunc(cursors, func(split string, _ *cursor) bool { return !owned.has(split) })
	if len(cursors) < held {
		if err := r.feed.Flush(ctx); err != nil {
			return err
		}
		slog.Info("handed partitions over to other instances", "from", r.kafka.String(), "kept", len(cursors))
	}
	gained := parts.only(func(split string) bool {
		_, atStart := r.ends[split]
		return owned.has(split) && cursors[split] == nil && (atStart || !r.opts.UntilEnd)
	})
	if len(gained) == 0 {
		return nil
	}
	if held > 0 {
		slog.Info("took on more partitions", "from", r.kafka.String(), "partitions", len(cursors)+len(gained))
	}
	return r.take(ctx, parts, gained)
}

// takeTurns has a pipeline with one active member start afresh whenever the turn has passed, as
// it holds more state than positions.
func (r *reader) takeTurns(ctx context.Context, owned share) error {
	switch {
	case !r.group.exclusive || !owned.decided || r.active && owned.all:
		return nil
	case r.active:
		return fmt.Errorf("%w: the group has made another instance the active one", stream.ErrDisplaced)
	case !owned.all:
		if !r.stoodBy && len(r.watch.latest()) > 0 {
			r.stoodBy = true
			slog.Info("standing by: another instance with this output and --name is the active one", "from", r.kafka.String())
		}
		return nil
	}
	stored, err := r.feed.Stored(ctx)
	if err != nil {
		return err
	}
	if r.stoodBy || !maps.Equal(stored, r.storedAtFirst) {
		return fmt.Errorf("%w: taking over as the active instance", stream.ErrDisplaced)
	}
	r.active = true
	return nil
}

// take starts reading the gained partitions. The first run of all stores where every partition
// begins, so that other instances and later runs agree with it on what "latest" was.
func (r *reader) take(ctx context.Context, parts, gained layout) error {
	stored, err := r.feed.Stored(ctx)
	if err != nil {
		return err
	}
	fresh := r.fresh(stored) && len(r.fetcher.cursors) == 0
	if !fresh {
		parts = gained
	}
	placed, err := r.place(ctx, parts, stored)
	if err != nil {
		return err
	}
	var moves []stream.Move
	mustStore := fresh
	for _, split := range sortedKeys(placed) {
		moves = append(moves, stream.Move{Split: split, From: stored[split], To: placed[split]})
		mustStore = mustStore || stored[split].Offset == stream.End
	}
	if mustStore {
		if err := r.feed.Send(ctx, &stream.Chunk{Moves: moves}); err != nil {
			return err
		}
		if err := r.feed.Flush(ctx); err != nil {
			return err
		}
		stored = placed
	}

	moves = nil
	for _, split := range gained.splits() {
		at, exists := placed[split]
		if !exists {
			continue
		}
		c := r.fetcher.add(split, gained[split], at, math.MaxInt64)
		c.stable = r.ends[split]
		if r.opts.UntilEnd {
			c.end = r.ends[split]
			r.total += max(c.end-at.Offset, 0)
		}
		moves = append(moves, stream.Move{Split: split, From: stored[split], To: at})
	}
	if err := r.feed.Send(ctx, &stream.Chunk{Moves: moves}); err != nil {
		return err
	}
	return r.report(ctx)
}

// report tells the pipeline how much is left, and which partitions are at their end.
func (r *reader) report(ctx context.Context) error {
	var left int64
	var moves []stream.Move
	for split, c := range r.fetcher.cursors {
		left += max(min(c.stable, c.end)-c.at.Offset, 0)
		if !c.caughtUp.IsZero() {
			moves = append(moves, stream.Move{Split: split, From: c.at, To: c.at, CaughtUp: c.caughtUp})
			c.caughtUp = time.Time{}
		}
	}
	r.feed.Remaining(stream.Backlog{Left: left, Total: r.total, Unit: "records"})
	if moves == nil {
		return nil
	}
	return r.feed.Send(ctx, &stream.Chunk{Moves: moves})
}
