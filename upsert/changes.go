package upsert

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/bits-and-blooms/bitset"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/writer"
)

const (
	// A position delete file is kept beside a new one if it has over largeDeletes rows, and keepRatio
	// times those of the new one. So a data file has two at most, and a large one is seldom rewritten.
	largeDeletes = 1 << 16
	keepRatio    = 4
)

// attempts is what one attempt at a commit leaves for the next, which then does only the work that
// other writers have caused. Otherwise a long checkpoint would lose every race.
type attempts struct {
	offered bool
	// joined is the generation of the index in which the keys were last looked up.
	joined int
	// replaced and deletions are by the number of the data file.
	replaced  map[uint32]*bitset.BitSet
	deletions map[uint32]*deletion
	// filled holds the patched rows, and is nil when they are yet to be written.
	filled []iceberg.DataFile
}

// A deletion takes rows from one data file.
type deletion struct {
	// before and after are the file's deletes.
	before, after []iceberg.DataFile
	add, remove   []iceberg.DataFile
	deleted       *bitset.BitSet
}

// Changes gives the files to add to and remove from a head, so that each key has its last record.
func (c *Checkpoint) Changes(ctx context.Context, head *checkpoint.Head) (add, remove []iceberg.DataFile, err error) {
	if c.keys == nil {
		return nil, nil, nil
	}
	ix := c.index
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if err := c.lookUp(ctx, head); err != nil {
		return nil, nil, err
	}
	if c.filled == nil && len(c.patches) > 0 {
		if c.filled, err = c.fill(ctx, head); err != nil {
			return nil, nil, err
		}
	}
	add = slices.Clone(c.filled)
	targets := map[*file]*bitset.BitSet{}
	for _, f := range c.files {
		if superseded := int64(f.superseded.Count()); superseded < f.Count() {
			if add = append(add, f.DataFile); superseded > 0 {
				targets[f.file] = f.superseded
			}
		}
	}
	for number, rows := range c.replaced {
		if f := ix.files[number]; f != nil && !f.deleted.IsSuperSet(rows) {
			targets[f] = rows
		}
	}
	if err := c.delete(ctx, head, targets); err != nil {
		return nil, nil, err
	}
	for f := range targets {
		add, remove = append(add, c.deletions[f.number].add...), append(remove, c.deletions[f.number].remove...)
	}
	return add, remove, nil
}

// lookUp finds the head's rows that have one of the checkpoint's keys.
func (c *Checkpoint) lookUp(ctx context.Context, head *checkpoint.Head) error {
	ix := c.index
	if ix.offered == c {
		ix.offered = nil // A head that is planned on does not hold the earlier attempts.
	}
	err := ix.sync(ctx, head)
	ix.offer(c)
	if !c.offered {
		c.attempts = attempts{offered: true, replaced: map[uint32]*bitset.BitSet{}, deletions: map[uint32]*deletion{}}
	}
	if err != nil {
		return err
	}
	for i := range c.patches {
		if p := &c.patches[i]; p.fromTable && p.base != inTable && ix.live(p.base) == nil {
			p.base, c.joined, c.filled = inTable, 0, nil
		}
	}
	for _, r := range ix.runs {
		if r.generation <= c.joined {
			continue
		}
		err := join(ctx, c.keys, r, func(wanted, found entry) {
			f := ix.live(found.place)
			if f == nil {
				return
			}
			rows := c.replaced[f.number]
			if rows == nil {
				rows = bitset.New(uint(f.Count()))
				c.replaced[f.number] = rows
			}
			if rows.Set(found.place.row()); wanted.place.file() == heldBack {
				c.rebase(found)
			}
		})
		if err != nil {
			return err
		}
	}
	c.joined = ix.generation
	return nil
}

// delete makes sure that each target has a deletion, and writes the delete files of the new ones.
func (c *Checkpoint) delete(ctx context.Context, head *checkpoint.Head, targets map[*file]*bitset.BitSet) error {
	reader, err := scan.NewReader(ctx, head.Table)
	if err != nil {
		return err
	}
	var due []writer.Deletes
	var waiting []*deletion
	planned, rowsDue := map[uint32]*deletion{}, 0
	write := func() error {
		written, err := c.index.pool.WriteDeletes(ctx, head.Table, due)
		if err != nil {
			return err
		}
		for i, d := range waiting {
			d.add, d.after = written[i:i+1], append(d.after, written[i])
		}
		due, waiting, rowsDue = nil, nil, 0
		return nil
	}
	vectors := head.Table.Metadata().Version() >= 3
	for f, rows := range targets {
		if d := c.deletions[f.number]; d != nil && checkpoint.SameFiles(d.before, f.Deletes) && d.suits(vectors) {
			continue
		}
		d, listed, err := plan(ctx, reader, f, rows, vectors)
		if err != nil {
			return err
		}
		if planned[f.number] = d; listed == nil {
			continue
		}
		positions := make([]int64, 0, listed.Count())
		for row := range listed.EachSet() {
			positions = append(positions, int64(row))
		}
		due, waiting = append(due, writer.Deletes{File: f.DataFile, Rows: positions}), append(waiting, d)
		if rowsDue += len(positions); rowsDue > int(c.index.working/8) {
			if err := write(); err != nil {
				return err
			}
		}
	}
	if err := write(); err != nil {
		return err
	}
	maps.Copy(c.deletions, planned)
	return nil
}

// suits is false once the table has been upgraded past the deletion's kind of file.
func (d *deletion) suits(vectors bool) bool {
	return len(d.add) == 0 || vectors == (d.add[0].FileFormat() == iceberg.PuffinFile)
}

// plan takes rows from a file, and gives the positions that a new delete file must list, if one is needed.
func plan(ctx context.Context, reader *scan.Reader, f *file, rows *bitset.BitSet, vectors bool) (d *deletion, listed *bitset.BitSet, err error) {
	d = &deletion{before: f.Deletes, deleted: f.deleted.Union(rows)}
	for _, old := range f.Deletes {
		if scan.Target(old) == "" {
			d.after = append(d.after, old)
		} else {
			d.remove = append(d.remove, old)
		}
	}
	count := int64(d.deleted.Count())
	if count == f.Count() {
		d.remove, d.after = append(d.remove, f.DataFile), nil
		return d, nil, nil
	}
	large := slices.IndexFunc(d.remove, func(old iceberg.DataFile) bool {
		return old.Count() > max(largeDeletes, keepRatio*(count-old.Count()))
	})
	if vectors || large < 0 {
		return d, d.deleted, nil
	}
	d.after, d.remove = append(d.after, d.remove[large]), slices.Delete(d.remove, large, large+1)
	if listed, err = reader.Deleted(ctx, scan.File{DataFile: f.DataFile, Deletes: d.remove}); err != nil {
		return nil, nil, err
	}
	return d, listed.Union(rows), nil
}
