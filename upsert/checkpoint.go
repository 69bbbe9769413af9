package upsert

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/bits-and-blooms/bitset"

	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/stream"
)

// A Checkpoint is the records of one commit. Its rows are written at once, in any order; only Close
// works out which record of each key was the last.
//
// Note and OnFile may be called concurrently. Close follows them all, and Changes follows Close.
type Checkpoint struct {
	index *Index

	mu      sync.Mutex
	err     error
	log     tape
	keyOf   map[*iceberg.Schema]scan.Key
	batches []*logged
	files   []*ownFile
	// sequence is that of the newest chunk.
	sequence int64
	held     heldRows

	// keys holds each key once, at the place of its last record, until the index takes it over.
	keys    *run
	patches []patch
	attempts
}

// logged is the keys of one batch. A row's tag is a place: the batch's number and the row in it.
type logged struct {
	number   uint32
	sequence int64
	hashes   block
	rows     int
	// first is the number of records that come before the batch in the source's order.
	first int
}

// An ownFile is a data file that the checkpoint wrote.
type ownFile struct {
	*file
	tags block
	// The file's rows are from the batches between these two.
	firstBatch, lastBatch uint32
	superseded            *bitset.BitSet
}

// Begin opens a checkpoint. It must be ended by Abort, unless it is committed.
func (ix *Index) Begin() *Checkpoint {
	return &Checkpoint{
		index: ix, log: tape{memory: &ix.memory}, held: heldRows{tape: tape{memory: &ix.memory}},
		keyOf: map[*iceberg.Schema]scan.Key{},
	}
}

// Note takes in a batch's records. It returns the rows to write, if any, and their tags for OnFile.
func (c *Checkpoint) Note(batch *stream.Batch) (rows arrow.RecordBatch, tags []uint64, err error) {
	key, err := c.key(batch.Schema)
	if err != nil {
		return nil, nil, err
	}
	number, err := c.logKeys(batch, key.Hash(nil, batch.Rows))
	if err != nil {
		return nil, nil, err
	}
	skipped := batch.Deletes
	if len(batch.Unchanged) > 0 {
		if skipped, err = c.holdBack(batch, number); err != nil {
			return nil, nil, err
		}
	}
	tags = make([]uint64, 0, batch.Len())
	for row := range batch.Len() {
		if skipped == nil || !skipped[row] {
			tags = append(tags, uint64(placeOf(number, row)))
		}
	}
	rows, err = scan.Without(batch.Rows, skipped)
	return rows, tags, err
}

func (c *Checkpoint) key(schema *iceberg.Schema) (scan.Key, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keyOf[schema] == nil {
		key, err := scan.NewKey(schema, c.index.key)
		if err != nil {
			return nil, stream.Stopf("a column of --upsert-key was dropped from the table during this run (%v); give the table's present key", err)
		}
		c.keyOf[schema] = key
	}
	return c.keyOf[schema], nil
}

func (c *Checkpoint) logKeys(batch *stream.Batch, hashes []scan.Hash) (number uint32, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Batches without a chunk come in order, so each follows all that came before it.
	b := &logged{number: uint32(len(c.batches)), sequence: c.sequence, rows: len(hashes)}
	if batch.Chunk != nil {
		b.sequence, c.sequence = batch.Chunk.Sequence, max(c.sequence, batch.Chunk.Sequence)
	}
	b.hashes, err = c.log.put(bytesOf(hashes))
	c.batches = append(c.batches, b)
	return b.number, err
}

