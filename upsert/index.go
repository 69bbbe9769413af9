// Package upsert finds the rows that a checkpoint replaces, and deletes them by position.
//
// The index is sorted runs of entries, each a key's hash with a file and a row. Its invariants:
//
//   - It is a cache of one head, and is brought to the asserted head before each attempt. Nothing
//     enters it because it was written, only because a head holds it.
//   - Each live row of that head has exactly one entry. A key may have many, as other writers do not
//     keep keys unique.
//   - Entries are never changed. One is stale once its file has gone or its row is deleted, and it
//     stays so: a file that comes back, or whose rows do, is read again under a new number.
package upsert

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/bits-and-blooms/bitset"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/writer"
)

// File numbers that name no file.
const (
	// nowhere is the place of a record that deletes its key.
	nowhere = iota
	// heldBack rows wait for the cells that their record left unchanged.
	heldBack
)

// An Index finds the rows of a branch by their key. It must be closed.
type Index struct {
	pool *writer.Pool
	key  []int
	// memory is for tapes, and working for each buffer that grows with the input.
	memory   allowance
	working  int64
	numbered atomic.Uint32
	warnOnce sync.Once

	background context.Context
	cancel     context.CancelFunc

	mu        sync.Mutex
	manifests map[string][]iceberg.ManifestEntry
	files     map[uint32]*file
	runs      []*run
	// generation counts the syncs.
	generation int
	// offered is the last checkpoint whose changes were given out. A later head may hold them.
	offered *Checkpoint
}

// A file is a data file and its deleted rows.
type file struct {
	scan.File
	number  uint32
	deleted *bitset.BitSet
}

// NewIndex makes an empty index on the columns with the given field ids. Past about so many bytes of
// memory it goes on in temporary files.
func NewIndex(pool *writer.Pool, key []int, memory int64) *Index {
	ix := &Index{pool: pool, key: key, working: max(memory/8, 64<<10)}
	ix.memory.limit = memory / 2
	ix.numbered.Store(heldBack)
	ix.background, ix.cancel = context.WithCancel(context.Background())
	return ix
}

// Follow begins to bring the index to a head in the background, so that the next commit finds little
// to do. No commit may be under way. No result depends on it.
func (ix *Index) Follow(head *checkpoint.Head) {
	if !ix.mu.TryLock() {
		return
	}
	go func() {
		defer ix.mu.Unlock()
		if err := ix.sync(ix.background, head); err != nil && ix.background.Err() == nil {
			slog.Warn("could not read the table's keys ahead of the next commit, which will try again", "cause", err)
		}
		ix.offer(nil)
	}()
}

// Close ends the background work, and frees all memory and disk.
func (ix *Index) Close() {
	ix.cancel()
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.offer(nil)
	for _, r := range ix.runs {
		r.tape.free()
	}
	ix.manifests, ix.files, ix.runs = nil, nil, nil
}

func (ix *Index) offer(c *Checkpoint) {
	if ix.offered != nil && ix.offered != c {
		ix.offered.free()
	}
	ix.offered = c
}

func (ix *Index) newRun() *run { return &run{tape: &tape{memory: &ix.memory}} }

// live gives the file of a place that holds a live row, and otherwise nil.
func (ix *Index) live(p place) *file {
	if f := ix.files[p.file()]; f != nil && !f.deleted.Test(p.row()) {
		return f
	}
	return nil
}

// tidy merges runs until each is larger than all smaller ones together, so that there are few. It
// merges all of them when most entries are stale.
func (ix *Index) tidy(ctx context.Context) error {
	slices.SortFunc(ix.runs, func(a, b *run) int { return cmp.Compare(a.count, b.count) })
	due, entries, rows := 0, 0, 0
	for i, r := range ix.runs {
		if i > 0 && r.count <= entries {
			due = i + 1
		}
		entries += r.count
	}
	for _, f := range ix.files {
		rows += int(f.Count()) - int(f.deleted.Count())
	}
	if entries > 2*rows {
		due = len(ix.runs)
	}
	if due == 0 {
		return nil
	}
	merged := ix.newRun()
	err := merge(ctx, ix.runs[:due], func(e entry) error {
		if ix.live(e.place) == nil {
			return nil
		}
		return merged.add(e)
	})
	if err = cmp.Or(err, merged.finish()); err != nil {
		merged.tape.free()
		return err
	}
	for _, r := range ix.runs[:due] {
		merged.generation = max(merged.generation, r.generation)
		r.tape.free()
	}
	ix.runs = slices.Replace(ix.runs, 0, due, merged)
	return nil
}
