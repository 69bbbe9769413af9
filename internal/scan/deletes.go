package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/bits-and-blooms/bitset"
)

var positionsOnly = iceberg.NewSchema(0, iceberg.PositionalDeleteSchema.Field(1))

// shared is the content of a delete file that may apply to many data files.
type shared struct {
	read      sync.Once
	err       error
	positions map[string]*dv.RoaringPositionBitmap
	keys      map[Hash]struct{}
}

func (r *Reader) share(deletes iceberg.DataFile, read func(*shared) error) (*shared, error) {
	entry, _ := r.shared.LoadOrStore(deletes.FilePath(), &shared{})
	s := entry.(*shared)
	s.read.Do(func() { s.err = read(s) })
	return s, s.err
}

// Deleted gives the positions of the file's deleted rows. For equality deletes it reads the file.
func (r *Reader) Deleted(ctx context.Context, f File) (*bitset.BitSet, error) {
	deleted := &bitset.BitSet{}
	mark := func(position uint64) {
		if position < uint64(f.Count()) {
			deleted.Set(uint(position))
		}
	}
	byColumns := map[string][]iceberg.DataFile{}
	for _, d := range f.Deletes {
		if isEquality(d) {
			columns := fmt.Sprint(d.EqualityFieldIDs())
			byColumns[columns] = append(byColumns[columns], d)
		} else if err := r.markPositions(ctx, f, d, mark); err != nil {
			return nil, err
		}
	}
	for _, deletes := range byColumns {
		if err := r.markEqual(ctx, f, deletes, mark); err != nil {
			return nil, err
		}
	}
	return deleted, nil
}

func (r *Reader) markPositions(ctx context.Context, f File, deletes iceberg.DataFile, mark func(uint64)) (err error) {
	var bitmap *dv.RoaringPositionBitmap
	switch {
	case isVector(deletes):
		if bitmap, err = dv.ReadDV(r.fs, deletes); err != nil {
			return fmt.Errorf("read a deletion vector in %s: %w", deletes.FilePath(), err)
		}
	case Target(deletes) != "":
		return r.Columns(ctx, File{DataFile: deletes}, positionsOnly, nil, func(b Batch) error {
			for _, position := range b.Rows.Column(0).(*array.Int64).Int64Values() {
				mark(uint64(position))
			}
			return nil
		})
	default:
		s, err := r.share(deletes, func(s *shared) error { return r.readPositions(ctx, deletes, s) })
		if err != nil {
			return err
		}
		bitmap = s.positions[f.FilePath()]
	}
	if bitmap != nil {
		for position := range bitmap.Positions() {
			mark(position)
		}
	}
	return nil
}

func (r *Reader) readPositions(ctx context.Context, deletes iceberg.DataFile, s *shared) error {
	s.positions = map[string]*dv.RoaringPositionBitmap{}
	return r.Columns(ctx, File{DataFile: deletes}, iceberg.PositionalDeleteSchema, nil, func(b Batch) error {
		paths := b.Rows.Column(0).(*array.String)
		for i, position := range b.Rows.Column(1).(*array.Int64).Int64Values() {
			bitmap := s.positions[paths.Value(i)]
			if bitmap == nil {
				bitmap = dv.NewRoaringPositionBitmap()
				s.positions[strings.Clone(paths.Value(i))] = bitmap
			}
			bitmap.Set(uint64(position))
		}
		return nil
	})
}

// markEqual applies equality delete files that all compare the same columns.
func (r *Reader) markEqual(ctx context.Context, f File, deletes []iceberg.DataFile, mark func(uint64)) error {
	ids := deletes[0].EqualityFieldIDs()
	var sets []map[Hash]struct{}
	for _, d := range deletes {
		s, err := r.share(d, func(s *shared) error {
			s.keys = map[Hash]struct{}{}
			return r.Keys(ctx, File{DataFile: d}, ids, func(_ int64, hashes []Hash) error {
				for _, hash := range hashes {
					s.keys[hash] = struct{}{}
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
		sets = append(sets, s.keys)
	}
	return r.Keys(ctx, f, ids, func(first int64, hashes []Hash) error {
		for _, set := range sets {
			for i, hash := range hashes {
				if _, ok := set[hash]; ok {
					mark(uint64(first) + uint64(i))
				}
			}
		}
		return nil
	})
}

// Keys hashes the given columns of all the file's rows, deleted or not. It passes the hashes on in
// runs, each with the position of its first row, and reuses the slice.
func (r *Reader) Keys(ctx context.Context, f File, ids []int, each func(first int64, hashes []Hash) error) error {
	// A column that equality deletes compare may have been dropped since.
	var key Key
	var err error
	var schema *iceberg.Schema
	for _, schema = range slices.Backward(append(slices.Clone(r.meta.Schemas()), r.meta.CurrentSchema())) {
		if key, err = NewKey(schema, ids); err == nil {
			schema = key.Project(schema)
			key, err = NewKey(schema, ids)
			break
		}
	}
	if err != nil {
		return fmt.Errorf("read the keys of %s: %w", f.FilePath(), err)
	}
	var hashes []Hash
	return r.Columns(ctx, f, schema, nil, func(b Batch) error {
		hashes = key.Hash(hashes[:0], b.Rows)
		return each(b.First, hashes)
	})
}
