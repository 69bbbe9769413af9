// Package writer turns Arrow batches into a table's Parquet data files and delete files.
//
// Rows of a busy partition are encoded at once, into a row group that one caller at a time holds.
// Several callers build several row groups, which all go into the partition's one file.
// Other rows wait, packed, in memory and then on temporary disk, until their partition is busy or the writer closes.
//
// Invariants:
//   - A row is in exactly one place: a partition's backlog, a row group or a file.
//   - A row group is held by one goroutine or is in Pool.idle, from where any writer may evict it.
//   - A partition's backlog is encoded before any later rows, so rows from one goroutine keep their order.
//   - After any failure to encode or store, the writer fails every call: it never returns some of its rows.
//   - Pool.mu is taken last and never held during I/O.
package writer

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	leastPoolMemory = 8 << 20
	// uploadMemory is what storage holds for a large file: one part being filled and one being sent.
	uploadMemory = 10 << 20
	// mostBacklog caps the waiting rows in memory: more would spare little disk work.
	mostBacklog = 32 << 20
	// closingFiles is how many files a writer finishes at once, to hide the store's latency.
	closingFiles = 32
)

// A Pool is the memory that all the writers of a process share.
type Pool struct {
	// Eighths of the memory: one for backlogs, three for row groups, one for open uploads and three for finishing files.
	backlogLimit, groupLimit, closingLimit int64
	uploads, closing                       *semaphore.Weighted
	tagLimit                               int64 // rows in a tagged file

	backlog atomic.Int64
	scratch sync.Pool

	mu        sync.Mutex
	groupHeld int64
	idle      []*rowGroup // least recently used first
	writers   []*Writer
}

// NewPool returns a pool of about so many bytes.
func NewPool(memory int64) *Pool {
	eighth := max(memory, leastPoolMemory) / 8
	return &Pool{
		backlogLimit: min(eighth, mostBacklog), groupLimit: 3 * eighth, closingLimit: 3 * eighth, tagLimit: eighth / 8,
		uploads: semaphore.NewWeighted(max(1, eighth/uploadMemory)), closing: semaphore.NewWeighted(3 * eighth),
		scratch: sync.Pool{New: func() any { return new(scratch) }},
	}
}

// scratch is the working memory of one call.
type scratch struct {
	shredder
	router
	packer
	pageEncoder
	partitions []*partition
}

func (p *Pool) borrow() *scratch { return p.scratch.Get().(*scratch) }

func (p *Pool) giveBack(s *scratch) {
	clear(s.vectors)
	clear(s.partitions)
	p.scratch.Put(s)
}

// groupMemory is the most that one row group may take, when so many are built at once.
func (p *Pool) groupMemory(parallelism int) int { return int(p.groupLimit) / (parallelism + 1) }

func defaultParallelism() int { return max(2, runtime.GOMAXPROCS(0)) }

// claim returns a row group for the partition: an idle one or, if the partition is busy and there is room, a new one.
func (p *Pool) claim(part *partition) *rowGroup {
	w := part.writer
	p.mu.Lock()
	for i, g := range slices.Backward(p.idle) {
		if g.partition == part {
			p.idle = slices.Delete(p.idle, i, i+1)
			p.mu.Unlock()
			return g
		}
	}
	granted := part.heat.Load() >= w.busyBytes && (p.groupHeld < p.groupLimit/2 || w.groups < w.opts.Parallelism)
	if granted {
		w.groups++
	}
	p.mu.Unlock()
	if !granted {
		return nil
	}
	if w.opts.Sorted {
		part.evictions.Wait()
	}
	return w.newGroup(part)
}

// release takes back a row group that claim gave out.
func (p *Pool) release(g *rowGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.groupHeld += int64(g.held - g.charged)
	g.charged = g.held
	p.idle = append(p.idle, g)
}

// retire ends the life of a row group that claim gave out.
func (p *Pool) retire(g *rowGroup) {
	w := g.partition.writer
	p.mu.Lock()
	p.groupHeld -= int64(g.charged)
	w.groups--
	p.mu.Unlock()
	w.recycle(g)
}

// withdraw returns all of a partition's row groups, once no other goroutine is writing one of them out.
// No Write may be running.
func (p *Pool) withdraw(part *partition) (groups []*rowGroup) {
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(g *rowGroup) bool {
		if g.partition == part {
			groups = append(groups, g)
		}
		return g.partition == part
	})
	p.mu.Unlock()
	part.evictions.Wait()
	return groups
}

// relieve brings the pool back within its limits. A failure belongs to the writer whose rows were being moved.
func (p *Pool) relieve(e *pageEncoder) {
	for g := p.victim(); g != nil; g = p.victim() {
		part := g.partition
		part.heat.Store(0)
		if err := part.flush(g, e, evicted); err != nil {
			part.writer.fail(err)
		}
		p.retire(g)
		part.evictions.Done()
	}
	for p.backlog.Load() > p.backlogLimit {
		var largest *Writer
		p.mu.Lock()
		for _, w := range p.writers {
			if largest == nil || w.backlog.Load() > largest.backlog.Load() {
				largest = w
			}
		}
		p.mu.Unlock()
		if largest == nil || !largest.spill() {
			return
		}
	}
}

// victim picks a row group to write out early: one whose partition the input has left behind or, past the limit, the largest.
func (p *Pool) victim() *rowGroup {
	p.mu.Lock()
	defer p.mu.Unlock()
	chosen := slices.IndexFunc(p.idle, func(g *rowGroup) bool { return g.partition.leftBehind() })
	if chosen < 0 && p.groupHeld > p.groupLimit {
		for i, g := range p.idle {
			if chosen < 0 || g.held > p.idle[chosen].held {
				chosen = i
			}
		}
	}
	if chosen < 0 {
		return nil
	}
	g := p.idle[chosen]
	p.idle = slices.Delete(p.idle, chosen, chosen+1)
	p.groupHeld -= int64(g.charged)
	g.charged = 0
	g.partition.evictions.Add(1)
	return g
}
