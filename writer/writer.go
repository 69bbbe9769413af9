package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
)

// A Distribution says how the rows of one partition are spread over files.
type Distribution int

const (
	// Hash gives a partition one file at a time.
	Hash Distribution = iota
	// None lets a caller start another file rather than wait for one that is being written to.
	None
)

// Options configure a Writer.
type Options struct {
	// Parallelism is how many goroutines will call Write. Zero means the number of cores.
	Parallelism  int
	Distribution Distribution
	// Spec is the table's default if nil.
	Spec *iceberg.PartitionSpec
	// Schema is the table's current one if nil. Batches have exactly its columns.
	Schema *iceberg.Schema
	// Sorted says that rows arrive in the table's sort order, from one goroutine. Files keep that order and record its id.
	Sorted bool
	// OnFile gets each finished file and, after WriteTagged, its rows' tags in order of position, which it may keep.
	// Calls come one at a time, from any goroutine that writes through the pool, and must not write through it.
	OnFile func(file iceberg.DataFile, tags []uint64)
}

var errWriterDone = errors.New("the writer was closed or aborted")

// A Writer makes the data files of one commit. It must be ended by Close or Abort.
type Writer struct {
	target
	pool   *Pool
	opts   Options
	fields []partitionField

	// A partition gets a row group after busyBytes, and its backlog is encoded in steps of ripeBytes.
	// It loses the row group when staleBytes have gone only to others.
	busyBytes, ripeBytes, staleBytes int64

	// ctx ends with the first failure, which is its cause.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.RWMutex // shared by Write; exclusive in Close and Abort
	spare   sync.Pool    // empty row groups
	groups  int          // row groups given out by the pool; guarded by Pool.mu

	tagging sync.Once
	tagged  bool

	written, backlog atomic.Int64

	mu         sync.Mutex
	byKey      map[string]*partition
	partitions []*partition

	delivering sync.Mutex
	files      []iceberg.DataFile
}

// New returns a writer for a table. It does no I/O. Uploads take the values of ctx,
// but are cancelled only by the contexts of Write and Close, and by Abort.
func (p *Pool) New(ctx context.Context, tbl *table.Table, opts Options) (*Writer, error) {
	if opts.Parallelism < 1 {
		opts.Parallelism = defaultParallelism()
	}
	if opts.Sorted {
		opts.Parallelism = 1
	}
	if opts.Schema == nil {
		opts.Schema = tbl.Schema()
	}
	if opts.Spec == nil {
		opts.Spec = new(tbl.Spec())
	}
	w := &Writer{pool: p, opts: opts, byKey: map[string]*partition{}}
	err := w.init(tbl, opts.Schema, tbl.Properties(), p.groupMemory(opts.Parallelism))
	if err == nil {
		w.fields, err = newPartitionFields(opts.Spec, w.leaves)
	}
	if err != nil {
		return nil, w.describe(err)
	}
	w.ripeBytes = int64(max(128<<10, len(w.leaves)<<11))
	w.busyBytes = 8 * w.ripeBytes
	w.staleBytes = int64(8+4*opts.Parallelism) * w.busyBytes
	w.ctx, w.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writers = append(p.writers, w)
	return w, nil
}

func (t *target) init(tbl *table.Table, schema *iceberg.Schema, props iceberg.Properties, groupMemory int) (err error) {
	t.table = tbl
	if t.layout, err = newLayout(schema); err != nil {
		return err
	}
	// Readers prune by sort columns and row lineage, so these have bounds whatever the default mode.
	keyColumns := map[int]bool{iceberg.RowIDFieldID: true, iceberg.LastUpdatedSequenceNumberFieldID: true}
	for _, field := range tbl.SortOrder().Fields() {
		keyColumns[field.SourceID()] = true
	}
	if t.settings, err = newSettings(props, t.leaves, keyColumns, groupMemory); err != nil {
		return err
	}
	t.locator, err = newLocator(tbl)
	return err
}

