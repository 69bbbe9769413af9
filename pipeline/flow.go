package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/source/kafka"
	"github.com/ingest-dev/ingest/stream"
)

// previewTick is how often a run that stores nothing closes its windows.
const previewTick = 200 * time.Millisecond

// A flow moves chunks from the source through the workers into checkpoints. Its invariants:
//
//   - A chunk belongs to the epoch that was open when it was sent, and so do its moves and its rows.
//   - An epoch is committed once all its chunks are written, after the epoch before it.
//   - At most two epochs exist: one being committed, and one being filled.
//   - After any failure, nothing more is committed. A new flow starts from what is stored.
type flow struct {
	*plan
	work  chan task
	order gate
	// flush asks for a commit now.
	flush chan struct{}
	// over is closed when the flow will commit no more.
	over <-chan struct{}

	// sending makes a chunk's epoch, its sequence number and its place in the queue agree.
	sending  sync.Mutex
	open     *epoch
	sequence int64

	committing atomic.Pointer[epoch]
	records    atomic.Int64
}

// An epoch is one checkpoint in the making.
type epoch struct {
	out     stream.Pending
	moves   []stream.Move
	movedAt map[string]int
	// since is when the first progress arrived.
	since, cutAt  time.Time
	writing       sync.WaitGroup
	rows, rejects atomic.Int64
	committed     chan struct{}
}

type task struct {
	chunk *stream.Chunk
	epoch *epoch
}

// An ending is how the source stopped: at its end (final), at a signal, or with an error.
type ending struct {
	final bool
	err   error
}

func newFlow(p *plan) *flow {
	f := &flow{plan: p, work: make(chan task, p.Parallelism), flush: make(chan struct{}, 1)}
	f.open = f.newEpoch()
	f.admitted.Store(p.rejected)
	return f
}

func (f *flow) newEpoch() *epoch {
	return &epoch{out: f.sink.Begin(), movedAt: map[string]int{}, committed: make(chan struct{})}
}

func (e *epoch) add(moves []stream.Move) {
	for _, m := range moves {
		if i, ok := e.movedAt[m.Split]; ok {
			e.moves[i].To, e.moves[i].CaughtUp = m.To, m.CaughtUp
		} else if m.From != m.To {
			e.movedAt[m.Split], e.moves = len(e.moves), append(e.moves, m)
		}
	}
}

func (f *flow) run(ctx, stop context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	f.over = ctx.Done()
	ended := make(chan ending, 1)
	group.Go(func() error { return f.read(ctx, stop, ended) })
	for range f.Parallelism {
		group.Go(func() error { return f.newWorker().run(ctx) })
	}
	var end ending
	group.Go(func() (err error) {
		if end, err = f.commitAll(ctx, ended); err == nil {
			cancel()
		}
		return err
	})
	err := group.Wait()
	f.discard()
	switch {
	case err != nil:
		return err
	case end.err != nil || end.final || !f.source.Bounded():
		return end.err
	case f.commitsAtEnd():
		return fmt.Errorf("%w; nothing was committed, so run it again", errInterrupted)
	}
	return fmt.Errorf("%w; what was read is committed, and the same command goes on from there", errInterrupted)
}

func (f *flow) read(ctx, stop context.Context, ended chan<- ending) error {
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()
	switch err := f.source.Read(reading, feed{f}); {
	case errors.Is(err, stream.ErrDisplaced):
		return err
	case err != nil && reading.Err() != nil:
		ended <- ending{}
	default:
		// What was read before a failure is sound, so it is committed.
		ended <- ending{final: err == nil, err: err}
	}
	return nil
}

// discard frees what was not committed.
func (f *flow) discard() {
	f.sending.Lock()
	defer f.sending.Unlock()
	for len(f.work) > 0 {
		(<-f.work).done()
	}
	if e := f.committing.Swap(nil); e != nil {
		e.out.Abort()
	}
	f.open.out.Abort()
}

func (t task) done() {
	if t.chunk.Release != nil {
		t.chunk.Release()
	}
	t.epoch.writing.Done()
}

