package writer

import (
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
)

// mostGroups is how many row groups a footer can number.
const mostGroups = math.MaxInt16

// A partition is what one writer has of one partition of the table.
type partition struct {
	writer *Writer
	values map[int]any

	// heat counts the bytes since a row group was last evicted, and seen is Writer.written as of the newest rows.
	heat, seen atomic.Int64
	evictions  sync.WaitGroup

	backlog backlog // guarded by Writer.mu
	lanes   []lane
}

// A backlog is packed rows: the older on disk and the newer in memory.
type backlog struct {
	spilled []extent
	recent  chain
	size    int64
}

// A lane is a sequence of files. A partition has one, unless the distribution is None.
type lane struct {
	sync.Mutex
	file      *dataFile
	uploading bool // holds one of Pool.uploads
}

// leftBehind reports whether the input has moved on to other partitions, as a backfill in order of time does.
func (p *partition) leftBehind() bool {
	return p.writer.written.Load()-p.seen.Load() > p.writer.staleBytes
}

// encode adds vectors to a row group, and writes the group out whenever it is full.
func (p *partition) encode(g *rowGroup, vectors []vector, e *pageEncoder, why occasion) error {
	return g.append(vectors, e, func() error { return p.flush(g, e, why) })
}

// drain encodes the backlog.
func (p *partition) drain(g *rowGroup, why occasion) error {
	w := p.writer
	b := w.takeBacklog(p)
	if b.size == 0 {
		return nil
	}
	defer b.recent.release()
	spilled, err := w.overflow.read(b.spilled)
	if err != nil {
		return err
	}
	s := w.pool.borrow()
	defer w.pool.giveBack(s)
	recent := slices.Clone(b.recent.blocks)
	return s.unpack(w.packedLeaves(), io.MultiReader(spilled, &recent), int(min(b.size+1, 2*w.ripeBytes)), func(vectors []vector) error {
		if err := w.ctx.Err(); err != nil {
			return err
		}
		return p.encode(g, vectors, &s.pageEncoder, why)
	})
}

// An occasion is why a row group is written out. It decides whether the file's upload starts.
type occasion int

const (
	evicted occasion = iota // no: the partition may get no more rows until the writer closes
	filled                  // if the pool has room for another upload
	closing                 // yes
)

// flush moves a row group's rows into a file, and leaves the group empty.
func (p *partition) flush(g *rowGroup, e *pageEncoder, why occasion) error {
	if g.rows == 0 {
		return nil
	}
	defer g.reset()
	if err := g.finish(e); err != nil {
		return err
	}
	w, l := p.writer, p.lockLane()
	defer l.Unlock()
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if l.file != nil && l.file.size+int64(g.size)/2 > w.fileBytes {
		if err := p.finishFile(l); err != nil {
			return err
		}
	}
	if l.file == nil {
		l.file = w.newFile(w.locator.locate(w.opts.Spec, p.values, ".parquet"))
	}
	f := l.file
	last := f.size+int64(g.size) >= w.fileBytes || len(f.groups) == mostGroups-1 ||
		len(g.tags) > 0 && f.rows+int64(g.rows) >= w.pool.tagLimit
	if why == filled && !l.uploading {
		l.uploading = w.pool.uploads.TryAcquire(1)
	}
	var err error
	if last || why == closing || l.uploading {
		err = f.open(w.ctx)
	}
	if err == nil {
		err = f.append(g)
	}
	switch {
	case err != nil:
		return fmt.Errorf("write %s: %w", f.location, err)
	case last:
		return p.finishFile(l)
	case why != closing:
		return f.parkTags()
	}
	return nil
}

// lockLane takes the first lane that is free, or waits for the first.
func (p *partition) lockLane() *lane {
	for i := range p.lanes {
		if p.lanes[i].TryLock() {
			return &p.lanes[i]
		}
	}
	p.lanes[0].Lock()
	return &p.lanes[0]
}

func (p *partition) finishFile(l *lane) error {
	w, f := p.writer, l.file
	defer p.clearLane(l)
	tags, err := f.allTags()
	if err != nil {
		return err
	}
	entry, err := f.finish(w.ctx, iceberg.EntryContentData, w.opts.Spec, p.values)
	if err != nil {
		return fmt.Errorf("write %s: %w", f.location, err)
	}
	if w.opts.Sorted {
		entry.SortOrderID(w.table.SortOrder().OrderID())
	}
	w.deliver(entry.Build(), tags)
	return nil
}

func (p *partition) clearLane(l *lane) {
	if l.file != nil {
		l.file.abort()
	}
	if l.uploading {
		p.writer.pool.uploads.Release(1)
	}
	l.file, l.uploading = nil, false
}

// closingMemory is about the most that close will take, beyond the row groups that the pool already counts.
func (p *partition) closingMemory() int64 {
	w := p.writer
	w.mu.Lock()
	backlog := p.backlog.size
	w.mu.Unlock()
	upload := int64(uploadMemory)
	if p.lanes[0].TryLock() {
		if p.lanes[0].file == nil {
			upload = min(upload, p.heat.Load()+backlog)
		}
		p.lanes[0].Unlock()
	}
	const perFile, perLeaf = 128 << 10, 4 << 10
	group := min(3*backlog, int64(w.groupMemory))
	return min(perFile+perLeaf*int64(len(w.leaves))+group+upload, w.pool.closingLimit)
}

// close writes out all that the partition has.
func (p *partition) close() error {
	w := p.writer
	groups := w.pool.withdraw(p)
	for _, g := range groups {
		defer w.pool.retire(g)
	}
	if len(groups) == 0 {
		groups = append(groups, w.newGroup(p))
		defer w.recycle(groups[0])
	}
	if err := p.drain(groups[len(groups)-1], closing); err != nil {
		return err
	}
	s := w.pool.borrow()
	defer w.pool.giveBack(s)
	for _, g := range groups {
		if err := p.flush(g, &s.pageEncoder, closing); err != nil {
			return err
		}
	}
	for i := range p.lanes {
		if l := &p.lanes[i]; l.file != nil {
			if err := p.finishFile(l); err != nil {
				return err
			}
		}
	}
	return nil
}

// discard frees all that the partition has.
func (p *partition) discard() {
	for _, g := range p.writer.pool.withdraw(p) {
		p.writer.pool.retire(g)
	}
	b := p.writer.takeBacklog(p)
	b.recent.release()
	for i := range p.lanes {
		p.clearLane(&p.lanes[i])
	}
}