func (t *target) describe(err error) error {
	return fmt.Errorf("write to table %s: %w", strings.Join(t.table.Identifier(), "."), err)
}

// Write adds rows, and keeps no reference to them. Many goroutines may call it at once.
func (w *Writer) Write(ctx context.Context, rows arrow.RecordBatch) error {
	return w.write(ctx, rows, nil)
}

// WriteTagged is Write with a tag for each row. A writer's rows are either all tagged or none.
func (w *Writer) WriteTagged(ctx context.Context, rows arrow.RecordBatch, tags []uint64) error {
	if int64(len(tags)) != rows.NumRows() {
		return w.describe(fmt.Errorf("%d rows came with %d tags", rows.NumRows(), len(tags)))
	}
	return w.write(ctx, rows, tags)
}

func (w *Writer) write(ctx context.Context, rows arrow.RecordBatch, tags []uint64) error {
	w.running.RLock()
	defer w.running.RUnlock()
	defer w.follow(ctx)()
	if w.ctx.Err() != nil || rows.NumRows() == 0 {
		return context.Cause(w.ctx)
	}
	if w.tagging.Do(func() { w.tagged = tags != nil }); w.tagged != (tags != nil) {
		return w.describe(errors.New("tagged and untagged rows were mixed"))
	}
	s := w.pool.borrow()
	defer w.pool.giveBack(s)
	if _, err := s.shred(w.layout, rows); err != nil {
		return w.describe(err)
	}
	if w.tagged {
		s.vectors = append(s.vectors, vector{rows: len(tags), data: arrow.GetBytes(tags)})
	}
	if err := w.distribute(s); err != nil {
		w.fail(err)
	}
	w.pool.relieve(&s.pageEncoder)
	return context.Cause(w.ctx)
}

// follow fails the writer if ctx ends before the returned function is called.
func (w *Writer) follow(ctx context.Context) (stop func() bool) {
	if ctx.Err() != nil {
		w.cancel(context.Cause(ctx))
	}
	return context.AfterFunc(ctx, func() { w.cancel(context.Cause(ctx)) })
}

func (w *Writer) fail(err error) { w.cancel(w.describe(err)) }

// distribute hands the shredded rows to their partitions.
func (w *Writer) distribute(s *scratch) error {
	s.route(w.fields, s.vectors)
	w.findPartitions(s)
	size := int64(0)
	for i, l := range w.leaves {
		size += int64(s.vectors[i].size(l))
	}
	now := w.written.Add(size)
	for _, p := range s.partitions {
		p.seen.Store(now)
	}
	if len(s.partitions) == 1 {
		p := s.partitions[0]
		p.heat.Add(size)
		if g := w.pool.claim(p); g != nil {
			defer w.pool.release(g)
			if err := p.drain(g, filled); err != nil {
				return err
			}
			return p.encode(g, s.vectors, &s.pageEncoder, filled)
		}
	}
	for _, p := range w.postpone(s) {
		if g := w.pool.claim(p); g != nil {
			err := p.drain(g, filled)
			w.pool.release(g)
			if err != nil {
				return err
			}
			w.pool.relieve(&s.pageEncoder)
		}
	}
	return nil
}

