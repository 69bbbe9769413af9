package pipeline

import (
	"context"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/writer"
)

// appends is the output that only adds rows.
type appends struct {
	sink *tableSink
	// onFile is as in writer.Options.
	onFile func(iceberg.DataFile, []uint64)

	mu sync.Mutex
	// writers has more than one entry where the schema was widened during the checkpoint.
	writers map[*iceberg.Schema]*writer.Writer
	files   []iceberg.DataFile
}

func (a *appends) writerFor(ctx context.Context, schema *iceberg.Schema) (*writer.Writer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w, ok := a.writers[schema]; ok {
		return w, nil
	}
	j := a.sink.job
	w, err := j.pool.New(ctx, a.sink.newest.Load(), writer.Options{Schema: schema, Parallelism: j.Parallelism, Distribution: j.Distribution, OnFile: a.onFile})
	if err != nil {
		return nil, err
	}
	if a.writers == nil {
		a.writers = map[*iceberg.Schema]*writer.Writer{}
	}
	a.writers[schema] = w
	return w, nil
}

func (a *appends) Write(ctx context.Context, batch *stream.Batch) error {
	return a.encode(ctx, batch.Schema, func(w *writer.Writer) error { return w.Write(ctx, batch.Rows) })
}

// encode calls write with the schema's writer, once the process has room for another batch.
func (a *appends) encode(ctx context.Context, schema *iceberg.Schema, write func(*writer.Writer) error) error {
	w, err := a.writerFor(ctx, schema)
	if err != nil {
		return err
	}
	encoding := a.sink.job.encoding
	if err := encoding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer encoding.Release(1)
	return write(w)
}

func (a *appends) Close(ctx context.Context) error {
	for schema, w := range a.writers {
		files, err := w.Close(ctx)
		if err != nil {
			return err
		}
		a.files = append(a.files, files...)
		delete(a.writers, schema)
	}
	return nil
}

func (a *appends) Changes(context.Context, *checkpoint.Head) (add, remove []iceberg.DataFile, err error) {
	return a.files, nil, nil
}

func (a *appends) Abort() {
	for _, w := range a.writers {
		w.Abort()
	}
}
