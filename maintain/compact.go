package maintain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
)

const (
	// One commit holds the groups up to these limits, so that a long compaction keeps what it has done.
	commitBytes  = 1 << 30
	commitGroups = 256
	// mostRounds bounds a thorough run under other writers, who always leave more to do.
	mostRounds = 4
)

// compacted counts what compaction has done.
type compacted struct {
	inputs, outputs, deletes int
	bytes                    int64
}

func (c *compacted) count(group []scan.File, outputs int) {
	c.inputs, c.outputs, c.bytes = c.inputs+len(group), c.outputs+outputs, c.bytes+sizeOf(group)
}

func sizeOf(group []scan.File) (bytes int64) {
	for _, f := range group {
		bytes += f.FileSizeBytes()
	}
	return bytes
}

func (k *Keeper) compact(ctx context.Context, head *checkpoint.Head, o *Outcome) (err error) {
	var done compacted
	for round := 1; k.exists(head); round++ {
		var worked bool
		// Many small files shrink when they are merged, so the new ones may be due in their turn.
		if worked, err = k.compactOnce(ctx, head, &done); err != nil || !worked || !k.Thorough || round == mostRounds {
			break
		}
		if head, err = k.branch.Load(ctx); err != nil {
			break
		}
	}
	if o.Files = done.inputs + done.deletes; o.Files > 0 {
		o.Summary = fmt.Sprintf("%s (%s) rewritten as %d, %s retired",
			counted(done.inputs, "data file"), humanize.IBytes(uint64(done.bytes)), done.outputs, counted(done.deletes, "delete file"))
	}
	return err
}

func (k *Keeper) compactOnce(ctx context.Context, head *checkpoint.Head, done *compacted) (worked bool, err error) {
	c, err := k.inventory.read(ctx, head)
	if err != nil {
		return false, k.unlessOvertaken(ctx, head, err)
	}
	groups := k.planGroups(head.Table, c)
	if k.DryRun {
		for _, group := range groups {
			done.count(group, 1)
		}
		done.deletes = len(c.idleDeletes(slices.Concat(groups...)))
		return false, nil
	}
	if idle := len(c.idleDeletes(nil)); len(groups) == 0 && (idle == 0 || idle < busy.deleteFiles && !k.Thorough) {
		return false, nil
	}
	return true, k.withLease(ctx, func(ctx context.Context) error {
		var failed error
		for more := true; more && ctx.Err() == nil; more = len(groups) > 0 {
			n := 0
			for bytes := int64(0); n < min(len(groups), commitGroups) && bytes < commitBytes; n++ {
				bytes += sizeOf(groups[n])
			}
			rewrites, err := k.rewriteAll(ctx, head, groups[:n])
			if groups = groups[n:]; failed == nil {
				failed = err
			}
			if err := k.replace(ctx, head, rewrites, done); err != nil {
				return err
			}
		}
		return errors.Join(failed, ctx.Err())
	})
}

// unlessOvertaken excuses a file that is missing because another engine has since replaced and expired it.
func (k *Keeper) unlessOvertaken(ctx context.Context, head *checkpoint.Head, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if now, failed := k.branch.Load(ctx); failed == nil && now.Table.SnapshotByID(head.Snapshot.SnapshotID) == nil {
			return nil
		}
	}
	return err
}

// rewriteAll returns the rewrites that worked, so that a damaged file does not hold up other partitions.
func (k *Keeper) rewriteAll(ctx context.Context, head *checkpoint.Head, groups [][]scan.File) ([]*rewrite, error) {
	reader, err := scan.NewReader(ctx, head.Table)
	if err != nil {
		return nil, err
	}
	workers := max(1, min(k.Parallelism, len(groups), int(k.Memory/leastSortMemory)))
	rewrites := make([]*rewrite, len(groups))
	var running errgroup.Group
	running.SetLimit(workers)
	for i, group := range groups {
		running.Go(func() error {
			r := &rewrite{inputs: group, began: time.Now().Round(0)}
			if err := r.write(ctx, k.Pool, reader, head.Table, k.Memory/int64(workers)); err != nil {
				k.discard(ctx, head, r)
				return k.unlessOvertaken(ctx, head, err)
			}
			rewrites[i] = r
			return nil
		})
	}
	err = running.Wait()
	return slices.DeleteFunc(rewrites, func(r *rewrite) bool { return r == nil }), err
}

