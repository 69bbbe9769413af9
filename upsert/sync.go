package upsert

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
)

// Reading several files at once hides an object store's latency. Keys take more memory than deletes.
const (
	parallelKeyReads    = 4
	parallelDeleteReads = 16
)

// sync brings the index to a head. If it fails, the index is still that of some head.
func (ix *Index) sync(ctx context.Context, head *checkpoint.Head) error {
	entries, err := ix.entries(ctx, head)
	if err != nil {
		return err
	}
	reader, err := scan.NewReader(ctx, head.Table)
	if err != nil {
		return err
	}
	known, own := map[string]*file{}, map[string]*file{}
	for _, f := range ix.files {
		known[f.FilePath()] = f
	}
	if ix.offered != nil && ix.offered.keys != nil {
		for _, f := range ix.offered.files {
			own[f.FilePath()] = f.file
		}
	}
	var next []*file
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelDeleteReads)
	for _, planned := range scan.Plan(head.Table.Metadata(), entries) {
		f, was := &file{File: planned}, cmp.Or(known[planned.FilePath()], own[planned.FilePath()])
		next = append(next, f)
		if was != nil {
			if f.number, f.deleted = was.number, ix.knownDeletes(was, f.Deletes); f.deleted != nil {
				continue
			}
		}
		group.Go(func() (err error) {
			if f.deleted, err = reader.Deleted(reading, f.File); err == nil && was != nil && !f.deleted.IsSuperSet(was.deleted) {
				f.number = nowhere
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	var unread []*file
	files, landed := make(map[uint32]*file, len(next)), false
	for _, f := range next {
		if f.number == nowhere {
			f.number, unread = ix.numbered.Add(1), append(unread, f)
		}
		files[f.number], landed = f, landed || own[f.FilePath()] != nil
	}
	ix.generation++
	if len(unread) > 0 {
		r, err := ix.readKeys(ctx, reader, unread)
		if err != nil {
			return err
		}
		r.generation, ix.runs = ix.generation, append(ix.runs, r)
	}
	if landed {
		r := ix.offered.keys
		r.generation, ix.runs, ix.offered.keys = ix.generation, append(ix.runs, r), nil
	}
	ix.files = files
	return ix.tidy(ctx)
}

// entries lists the head's files, and reads only the manifests that the head before it lacked.
func (ix *Index) entries(ctx context.Context, head *checkpoint.Head) (all []iceberg.ManifestEntry, err error) {
	manifests, err := head.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	kept := make(map[string][]iceberg.ManifestEntry, len(manifests))
	var unread []iceberg.ManifestFile
	for _, m := range manifests {
		if entries, ok := ix.manifests[m.FilePath()]; ok {
			kept[m.FilePath()], all = entries, append(all, entries...)
		} else {
			unread = append(unread, m)
		}
	}
	read, err := head.Entries(ctx, unread)
	if err != nil {
		return nil, err
	}
	for i, m := range unread {
		kept[m.FilePath()], all = read[i], append(all, read[i]...)
	}
	ix.manifests = kept
	return all, nil
}

// knownDeletes gives the rows that these delete files take from a file, or nil if they must be read.
func (ix *Index) knownDeletes(was *file, deletes []iceberg.DataFile) *bitset.BitSet {
	if ix.offered != nil {
		if d := ix.offered.deletions[was.number]; d != nil && len(d.after) > 0 && checkpoint.SameFiles(d.after, deletes) && d.deleted.IsSuperSet(was.deleted) {
			return d.deleted
		}
	}
	if checkpoint.SameFiles(was.Deletes, deletes) {
		return was.deleted
	}
	return nil
}

// readKeys makes a run of the files' live rows.
func (ix *Index) readKeys(ctx context.Context, reader *scan.Reader, files []*file) (*run, error) {
	var mu sync.Mutex
	keys := ix.newSorter()
	defer keys.tape.free()
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelKeyReads)
	for _, f := range files {
		group.Go(func() error {
			if f.Count() > math.MaxUint32 {
				return fmt.Errorf("read the keys of %s: it has %d rows, past the limit of %d; rewrite it as smaller files", f.FilePath(), f.Count(), uint32(math.MaxUint32))
			}
			return reader.Keys(reading, f.File, ix.key, func(first int64, hashes []scan.Hash) (err error) {
				mu.Lock()
				defer mu.Unlock()
				for i := 0; i < len(hashes) && err == nil; i++ {
					if row := int(first) + i; !f.deleted.Test(uint(row)) {
						err = keys.add(entry{hashes[i], placeOf(f.number, row)})
					}
				}
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	r := ix.newRun()
	if err := cmp.Or(keys.drain(ctx, r.add), r.finish()); err != nil {
		r.tape.free()
		return nil, err
	}
	return r, nil
}