// commitAll cuts and commits checkpoints until the source has ended.
func (f *flow) commitAll(ctx context.Context, ended <-chan ending) (ending, error) {
	var tick <-chan time.Time
	if !f.commitsAtEnd() {
		interval := f.Checkpoint
		if f.Table == "" && f.To == "" {
			interval = min(interval, previewTick)
		}
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		tick = ticker.C
	}
	w := f.newWorker()
	for {
		select {
		case <-ctx.Done():
			return ending{}, context.Cause(ctx)
		case end := <-ended:
			if !end.final && f.commitsAtEnd() {
				return end, nil
			}
			return end, f.commit(ctx, w, end.final)
		case <-tick:
		case <-f.flush:
		}
		if err := f.commit(ctx, w, false); err != nil {
			return ending{}, err
		}
	}
}

// cut closes the open epoch, and takes the place in the order that follows its last chunk.
func (f *flow) cut() (e *epoch, sequence int64) {
	f.sending.Lock()
	defer f.sending.Unlock()
	e, f.open = f.open, f.newEpoch()
	e.cutAt = time.Now()
	f.committing.Store(e)
	f.sequence++
	return e, f.sequence - 1
}

func (f *flow) commit(ctx context.Context, w *worker, final bool) error {
	e, sequence := f.cut()
	if err := wait(ctx, &e.writing); err != nil {
		return err
	}
	moves := slices.DeleteFunc(e.moves, func(m stream.Move) bool { return m.From == m.To })
	cp := stream.Checkpoint{Moves: moves, Final: final}
	if err := w.cut(ctx, e, sequence, &cp); err != nil {
		return err
	}
	if f.Overwrite && f.records.Load() == 0 {
		return stream.Stopf("%s has no records, so --overwrite left the table as it is; check the export that made it", f.sourceName())
	}
	progress := len(cp.Moves) > 0 || e.rows.Load() > 0 || e.rejects.Load() > 0 || f.Overwrite
	if progress {
		cp.Moves = append(cp.Moves, f.ownMoves()...)
	}
	if timed, ok := f.source.(stream.Timed); ok && !f.acrossRows() {
		cp.ValidThrough = timed.ValidThrough
	}
	began := time.Now()
	f.rejectedAtClose = 0
	if err := e.out.Commit(ctx, cp); err != nil {
		return err
	}
	e.rejects.Add(f.rejectedAtClose)
	f.stats.Busy(monitor.Commit, time.Since(began))
	if progress {
		f.count(e, cp.Moves)
	}
	f.sending.Lock()
	defer f.sending.Unlock()
	f.committing.Store(nil)
	f.stats.Waiting(f.open.since)
	close(e.committed)
	return nil
}

// wait is for work that ctx may abandon. discard ends the goroutine then.
func wait(ctx context.Context, work *sync.WaitGroup) error {
	done := make(chan struct{})
	go func() { work.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// ownMoves are the moves of the splits that belong to the pipeline.
func (f *flow) ownMoves() (moves []stream.Move) {
	if f.takesTurns() {
		turn := f.stored[stream.TurnSplit]
		moves = append(moves, stream.Move{Split: stream.TurnSplit, From: turn, To: stream.Position{Offset: turn.Offset + 1}})
	}
	if f.query != nil {
		m := stream.Move{Split: stream.InputSplit, From: f.stored[stream.InputSplit], To: stream.Position{ID: catalog.FormatSchema(f.input)}}
		if m.From != m.To || f.Overwrite {
			moves = append(moves, m)
		}
	}
	return moves
}

func (f *flow) count(e *epoch, moves []stream.Move) {
	for _, m := range moves {
		if stream.Reserved(m.Split) {
			f.stored[m.Split] = m.To
		}
	}
	f.commits, f.rejected = f.commits+1, f.rejected+e.rejects.Load()
	f.stats.Committed(monitor.Checkpoint{Rows: e.rows.Load(), Rejects: e.rejects.Load(), Took: time.Since(e.cutAt)})
	if source, ok := f.source.(*kafka.Source); ok && f.Table != "" {
		source.Committed(moves)
	}
}
