package maintain

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/writer"
)

// mostReadMemory is about what reading one large file takes.
const mostReadMemory = 16 << 20

// A rewrite copies the live rows of some files of one partition into new files.
//
// The copied rows are numbered from 0, input by input. The outputs hold them in that order or, in a
// sorted table, in the one that order records.
type rewrite struct {
	inputs []scan.File
	// skipped are the rows of each input that were already deleted.
	skipped []*bitset.BitSet
	outputs []iceberg.DataFile
	order   *permutation
	began   time.Time

	// lost are the numbers of the copied rows that have been deleted since, and carried deletes them from the outputs.
	lost    *bitset.BitSet
	carried []iceberg.DataFile
	// spare are delete files that were outdated before any commit named them.
	spare []iceberg.DataFile
	// seen is what was last found in the delete files of each input.
	seen map[int]seenDeletes
	sent bool
}

func (r *rewrite) write(ctx context.Context, pool *writer.Pool, reader *scan.Reader, tbl *table.Table, memory int64) error {
	schema := tbl.Schema()
	if tbl.Metadata().Version() >= 3 {
		schema = iceberg.SchemaWithRowLineage(schema)
	}
	// Files stay in their own partition spec, so that a group's rows stay together.
	w, err := pool.New(ctx, tbl, writer.Options{Schema: schema, Spec: tbl.Metadata().PartitionSpecByID(int(r.inputs[0].SpecID())), Sorted: true})
	if err != nil {
		return err
	}
	defer w.Abort()
	write := func(rows arrow.RecordBatch) error { return w.Write(ctx, rows) }
	if tbl.SortOrder().IsUnsorted() {
		err = r.read(ctx, reader, schema, memory/4, write)
	} else {
		read := func(each func(arrow.RecordBatch) error) error { return r.read(ctx, reader, schema, memory/8, each) }
		r.order, err = sortRows(ctx, schema, tbl.SortOrder(), memory, read, write)
	}
	if err == nil {
		r.outputs, err = w.Close(ctx)
	}
	return err
}

// read passes on the inputs' live rows in order, and reads ahead as far as memory allows.
func (r *rewrite) read(ctx context.Context, reader *scan.Reader, schema *iceberg.Schema, memory int64, each func(arrow.RecordBatch) error) error {
	type opened struct {
		batches chan arrow.RecordBatch
		memory  int64
	}
	r.skipped = make([]*bitset.BitSet, len(r.inputs))
	queue, room := make(chan opened, parallelRequests), semaphore.NewWeighted(memory)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(queue)
		for i, f := range r.inputs {
			file := opened{make(chan arrow.RecordBatch, 1), min(8*f.FileSizeBytes()+int64(schema.NumFields())<<14, mostReadMemory, memory)}
			if err := room.Acquire(ctx, file.memory); err != nil {
				return err
			}
			if err := send(ctx, queue, file); err != nil {
				return err
			}
			group.Go(func() error {
				defer close(file.batches)
				return r.readInput(ctx, reader, i, schema, file.batches)
			})
		}
		return nil
	})
	group.Go(func() error {
		for file := range queue {
			for rows := range file.batches {
				if err := each(rows); err != nil {
					return err
				}
			}
			room.Release(file.memory)
		}
		return nil
	})
	return group.Wait()
}

func (r *rewrite) readInput(ctx context.Context, reader *scan.Reader, i int, schema *iceberg.Schema, batches chan<- arrow.RecordBatch) error {
	f, skipped, end := r.inputs[i], &bitset.BitSet{}, int64(0)
	r.skipped[i] = skipped
	err := reader.Read(ctx, f, schema, func(b scan.Batch) error {
		for row, deleted := range b.Deleted {
			if deleted {
				skipped.Set(uint(b.First) + uint(row))
			}
		}
		end = b.First + b.Rows.NumRows()
		rows, err := b.Live()
		if err != nil || rows.NumRows() == 0 {
			return err
		}
		return send(ctx, batches, rows)
	})
	if err == nil && end != f.Count() {
		err = fmt.Errorf("read %s: it has %d rows, where the table records %d", f.FilePath(), end, f.Count())
	}
	return err
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
