package transform

// Invariants:
//
//  1. The watermark moves row by row, and a row goes into the windows that are open when it is
//     read. So neither batches nor checkpoints decide what a window holds.
//  2. A checkpoint emits exactly the windows that its watermark closes and the last one's did not.
//  3. A split's stored offset lies before every row of an open window, and Read marks how far it
//     was read. Open windows are therefore refilled, and nothing before Read is rejected again.
//  4. A row that was refused as being from the future stays out when it is read again, however
//     much later: it is either newer than all that was accepted, or listed by its offset.

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// farFuture is how far past the clock, and a window's length, a row's time may lie.
const farFuture = time.Hour

// earliest is the year 1, before which a time is no time.
var earliest = time.Time{}.UnixMicro()

// windows runs a query for each window of event time.
type windows struct {
	*closer
	clock
	eventTime *eventTime
	flags     string
	// atEnd says that only the end of the input closes windows.
	atEnd bool

	splits map[string]*split
	// stored is the position of stream.WindowSplit. Its Read is the newest event time that was
	// accepted, and its Fingerprint lists refused rows that are not newer.
	stored stream.Position
	// accepted is stored.Read as this run found it.
	accepted          int64
	watermark, newest int64
	shown             atomic.Int64
	// The windows that have rows and were not yet emitted lie from low to high.
	low, high int64

	firsts, lasts []int64
}

func newWindows(ctx context.Context, s *session, opts Options) (w *windows, err error) {
	w = &windows{
		delay: opts.MaxDelay, idle: opts.Idle, kafka: opts.Kafka, arrival: opts.EventTime == "", now: time.Now,
		flags: fmt.Sprintf("--window %s --slide %s", opts.Window, opts.Slide),
		atEnd: opts.Files,
	}
	if opts.EventTime != "" {
		w.flags += " --event-time " + opts.EventTime
	}
	if w.eventTime, err = newEventTime(ctx, s, opts); err != nil {
		return nil, err
	}
	h, err := newHeld(ctx, s, !opts.Files)
	if err != nil {
		return nil, err
	}
	if w.closer, err = newCloser(ctx, h, grid{opts.Window.Microseconds(), opts.Slide.Microseconds()}); err != nil {
		return nil, err
	}
	return w, w.resume(ctx, nil)
}

func (w *windows) resume(ctx context.Context, stored stream.Positions) error {
	w.stored = stored[stream.WindowSplit]
	if w.stored.ID != "" && w.stored.ID != w.flags {
		return &stream.StopError{
			Cause:     fmt.Sprintf("the stored windows were made with %s, but this run has %s; go back to those flags, or write to another table", w.stored.ID, w.flags),
			ReadAgain: "take the new flags and forget the watermark: new windows may cover times that were already written",
			Skip:      "take the new flags and keep the watermark: the first new windows may lack rows from before it",
			Splits:    []string{stream.WindowSplit},
		}
	}
	w.splits = map[string]*split{}
	for name, position := range stored {
		if !stream.Reserved(name) {
			s := newSplit(position)
			// A file holds its open windows open until it has refilled them, however late its turn.
			s.active, s.heard = !w.kafka && position.Offset < position.Read, w.now()
			w.splits[name] = s
		}
	}
	if w.stored.Fingerprint != "" {
		var refused map[string][]int64
		if err := json.Unmarshal([]byte(w.stored.Fingerprint), &refused); err != nil {
			return fmt.Errorf("read the stored position %s: %w", stream.WindowSplit, err)
		}
		for name, offsets := range refused {
			for _, offset := range offsets {
				w.split(name).refused = append(w.split(name).refused, refusal{offset, never})
			}
		}
	}
	w.watermark, w.newest, w.accepted = never, never, math.MaxInt64
	if w.stored.Time != 0 {
		w.watermark = w.stored.Time * 1000
	}
	if w.stored.Read != 0 {
		w.newest, w.accepted = w.stored.Read, w.stored.Read
	}
	w.shown.Store(w.watermark)
	w.low, w.high = math.MaxInt64, never
	return w.dropBefore(ctx, math.MaxInt64)
}

func (w *windows) split(name string) *split {
	s := w.splits[name]
	if s == nil {
		s = newSplit(stream.Position{})
		w.splits[name] = s
	}
	return s
}

func (w *windows) apply(ctx context.Context, batch *stream.Batch, emit stream.Emit) error {
	out := &stream.Batch{Schema: w.output, Chunk: batch.Chunk, Rejects: slices.Clone(batch.Rejects), Tombstones: batch.Tombstones}
	if batch.Chunk == nil {
		return emitAny(out, emit)
	}
	s := w.split(batch.Chunk.Split)
	if batch.Len() > 0 {
		columns, err := w.input.columnsOf(batch)
		if err != nil {
			return err
		}
		times, err := w.eventTime.of(ctx, batch, columns)
		if err != nil {
			return err
		}
		if last := w.place(s, batch, times, out); last != never {
			s.hold(batch.Chunk, last)
			w.high = max(w.high, last)
			if err := w.add(batch, columns, w.firsts, w.lasts); err != nil {
				return err
			}
		}
	}
	out.Rejects = slices.DeleteFunc(out.Rejects, func(r stream.Reject) bool { return s.refills(batch.Chunk, r) })
	return emitAny(out, emit)
}

