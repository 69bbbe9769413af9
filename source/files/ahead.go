package files

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// opened is a file that is ready to be read, or the reason why it is not.
type opened struct {
	file    *file
	parquet *parquetFile
	err     error
}

// An opener opens files in order; objects, before their turn.
type opener struct {
	run     *run
	ctx     context.Context
	cancel  func()
	waiting []*entry
	coming  []chan opened
}

func (r *run) openAhead(ctx context.Context, entries []*entry) *opener {
	o := &opener{run: r, waiting: entries}
	o.ctx, o.cancel = context.WithCancel(ctx)
	return o
}

func (o *opener) next() opened {
	for len(o.waiting) > 0 && len(o.coming) < filesAhead && o.waiting[0].remote() {
		e, result := o.waiting[0], make(chan opened, 1)
		o.waiting, o.coming = o.waiting[1:], append(o.coming, result)
		go func() { result <- o.open(e) }()
	}
	if len(o.coming) > 0 {
		first := o.coming[0]
		o.coming = o.coming[1:]
		return <-first
	}
	e := o.waiting[0]
	o.waiting = o.waiting[1:]
	return o.open(e)
}

func (o *opener) open(e *entry) (result opened) {
	f, err := o.run.open(o.ctx, e)
	switch {
	case err != nil:
		return opened{err: err}
	case f.isParquet():
		if result.parquet, err = f.openParquet(); err != nil {
			f.release()
			return opened{err: err}
		}
	case f.remote():
		f.raw = newBlocks(f, 0)
		f.raw.fetch(2)
	}
	result.file = f
	return result
}

// close lets go of the files that were not taken.
func (o *opener) close() {
	o.cancel()
	for _, result := range o.coming {
		if f := (<-result).file; f != nil {
			f.release()
		}
	}
}

// each calls look for many files at a time, since most of the time goes to waiting for them.
func each(ctx context.Context, entries []*entry, look func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	if len(entries) > 0 && entries[0].remote() {
		group.SetLimit(filesAhead)
	}
	for i, e := range entries {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := look(ctx, i); err != nil {
				return fmt.Errorf("read %s: %w", e.name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