// OnFile takes in a finished data file, with the tags of its rows in order of position.
func (c *Checkpoint) OnFile(data iceberg.DataFile, tags []uint64) {
	f := &ownFile{
		file:       &file{DataFile: data, number: c.index.numbered.Add(1), deleted: &bitset.BitSet{}},
		firstBatch: place(slices.Min(tags)).file(), lastBatch: place(slices.Max(tags)).file(),
		superseded: bitset.New(uint(len(tags))),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	f.tags, err = c.log.put(bytesOf(tags))
	c.files, c.err = append(c.files, f), cmp.Or(c.err, err)
}

// Close finds the last record of each key, once all files are finished.
func (c *Checkpoint) Close(ctx context.Context) error {
	if c.err != nil || len(c.batches) == 0 {
		return c.err
	}
	records := c.index.newSorter()
	defer records.tape.free()
	if err := c.replay(ctx, records.add); err != nil {
		return err
	}
	c.log.free()
	c.batches = nil

	own := map[uint32]*ownFile{}
	for _, f := range c.files {
		own[f.number], f.tags = f, block{}
	}
	c.keys = c.index.newRun()
	var last entry
	// base is the key's last record that is not held back, if this checkpoint has one.
	base, started := inTable, false
	end := func() error {
		if last.place.file() == heldBack {
			c.patches = append(c.patches, patch{key: last.key, row: uint32(last.place.row()), base: base, fromTable: base == inTable})
		}
		base = inTable
		return c.keys.add(last)
	}
	err := records.drain(ctx, func(e entry) (err error) {
		switch {
		case !started:
		case e.key != last.key:
			err = end()
		case last.place.file() != heldBack:
			if base = last.place; base.file() != nowhere {
				own[base.file()].superseded.Set(base.row())
			}
		case e.place.file() == heldBack:
			c.held.previous[e.place.row()] = int32(last.place.row())
		}
		last, started = e, true
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(end(), c.keys.finish())
}

// replay passes on each record's key and place, in the source's order. It takes as many batches at a
// time as their places fit in memory.
func (c *Checkpoint) replay(ctx context.Context, each func(entry) error) error {
	ordered := slices.Clone(c.batches)
	slices.SortStableFunc(ordered, func(a, b *logged) int { return cmp.Compare(a.sequence, b.sequence) })
	total := 0
	for _, b := range ordered {
		b.first, total = total, total+b.rows
	}
	var places []place
	var buf []scan.Hash
	for len(ordered) > 0 && ctx.Err() == nil {
		n, rows := 1, ordered[0].rows
		for ; n < len(ordered) && rows+ordered[n].rows <= int(c.index.working/8); n++ {
			rows += ordered[n].rows
		}
		places = slices.Grow(places[:0], rows)[:rows]
		if err := c.locate(ordered[:n], places); err != nil {
			return err
		}
		for _, b := range ordered[:n] {
			hashes, err := load(&c.log, b.hashes, 0, b.rows, &buf)
			for i := 0; i < len(hashes) && err == nil; i++ {
				err = each(entry{hashes[i], places[b.first-ordered[0].first+i]})
			}
			if err != nil {
				return err
			}
		}
		ordered = ordered[n:]
	}
	return context.Cause(ctx)
}

// locate fills in where the records of consecutive batches went.
func (c *Checkpoint) locate(batches []*logged, places []place) error {
	clear(places)
	low, high := uint32(math.MaxUint32), uint32(0)
	for _, b := range batches {
		low, high = min(low, b.number), max(high, b.number)
	}
	set := func(tag, to place) {
		if i := c.batches[tag.file()].first + int(tag.row()) - batches[0].first; i >= 0 && i < len(places) {
			places[i] = to
		}
	}
	var buf []place
	for _, f := range c.files {
		for row := 0; row < int(f.Count()) && f.firstBatch <= high && f.lastBatch >= low; {
			tags, err := load(&c.log, f.tags, row, blockEntries, &buf)
			if err != nil {
				return fmt.Errorf("find the rows of %s: %w", f.FilePath(), err)
			}
			for _, tag := range tags {
				set(tag, placeOf(f.number, row))
				row++
			}
		}
	}
	for i, tag := range c.held.tags {
		set(tag, placeOf(heldBack, i))
	}
	return nil
}

// Abort frees the checkpoint's memory and disk. It deletes no file of the table.
func (c *Checkpoint) Abort() {
	// A commit that was sent may still land, so then the index frees it, after a look at a later head.
	if !c.offered {
		c.free()
	}
}

func (c *Checkpoint) free() {
	c.log.free()
	c.held.tape.free()
	if c.keys != nil {
		c.keys.tape.free()
	}
}
