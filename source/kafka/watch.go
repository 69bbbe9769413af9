package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// inFlight allows for a record that was stamped by its producer and had not yet reached the broker.
const inFlight = time.Second

// A watch keeps up with the partitions and their ends, those that other instances read included.
type watch struct {
	kafka *cluster
	// hurry asks for a new layout now; changed says that there is one.
	hurry, changed chan struct{}

	mu    sync.Mutex
	parts layout
	tails map[string]tail
	// through is the last answer of ValidThrough.
	through time.Time
}

// A tail is what has been seen of the end of a partition.
type tail struct {
	// end is where the log ended, at the earliest, at the moment seen.
	end  int64
	seen time.Time
	// complete is the latest such moment whose end the stored position has reached.
	complete time.Time
}

func newWatch(k *cluster, parts layout) *watch {
	return &watch{kafka: k, parts: parts, tails: map[string]tail{}, hurry: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

func (w *watch) latest() layout {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.parts
}

// refresh asks the cluster now, and waits out an outage.
func (w *watch) refresh(ctx context.Context) (layout, error) {
	parts, err := w.kafka.layout(ctx)
	if err == nil {
		w.set(parts)
	}
	return parts, err
}

func (w *watch) set(parts layout) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parts = parts
	signal(w.changed)
}

// saw notes that the partition held nothing beyond end at a moment.
func (w *watch) saw(split string, end int64, moment time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.tails[split]; moment.After(t.seen) {
		w.tails[split] = tail{end, moment, t.complete}
	}
}

// end is the last end that was seen of the partition.
func (w *watch) end(split string) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tails[split].end
}

// run passes over errors: the reader meets the same ones, and reports them.
func (w *watch) run(ctx context.Context) {
	for retry.Sleep(ctx, 100*time.Millisecond) == nil {
		select {
		case <-ctx.Done():
		case <-w.hurry:
		case <-time.After(w.kafka.metadataAge):
		}
		moment := time.Now()
		if parts, err := w.kafka.describe(ctx); err == nil {
			w.set(parts)
			ends, _ := w.kafka.lookUp(ctx, parts, logEnd)
			for split, end := range ends {
				w.saw(split, end, moment)
			}
		}
	}
}

// ValidThrough is the least, over all partitions, of the newest stored record's time or, if later,
// the last moment at which the partition held nothing more than is stored.
func (s *Source) ValidThrough(stored stream.Positions) time.Time {
	w := s.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.parts) == 0 {
		return w.through
	}
	least := time.Now()
	for split, p := range w.parts {
		at, t := stored[split], w.tails[split]
		if p.outlived(at) {
			at = stream.Position{}
		}
		if !t.seen.IsZero() && at.Offset >= t.end {
			t.complete = t.seen.Add(-inFlight)
			w.tails[split] = t
		}
		complete := t.complete
		// More records of the newest one's millisecond may follow.
		if newest := time.UnixMilli(at.Time - 1); at.Time > 0 && newest.After(complete) {
			complete = newest
		}
		if complete.Before(least) {
			least = complete
		}
	}
	if least.After(w.through) {
		w.through = least
	}
	return w.through
}
