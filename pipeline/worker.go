package pipeline

import (
	"context"
	"time"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/stream"
)

// A worker takes each chunk through all stages itself, while the chunk is in its core's cache.
// Stages that need the source's order are entered through the flow's gate.
type worker struct {
	*flow
	decoder, fitter *decode.Decoder
	filled          []byte
	// inOrder says that some stage is behind the gate.
	inOrder bool

	epoch    *epoch
	sequence int64
	lapped   time.Time
}

func (f *flow) newWorker() *worker {
	w := &worker{flow: f, decoder: f.decoders.Decoder(), inOrder: f.acrossRows() || f.Print != "" || f.To != ""}
	if f.results != nil {
		w.fitter = f.results.Decoder()
	}
	return w
}

func (w *worker) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case t := <-w.work:
			w.epoch, w.sequence, w.lapped = t.epoch, t.chunk.Sequence, time.Now()
			if err := w.process(ctx, t.chunk); err != nil {
				// The epoch must not look complete before the flow knows of the failure.
				context.AfterFunc(ctx, t.done)
				return err
			}
			t.done()
		}
	}
}

// lap books the time since the last lap to a stage.
func (w *worker) lap(stage monitor.Stage) {
	now := time.Now()
	w.stats.Busy(stage, now.Sub(w.lapped))
	w.lapped = now
}

// takeTurn waits for the chunks before this one.
func (w *worker) takeTurn(ctx context.Context) error {
	if !w.inOrder {
		return nil
	}
	err := w.order.enter(ctx, w.sequence)
	w.lapped = time.Now()
	return err
}

func (w *worker) process(ctx context.Context, chunk *stream.Chunk) error {
	if chunk.Fill != nil {
		w.filled = chunk.Fill(w.filled[:0])
		chunk.Data = w.filled
	}
	if chunk.HasRecords() || len(chunk.Rejects) > 0 {
		w.stats.Read(chunk.Size())
		if err := w.decoder.Decode(ctx, chunk, func(batch *stream.Batch) error { return w.transform(ctx, batch) }); err != nil {
			return err
		}
	}
	if err := w.takeTurn(ctx); err != nil || !w.inOrder {
		return err
	}
	if w.acrossRows() {
		if err := w.query.Advance(ctx, chunk, w.fit(ctx)); err != nil {
			return err
		}
		w.lap(monitor.Transform)
	}
	w.order.leave()
	return nil
}

func (w *worker) transform(ctx context.Context, batch *stream.Batch) error {
	w.lap(monitor.Decode)
	w.stats.Decoded(batch.Len(), batch.Tombstones)
	w.records.Add(int64(batch.Len()))
	if w.query == nil {
		return w.write(ctx, batch)
	}
	if w.acrossRows() {
		if err := w.takeTurn(ctx); err != nil {
			return err
		}
	}
	defer w.lap(monitor.Transform)
	return w.query.Apply(ctx, batch, w.fit(ctx))
}

// fit converts a query's results to the sink's schema, and writes them.
func (w *worker) fit(ctx context.Context) stream.Emit {
	return func(result *stream.Batch) error {
		return w.fitter.Conform(ctx, result, func(batch *stream.Batch) error {
			w.lap(monitor.Transform)
			return w.write(ctx, batch)
		})
	}
}

func (w *worker) write(ctx context.Context, batch *stream.Batch) error {
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	if err := w.admit(batch.Rejects); err != nil {
		return err
	}
	w.epoch.rejects.Add(int64(len(batch.Rejects)))
	if err := w.epoch.out.Write(ctx, batch); err != nil {
		return err
	}
	w.epoch.rows.Add(int64(batch.Len()))
	w.stats.Written(batch.Len())
	w.lap(monitor.Write)
	return nil
}

// cut lets the query end an epoch, between that epoch's last chunk and the next one's first.
func (w *worker) cut(ctx context.Context, e *epoch, sequence int64, cp *stream.Checkpoint) error {
	w.epoch, w.sequence, w.lapped = e, sequence, time.Now()
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	if w.query != nil && !w.answered {
		if err := w.query.Cut(ctx, cp, w.fit(ctx)); err != nil {
			return err
		}
		w.lap(monitor.Transform)
		w.stats.Watermark(w.query.Watermark())
	}
	if w.inOrder {
		w.order.leave()
	}
	return nil
}