// replace commits the rewrites that still fit the table, and retires the delete files that then apply to nothing.
func (k *Keeper) replace(ctx context.Context, base *checkpoint.Head, rewrites []*rewrite, done *compacted) error {
	var result compacted
	var offered []*rewrite
	prepare := func(ctx context.Context, head *checkpoint.Head) (*checkpoint.Change, error) {
		now, err := k.inventory.read(ctx, head)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(rewrites, func(r *rewrite) bool { return r.isIn(now) }) {
			return nil, nil
		}
		change, s := &checkpoint.Change{Rewrite: true}, newSettling(base, head, now, k.Upserts)
		var replaced []scan.File
		result, offered = compacted{}, nil
		for _, r := range rewrites {
			live, err := r.settle(ctx, k.Pool, s)
			if errors.Is(err, errInputsChanged) {
				slog.Debug("dropping a compaction", "table", k.branch.String(), "cause", err)
				continue
			}
			if err != nil {
				return nil, err
			}
			result.count(r.inputs, len(r.outputs))
			offered, replaced, change.Add = append(offered, r), append(replaced, live...), slices.Concat(change.Add, r.outputs, r.carried)
		}
		for _, f := range replaced {
			change.Remove = append(change.Remove, f.DataFile)
		}
		// Equality deletes that came meanwhile apply to the new files if these keep the old sequence number.
		idle := now.idleDeletes(replaced)
		if len(s.later) > 0 {
			change.DataSequence = &base.Snapshot.SequenceNumber
			idle = slices.DeleteFunc(idle, func(d iceberg.DataFile) bool { return s.later[checkpoint.IDOf(d)] })
		}
		if result.deletes, change.Remove = len(idle), append(change.Remove, idle...); len(change.Remove) == 0 {
			return nil, nil
		}
		return change, nil
	}
	defer func() {
		for _, r := range rewrites {
			k.discard(ctx, base, r)
		}
	}()
	// A rehearsal leaves the commit itself, which checkpoints wait for, only what has changed since.
	head, err := k.branch.Load(ctx)
	if err == nil {
		_, err = prepare(ctx, head)
	}
	if err == nil {
		_, err = k.commit(ctx, func(ctx context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
			change, err := prepare(ctx, at.Head)
			for _, r := range offered {
				r.sent = true
			}
			return change, err
		})
	}
	if err != nil {
		return k.unlessOvertaken(ctx, base, err)
	}
	*done = compacted{done.inputs + result.inputs, done.outputs + result.outputs, done.deletes + result.deletes, done.bytes + result.bytes}
	return nil
}

// discard ends a rewrite. Its files stay if a commit that names them was ever sent, as that may yet land.
func (k *Keeper) discard(ctx context.Context, head *checkpoint.Head, r *rewrite) {
	r.order.close()
	if !mayDelete(head.Table) {
		return
	}
	if !r.sent {
		r.spare = slices.Concat(r.spare, r.outputs, r.carried)
	}
	var paths []string
	for _, f := range r.spare {
		paths = append(paths, f.FilePath())
	}
	_ = remove(ctx, head.Table, paths) // What stays is an orphan.
}

// idleDeletes lists the delete files that apply to no data file, once those that are going have gone.
func (c *contents) idleDeletes(going []scan.File) (idle []iceberg.DataFile) {
	gone, used := map[string]bool{}, map[checkpoint.FileID]bool{}
	for _, f := range going {
		gone[f.FilePath()] = true
	}
	for _, f := range c.files {
		if !gone[f.FilePath()] {
			for _, d := range f.Deletes {
				used[checkpoint.IDOf(d)] = true
			}
		}
	}
	for _, entry := range c.deletes {
		if !used[checkpoint.IDOf(entry.DataFile())] {
			idle = append(idle, entry.DataFile())
		}
	}
	return idle
}
