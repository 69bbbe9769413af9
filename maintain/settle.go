package maintain

// A rewrite is made from one head, and committed on a later one. It may be only if, between them,
// nothing has happened to its inputs but that rows were deleted; and those very rows are then deleted
// from its outputs, in the same commit. So compaction gets through under a steady stream of upserts.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/writer"
)

var errInputsChanged = errors.New("its files have changed")

// settling is the head that rewrites are to be committed on.
type settling struct {
	base, head *checkpoint.Head
	// live has the data files, with all their deletes but the later ones.
	live map[string]scan.File
	// later are the equality deletes that are newer than base.
	later map[checkpoint.FileID]bool
	// emptied says that a file which has gone counts as one whose rows are all deleted. That is true
	// whatever became of them, but must not bring delete files to a table that has none.
	emptied bool
}

func newSettling(base, head *checkpoint.Head, now *contents, upserts bool) *settling {
	s := &settling{base, head, map[string]scan.File{}, map[checkpoint.FileID]bool{}, upserts || len(now.deletes) > 0}
	for _, entry := range now.deletes {
		if d := entry.DataFile(); d.ContentType() == iceberg.EntryContentEqDeletes && entry.SequenceNum() > base.Snapshot.SequenceNumber {
			s.later[checkpoint.IDOf(d)] = true
		}
	}
	for _, f := range now.files {
		f.Deletes = slices.DeleteFunc(slices.Clone(f.Deletes), func(d iceberg.DataFile) bool { return s.later[checkpoint.IDOf(d)] })
		s.live[f.FilePath()] = f
	}
	// A file that was added again holds its rows twice, and one of the two may be newer than an equality delete.
	for path := range now.twice {
		s.live[path] = scan.File{}
	}
	return s
}

// seenDeletes are the rows that some delete files take from an input.
type seenDeletes struct {
	files []iceberg.DataFile
	rows  *bitset.BitSet
}

// isIn reports whether the rewrite has been committed.
func (r *rewrite) isIn(now *contents) bool {
	return slices.ContainsFunc(r.outputs, func(f iceberg.DataFile) bool {
		_, live := now.added[f.FilePath()]
		return live
	})
}

// settle fits the rewrite to a head, and gives the inputs that are still live.
func (r *rewrite) settle(ctx context.Context, pool *writer.Pool, s *settling) ([]scan.File, error) {
	if time.Now().Round(0).Sub(r.began) > checkpoint.MaxFileAge {
		return nil, fmt.Errorf("%w, or may have: an orphan clean-up could have taken the new ones by now", errInputsChanged)
	}
	live, changed, err := r.checkInputs(s)
	if err != nil {
		return nil, err
	}
	lost, err := r.lostRows(ctx, s, changed)
	if err != nil {
		return nil, err
	}
	return live, r.carry(ctx, pool, s, lost)
}

// checkInputs is the conflict check. It gives the inputs that are still live, and the indexes of those
// that have gone or have other deletes than when they were read.
func (r *rewrite) checkInputs(s *settling) (live []scan.File, changed []int, err error) {
	for i, was := range r.inputs {
		now, ok := s.live[was.FilePath()]
		if !ok && !s.emptied || ok && (now.DataFile == nil || now.Sequence != was.Sequence) {
			return nil, nil, fmt.Errorf("%w: %s was replaced", errInputsChanged, was.FilePath())
		}
		if ok {
			live = append(live, now)
		}
		if !ok || !checkpoint.SameFiles(now.Deletes, was.Deletes) {
			changed = append(changed, i)
		}
	}
	if len(live) == 0 {
		return nil, nil, fmt.Errorf("%w: all were replaced", errInputsChanged)
	}
	return live, changed, nil
}

// lostRows numbers the copied rows that the changed inputs no longer have.
func (r *rewrite) lostRows(ctx context.Context, s *settling, changed []int) (*bitset.BitSet, error) {
	if err := r.readDeletes(ctx, s, changed); err != nil {
		return nil, err
	}
	lost, first, gone := &bitset.BitSet{}, uint(0), uint(0)
	for i, f := range r.inputs {
		skipped := r.skipped[i]
		copied := uint(f.Count()) - skipped.Count()
		_, isChanged := slices.BinarySearch(changed, i)
		switch _, isLive := s.live[f.FilePath()]; {
		case !isChanged:
		case !isLive:
			lost.FlipRange(first, first+copied)
			gone += copied
		case !r.seen[i].rows.IsSuperSet(skipped):
			return nil, fmt.Errorf("%w: a delete from %s was undone", errInputsChanged, f.FilePath())
		default:
			before := uint(0)
			for row := range r.seen[i].rows.EachSet() {
				if skipped.Test(row) {
					before++
				} else {
					lost.Set(first + row - before)
				}
			}
		}
		first += copied
	}
	if gone > first/2 {
		return nil, fmt.Errorf("%w: most were replaced", errInputsChanged)
	}
	return lost, nil
}

// readDeletes brings seen up to date for the changed inputs that are live.
func (r *rewrite) readDeletes(ctx context.Context, s *settling, changed []int) error {
	reader, err := scan.NewReader(ctx, s.head.Table)
	if err != nil {
		return err
	}
	found := make([]seenDeletes, len(changed))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for n, i := range changed {
		now, live := s.live[r.inputs[i].FilePath()]
		if found[n] = r.seen[i]; live && (found[n].rows == nil || !checkpoint.SameFiles(found[n].files, now.Deletes)) {
			group.Go(func() error {
				rows, err := reader.Deleted(ctx, now)
				found[n] = seenDeletes{now.Deletes, rows}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.seen = map[int]seenDeletes{}
	for n, i := range changed {
		r.seen[i] = found[n]
	}
	return nil
}

// carry writes the delete files that take the lost rows from the outputs.
func (r *rewrite) carry(ctx context.Context, pool *writer.Pool, s *settling, lost *bitset.BitSet) error {
	if s.head.Table.Metadata().Version() != s.base.Table.Metadata().Version() {
		return fmt.Errorf("%w: the table was upgraded", errInputsChanged)
	}
	if r.lost != nil && r.lost.SymmetricDifferenceCardinality(lost) == 0 {
		return nil
	}
	deletes := make([]writer.Deletes, len(r.outputs))
	for i, f := range r.outputs {
		// Only a file that held rows of other partitions can cause this. Then their order is not known.
		if lost.Any() && scan.PartitionOf(f) != scan.PartitionOf(r.outputs[0]) {
			return fmt.Errorf("%w: rows were deleted from them", errInputsChanged)
		}
		deletes[i].File = f
	}
	places, err := r.order.places(lost)
	if err != nil {
		return err
	}
	output, first := 0, int64(0)
	for place := range places.EachSet() {
		for ; int64(place) >= first+r.outputs[output].Count(); output++ {
			first += r.outputs[output].Count()
		}
		deletes[output].Rows = append(deletes[output].Rows, int64(place)-first)
	}
	carried, err := pool.WriteDeletes(ctx, s.head.Table, deletes)
	if err != nil {
		return err
	}
	if !r.sent {
		r.spare = append(r.spare, r.carried...)
	}
	r.lost, r.carried = lost, carried
	return nil
}