// place gives each row its windows, moves the watermark, and returns the last window of any row.
func (w *windows) place(s *split, batch *stream.Batch, times []int64, out *stream.Batch) (high int64) {
	limit, _ := w.limit(w.splits, s)
	if w.atEnd {
		limit = never
	}
	future := w.now().Add(farFuture).UnixMicro() + w.size
	delay, open, refilling := w.delay.Microseconds(), w.first(w.watermark), s.at.Offset < s.read
	w.firsts, w.lasts, high = w.firsts[:0], w.lasts[:0], never
	for row, t := range times {
		first, last, reason := open, open-1, ""
		switch {
		case deletes(batch, row):
			reason = "a delete cannot be placed in a window"
		case t < earliest:
			reason = "the event time is missing, or is not a time"
		case t > future || refilling && w.wasRefused(s, batch, row, t):
			reason = "the event time " + stamp(t) + " is in the future"
			s.refused = append(s.refused, refusal{offsetOf(batch.Chunk, batch.Spans[row]), t})
		case w.last(t) < open:
			reason = "late: the event time " + stamp(t) + " is in a window that the watermark " + stamp(w.watermark) + " has closed"
			s.newest = max(s.newest, t)
		default:
			first, last = max(w.first(t), open), w.last(t)
			w.low, high = min(w.low, first), max(high, last)
			if t > s.newest {
				s.newest, w.newest = t, max(w.newest, t)
				if watermark := min(t, limit) - delay; watermark > w.watermark {
					w.watermark, open = watermark, w.first(watermark)
				}
			}
		}
		if reason != "" {
			out.Rejects = append(out.Rejects, reject(batch, row, reason))
		}
		w.firsts, w.lasts = append(w.firsts, first), append(w.lasts, last)
	}
	return high
}

func (w *windows) wasRefused(s *split, batch *stream.Batch, row int, t int64) bool {
	if t <= w.accepted && w.stored.Fingerprint == "" {
		return false
	}
	offset := offsetOf(batch.Chunk, batch.Spans[row])
	return s.refills(batch.Chunk, batch.Chunk.Reject(batch.Spans[row], "")) &&
		(t > w.accepted || slices.Contains(s.refused, refusal{offset, never}))
}

func (w *windows) advance(chunk *stream.Chunk) {
	now := w.now()
	renamed := w.renamed(chunk.Moves)
	for i, m := range chunk.Moves {
		s := w.split(m.Split)
		// A file that is announced has something new.
		if !s.active || chunk.HasRecords() && m.Split == chunk.Split || !w.kafka && m.CaughtUp.IsZero() {
			s.heard = now
		}
		s.move(m)
		if old := renamed[i]; old != nil {
			s.read, s.known, s.marks, s.refused, s.newest = old.read, old.known, old.marks, old.refused, old.newest
		}
		s.active = m.To != (stream.Position{}) || m.From == m.To
		if m.From == m.To && m.CaughtUp.After(w.swept) {
			w.swept = m.CaughtUp
		}
		if s.caughtUp = m.CaughtUp; !s.caughtUp.IsZero() && s.caughtUp.Before(s.heard) {
			s.heard = s.caughtUp
		}
	}
}

// renamed finds the moves that take over the bytes of another path, and copies that split.
func (w *windows) renamed(moves []stream.Move) map[int]*split {
	if len(moves) < 2 || w.kafka {
		return nil
	}
	place := func(p stream.Position) [2]int64 {
		if p.Offset == 0 {
			return [2]int64{0, p.Read}
		}
		return [2]int64{p.Offset, p.Line}
	}
	left := map[[2]int64]*split{}
	for _, m := range moves {
		if m.From != m.To && m.From.Fingerprint != "" {
			left[place(m.From)] = new(*w.split(m.Split))
		}
	}
	renamed := map[int]*split{}
	for i, m := range moves {
		if m.From != m.To {
			renamed[i] = left[place(m.To)]
		}
	}
	return renamed
}

func (w *windows) cut(ctx context.Context, cp *stream.Checkpoint, emit stream.Emit) error {
	switch {
	case cp.Final && w.high != never:
		w.watermark = max(w.watermark, w.end(w.high))
	case !cp.Final && !w.atEnd:
		w.watermark = max(w.watermark, w.clock.watermark(w.splits))
	}
	// It is stored in milliseconds, where 0 means none.
	millis := grid{slide: 1000}.last(w.watermark)
	if millis == 0 {
		millis, w.watermark = 1, 1000
	}
	open := w.first(w.watermark)
	closed := w.low < open
	if closed {
		if err := w.closeAll(ctx, w.low, min(open-1, w.high), emit); err != nil {
			return err
		}
		if err := w.dropBefore(ctx, open); err != nil {
			return err
		}
		if w.low = open; w.high < open {
			w.low = math.MaxInt64
		}
	}
	w.shown.Store(w.watermark)

	cp.Moves = slices.DeleteFunc(slices.Clone(cp.Moves), func(m stream.Move) bool { return !stream.Reserved(m.Split) })
	others := len(cp.Moves)
	refused := map[string][]int64{}
	for _, name := range slices.Sorted(maps.Keys(w.splits)) {
		s := w.splits[name]
		if to := s.position(open); to != s.stored && (s.active || s.at == stream.Position{}) {
			cp.Moves = append(cp.Moves, stream.Move{Split: name, From: s.stored, To: to, CaughtUp: s.caughtUp})
			s.stored = to
		}
		for _, r := range s.refused {
			if r.time <= w.newest && !slices.Contains(refused[name], r.offset) {
				refused[name] = append(refused[name], r.offset)
			}
		}
	}
	if len(cp.Moves) == others && !closed {
		return nil
	}
	to := stream.Position{ID: w.flags}
	if w.newest != never {
		to.Read = w.newest
	}
	if w.watermark != never {
		to.Time = millis
	}
	if len(refused) > 0 {
		listed, err := json.Marshal(refused)
		if err != nil {
			return err
		}
		to.Fingerprint = string(listed)
	}
	if to != w.stored {
		cp.Moves = append(cp.Moves, stream.Move{Split: stream.WindowSplit, From: w.stored, To: to})
		w.stored = to
	}
	return nil
}
