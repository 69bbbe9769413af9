package upsert

import (
	"context"
	"errors"
	"slices"

	"github.com/ingest-dev/ingest/internal/scan"
)

const (
	entryBytes = 24
	// A page is the least that is read from disk, and a block the most.
	pageEntries  = 128
	blockEntries = 32 * pageEntries
	// mergeEntries is what all cursors of a merge read ahead.
	mergeEntries = 64 * blockEntries
)

// A place is a row of a file: the file's number in the upper half, the position in the lower.
type place uint64

func placeOf(file uint32, row int) place { return place(file)<<32 | place(row) }

func (p place) file() uint32 { return uint32(p >> 32) }
func (p place) row() uint    { return uint(uint32(p)) }

// An entry says that a key is at a place.
type entry struct {
	key   scan.Hash
	place place
}

func less(a, b scan.Hash) bool { return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo }

// A run is entries in order of key. Once written, it never changes.
type run struct {
	tape   *tape
	blocks []block
	// fences holds the upper half of each page's first key.
	fences []uint64
	count  int
	filled []entry
	// generation is that of the newest sync that added any of the entries to the index.
	generation int
}

func (r *run) add(e entry) error {
	if r.count%pageEntries == 0 {
		r.fences = append(r.fences, e.key.Hi)
	}
	r.count++
	if r.filled = append(r.filled, e); len(r.filled) < blockEntries {
		return nil
	}
	b, err := r.tape.put(bytesOf(r.filled))
	r.blocks, r.filled = append(r.blocks, b), r.filled[:0]
	return err
}

func (r *run) finish() (err error) {
	if len(r.filled) > 0 {
		var b block
		b, err = r.tape.put(bytesOf(r.filled))
		r.blocks = append(r.blocks, b)
	}
	r.filled = nil
	return err
}

// A cursor moves forward through a run. It has ended when ahead is empty.
type cursor struct {
	run   *run
	ahead []entry
	// next is the number of the entry that follows ahead, and step how many are read at a time.
	next, step int
	buf        []entry
	err        error
}

func (r *run) cursor(step int) *cursor {
	c := &cursor{run: r, step: step}
	c.fill()
	return c
}

func (c *cursor) fill() {
	if c.ahead = nil; c.next >= c.run.count || c.err != nil {
		return
	}
	if c.ahead, c.err = load(c.run.tape, c.run.blocks[c.next/blockEntries], c.next%blockEntries, c.step, &c.buf); c.err != nil {
		c.ahead = nil
	}
	c.next += len(c.ahead)
}

func (c *cursor) advance() {
	if c.ahead = c.ahead[1:]; len(c.ahead) == 0 {
		c.fill()
	}
}

// seek moves to the first entry whose key is not less, and reads no page that lies between.
func (c *cursor) seek(key scan.Hash) {
	for len(c.ahead) > 0 && less(c.ahead[len(c.ahead)-1].key, key) {
		page, _ := slices.BinarySearch(c.run.fences, key.Hi)
		c.next = max(c.next, (page-1)*pageEntries)
		c.fill()
	}
	for len(c.ahead) > 0 && less(c.ahead[0].key, key) {
		c.ahead = c.ahead[1:]
	}
}

// join passes on the entries of r whose key is in keys, which holds no key twice.
func join(ctx context.Context, keys, r *run, each func(wanted, found entry)) error {
	step := blockEntries
	if keys.count < len(r.fences)/2 {
		step = pageEntries
	}
	wanted, found := keys.cursor(blockEntries), r.cursor(step)
	for n := 0; len(wanted.ahead) > 0 && len(found.ahead) > 0; n++ {
		if n%blockEntries == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		e := wanted.ahead[0]
		for found.seek(e.key); len(found.ahead) > 0 && found.ahead[0].key == e.key; found.advance() {
			each(e, found.ahead[0])
		}
		if wanted.advance(); len(found.ahead) > 0 {
			wanted.seek(found.ahead[0].key)
		}
	}
	return errors.Join(wanted.err, found.err)
}

// merge passes on the entries of all runs in order of key, and those of one key in order of run.
func merge(ctx context.Context, runs []*run, each func(entry) error) error {
	var heap heads
	cursors := make([]*cursor, len(runs))
	for i, r := range runs {
		if cursors[i] = r.cursor(max(pageEntries, mergeEntries/len(runs))); cursors[i].err != nil {
			return cursors[i].err
		}
		if r.count > 0 {
			heap = append(heap, head{cursors[i].ahead[0].key, i})
		}
	}
	for i := range slices.Backward(heap) {
		heap.sink(i)
	}
	for n := 0; len(heap) > 0; n++ {
		if n%blockEntries == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c := cursors[heap[0].run]
		if err := each(c.ahead[0]); err != nil {
			return err
		}
		if c.advance(); c.err != nil {
			return c.err
		}
		if len(c.ahead) > 0 {
			heap[0].key = c.ahead[0].key
		} else {
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		heap.sink(0)
	}
	return nil
}

// heads is a heap of each run's next key. container/heap would cost several calls for each entry.
type heads []head

type head struct {
	key scan.Hash
	run int
}

func (h *head) before(other *head) bool {
	if h.key.Hi != other.key.Hi {
		return h.key.Hi < other.key.Hi
	}
	return h.key.Lo < other.key.Lo || h.key.Lo == other.key.Lo && h.run < other.run
}

func (h heads) sink(i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(&h[child]) {
			child++
		}
		if !h[child].before(&h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