func (w *Writer) findPartitions(s *scratch) {
	lanes := 1
	if w.opts.Distribution == None {
		lanes = w.opts.Parallelism
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s.partitions = s.partitions[:0]
	for _, row := range s.firstRows {
		key := s.keyOf(w.fields, row)
		p := w.byKey[string(key)]
		if p == nil {
			p = &partition{writer: w, values: s.valuesOf(w.fields, row), lanes: make([]lane, lanes)}
			w.byKey[string(key)], w.partitions = p, append(w.partitions, p)
		}
		s.partitions = append(s.partitions, p)
	}
}

func (w *Writer) packedLeaves() []*leaf {
	if w.tagged {
		return append(slices.Clip(w.leaves), tagLeaf)
	}
	return w.leaves
}

// postpone adds the rows to their partitions' backlogs, and returns the partitions whose backlog is worth encoding.
func (w *Writer) postpone(s *scratch) (ripe []*partition) {
	packed, ends := s.pack(w.packedLeaves(), s.vectors, s.partitionOf, len(s.partitions))
	w.mu.Lock()
	defer w.mu.Unlock()
	start, grown := 0, 0
	for i, p := range s.partitions {
		rows, b := packed[start:ends[i]], &p.backlog
		start = ends[i]
		grown -= b.recent.held()
		b.recent.append(rows)
		grown += b.recent.held()
		b.size += int64(len(rows))
		if len(s.partitions) > 1 && p.heat.Add(int64(len(rows))) >= w.busyBytes && b.size >= w.ripeBytes {
			ripe = append(ripe, p)
		}
	}
	w.countBacklog(grown)
	return ripe
}

func (w *Writer) countBacklog(change int) {
	w.backlog.Add(int64(change))
	w.pool.backlog.Add(int64(change))
}

func (w *Writer) takeBacklog(p *partition) (b backlog) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b, p.backlog = p.backlog, backlog{}
	w.countBacklog(-b.recent.held())
	return b
}

// spill moves every backlog to disk, and reports whether that freed any memory.
func (w *Writer) spill() (freed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pool.backlog.Load() <= w.pool.backlogLimit { // another goroutine has seen to it
		return false
	}
	for _, p := range w.partitions {
		b := &p.backlog
		if b.recent.size == 0 {
			continue
		}
		e, err := w.overflow.add(b.recent.writeTo, b.recent.size)
		if err != nil {
			w.fail(err)
			return false
		}
		b.spilled, freed = append(b.spilled, e), true
		w.countBacklog(-b.recent.held())
		b.recent.release()
	}
	return freed
}

func (w *Writer) newGroup(p *partition) *rowGroup {
	g, ok := w.spare.Get().(*rowGroup)
	if !ok {
		g = newRowGroup(w.layout, w.settings)
	}
	g.partition = p
	return g
}

func (w *Writer) recycle(g *rowGroup) {
	g.reset()
	g.partition, g.charged = nil, 0
	w.spare.Put(g)
}

func (w *Writer) deliver(file iceberg.DataFile, tags []uint64) {
	w.delivering.Lock()
	defer w.delivering.Unlock()
	w.files = append(w.files, file)
	if w.opts.OnFile != nil {
		w.opts.OnFile(file, tags)
	}
}

// Close finishes every file and returns them all. If it fails, it has done what Abort does.
func (w *Writer) Close(ctx context.Context) ([]iceberg.DataFile, error) {
	defer w.Abort()
	defer w.follow(ctx)()
	w.running.Lock()
	defer w.running.Unlock()
	var closers errgroup.Group
	closers.SetLimit(max(closingFiles, w.opts.Parallelism))
	for _, p := range w.partitions {
		memory := p.closingMemory()
		if w.pool.closing.Acquire(w.ctx, memory) != nil {
			break
		}
		closers.Go(func() error {
			defer w.pool.closing.Release(memory)
			err := p.close()
			if err != nil {
				w.fail(err)
			}
			return err
		})
	}
	_ = closers.Wait() // the first failure is the context's cause
	if err := context.Cause(w.ctx); err != nil {
		return nil, err
	}
	w.cancel(errWriterDone)
	return w.files, nil
}

// Abort frees the writer's memory and discards its unfinished files. It deletes no finished file.
// It may be called at any time, and more than once.
func (w *Writer) Abort() {
	w.cancel(errWriterDone)
	w.running.Lock()
	defer w.running.Unlock()
	for _, p := range w.partitions {
		p.discard()
	}
	w.mu.Lock()
	w.partitions, w.byKey = nil, nil
	w.mu.Unlock()
	w.overflow.discard()
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	w.pool.writers = slices.DeleteFunc(w.pool.writers, func(other *Writer) bool { return other == w })
}
