package transform

import (
	"context"
	"slices"
	"sync"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// perRow runs a query on each batch as it comes.
type perRow struct {
	*session
	changes *changes
	filter  filter

	mu   sync.Mutex
	idle []*worker
}

// A worker has the queries planned for one call of apply at a time.
type worker struct {
	*runner
	rows, changes, verdicts *duck.Query
}

func newPerRow(ctx context.Context, s *session, opts Options) (*perRow, error) {
	p := &perRow{session: s, changes: planChanges(ctx, s, opts.Changes), idle: make([]*worker, 0, opts.Parallelism)}
	if opts.Changes && p.changes.text == "" {
		return nil, stream.Usagef("with --cdc, %s", onlyPlainQueries)
	}
	p.filter = planFilter(ctx, s, p.changes)
	// DuckDB plans a query anew for each batch, so optimizers that rarely pay here are left out.
	if err := onlyOptimizers(ctx, s.analyst, "expression_rewriter", "filter_pushdown", "unused_columns", "in_clause", "common_subexpressions", "cte_inlining", "deliminator", "unnest_rewriter"); err != nil {
		return nil, err
	}
	w, err := p.take(ctx)
	if err != nil {
		return nil, badSQL(err)
	}
	p.put(w)
	return p, nil
}

func (p *perRow) take(ctx context.Context) (w *worker, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
		return w, nil
	}
	w = &worker{}
	if w.runner, err = p.newRunner(ctx); err != nil {
		return nil, err
	}
	if w.rows, err = p.prepare(w.conn, p.query.result(), p.output); err == nil && p.changes.text != "" {
		w.changes, err = p.prepare(w.conn, p.changes.text, p.changes.schema)
	}
	if err == nil && p.filter.text != "" {
		w.verdicts, err = p.prepare(w.conn, p.filter.text, verdictSchema)
	}
	return w, err
}

func (p *perRow) put(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}

func (p *perRow) apply(ctx context.Context, batch *stream.Batch, emit stream.Emit) error {
	out := &stream.Batch{Schema: p.output, Chunk: batch.Chunk, Rejects: slices.Clip(batch.Rejects), Tombstones: batch.Tombstones}
	var results parts
	defer func() { results.release() }()
	if batch.Len() > 0 {
		if err := p.run(ctx, batch, out, &results); err != nil {
			return err
		}
	}
	if len(results) > 0 {
		var err error
		if out.Rows, err = results.join(); err != nil {
			return err
		}
		defer out.Rows.Release()
	}
	return emitAny(out, emit)
}

func (p *perRow) run(ctx context.Context, batch, out *stream.Batch, results *parts) error {
	columns, err := p.input.columnsOf(batch)
	if err != nil {
		return err
	}
	w, err := p.take(ctx)
	if err != nil {
		return failure(err)
	}
	defer p.put(w)
	if p.changes.cdc || len(batch.Unchanged) > 0 || slices.Contains(batch.Deletes, true) {
		return p.changes.run(ctx, w, batch, columns, out, results)
	}
	if p.filter.run(ctx, w, columns, batch.Len(), results) {
		return nil
	}
	return p.sift(ctx, w.runner, w.rows, columns, batch.Len(), results, func(row int, reason string) {
		out.Rejects = append(out.Rejects, reject(batch, row, reason))
	})
}

func (*perRow) resume(context.Context, stream.Positions) error             { return nil }
func (*perRow) advance(*stream.Chunk)                                      {}
func (*perRow) cut(context.Context, *stream.Checkpoint, stream.Emit) error { return nil }

// emitAny emits a batch unless it holds nothing at all.
func emitAny(batch *stream.Batch, emit stream.Emit) error {
	if batch.Len() == 0 && len(batch.Rejects) == 0 && batch.Tombstones == 0 {
		return nil
	}
	if batch.Rows != nil {
		batch.Rows = stream.Lend(batch.Rows) // They are in C's memory, which no collector frees.
	}
	return emit(batch)
}
