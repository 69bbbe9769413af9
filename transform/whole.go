package transform

import (
	"context"
	"slices"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// wholeInput runs a query once, when its source has ended.
type wholeInput struct {
	*held
	zeros []int64
}

func newWholeInput(ctx context.Context, s *session, opts Options) (*wholeInput, error) {
	h, err := newHeld(ctx, s, opts.Kafka)
	return &wholeInput{held: h}, err
}

func (w *wholeInput) resume(ctx context.Context, _ stream.Positions) error {
	return w.dropBefore(ctx, 1)
}

func (w *wholeInput) apply(_ context.Context, batch *stream.Batch, emit stream.Emit) error {
	if batch.Len() > 0 {
		columns, err := w.input.columnsOf(batch)
		if err != nil {
			return err
		}
		w.zeros = slices.Grow(w.zeros[:0], batch.Len())[:batch.Len()]
		if slices.Contains(batch.Deletes, true) {
			return stream.Usagef("the input deletes a key, which a query that looks across rows cannot follow; store the input first, and then query the table")
		}
		if err := w.add(batch, columns, w.zeros, w.zeros); err != nil {
			return err
		}
	}
	return emitAny(&stream.Batch{Schema: w.output, Chunk: batch.Chunk, Rejects: batch.Rejects, Tombstones: batch.Tombstones}, emit)
}

func (*wholeInput) advance(*stream.Chunk) {}

func (w *wholeInput) cut(ctx context.Context, cp *stream.Checkpoint, emit stream.Emit) error {
	if !cp.Final {
		return nil
	}
	if err := w.flush(); err != nil {
		return err
	}
	failed, err := w.culprits.deliverDespite(ctx, 0, w.query.result(), emit)
	switch {
	case duck.BadValue(failed):
		return stream.Usagef("%s; no single row is to blame, so change the query", reasonFor(failed))
	case failed != nil:
		return failure(failed)
	}
	return err
}
