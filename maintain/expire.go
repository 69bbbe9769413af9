package maintain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/checkpoint"
)

// Snapshots expire in batches, of a tenth of those that are kept but at least leastBatch.
const leastBatch = 8

func (k *Keeper) expire(ctx context.Context, head *checkpoint.Head, o *Outcome) error {
	if !mayDelete(head.Table) {
		return nil
	}
	e, err := planExpiry(head.Table.Metadata(), time.Now())
	if err != nil {
		return err
	}
	if due := len(e.snapshots); len(e.refs) == 0 && (due == 0 || !k.Thorough && due < max(leastBatch, e.kept/10)) {
		return nil
	}
	if k.DryRun {
		kept := slices.DeleteFunc(head.Table.Metadata().Snapshots(), func(s table.Snapshot) bool { return e.snapshots[s.SnapshotID] })
		used, err := k.reach.from(ctx, head.Table, kept)
		if err != nil {
			return err
		}
		paths, err := k.unused(ctx, head.Table, e, used)
		e.describe(len(paths), o)
		return err
	}
	if wait := skew(head.Table); wait > 0 {
		return fmt.Errorf("the table's last change is dated after this machine's clock, so no snapshot can expire for %s; check the clocks of its writers", wait.Round(time.Second))
	}
	return k.withLease(ctx, func(ctx context.Context) error {
		before, e, err := k.commitExpiry(ctx)
		if err != nil || e == nil {
			return err
		}
		e.describe(0, o)
		logged := k.log.take()
		after, used, err := k.inUse(ctx)
		if err != nil || !mayDelete(after) {
			return err
		}
		defer k.reach.keepOnly(after)
		paths, err := k.unused(ctx, before, e, used)
		if err != nil {
			return err
		}
		paths = append(paths, droppedMetadata(ctx, after, logged, used)...)
		paths = slices.DeleteFunc(paths, func(path string) bool { return !owns(after, path) })
		if err := remove(ctx, after, paths); err != nil {
			return err
		}
		e.describe(len(paths), o)
		return nil
	})
}

func (e *expiry) describe(files int, o *Outcome) {
	o.Files, o.Summary = files, fmt.Sprintf("%s expired, %s deleted", counted(len(e.snapshots), "snapshot"), counted(files, "file"))
	if len(e.refs) > 0 {
		o.Summary += fmt.Sprintf(", the refs %q removed", e.refs)
	}
}

// commitExpiry returns the first expiry that it sent, if any, and the table that this was planned on.
// An attempt that seemed to fail may have landed, and then the next finds less to do.
func (k *Keeper) commitExpiry(ctx context.Context) (before *table.Table, first *expiry, err error) {
	now := time.Now()
	_, err = k.commit(ctx, func(_ context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
		e, err := planExpiry(at.Table.Metadata(), now)
		if err != nil || len(e.snapshots)+len(e.refs) == 0 || !mayDelete(at.Table) {
			return nil, err
		}
		if first == nil {
			before, first = at.Table, e
		}
		change := &checkpoint.Change{NoSnapshot: true}
		for name, ref := range at.Table.Metadata().Refs() {
			if name != k.branch.Name() { // Every commit asserts that one.
				change.Requirements = append(change.Requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
			}
		}
		for _, name := range e.refs {
			change.Updates = append(change.Updates, table.NewRemoveSnapshotRefUpdate(name))
		}
		if len(e.snapshots) > 0 {
			change.Updates = append(change.Updates, table.NewRemoveSnapshotsUpdate(slices.Sorted(maps.Keys(e.snapshots)), false))
		}
		return change, nil
	})
	return before, first, err
}

// unused lists the files of the expired snapshots that are not in use. What is missing already, another
// engine has cleaned up.
func (k *Keeper) unused(ctx context.Context, before *table.Table, e *expiry, used names) ([]string, error) {
	files, err := before.FS(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	paths, dead := map[string]bool{}, map[*manifest]bool{}
	note := func(locations ...string) {
		mu.Lock()
		defer mu.Unlock()
		for _, location := range locations {
			if location != "" && !used.has(location) {
				paths[location] = true
			}
		}
	}
	note(statisticsOf(before, func(snapshot int64) bool { return e.snapshots[snapshot] })...)
	expired := slices.DeleteFunc(before.Metadata().Snapshots(), func(s table.Snapshot) bool { return !e.snapshots[s.SnapshotID] })
	err = forEach(ctx, len(expired), func(i int) error {
		note(append(checkpoint.SnapshotFiles(before, &expired[i]), expired[i].ManifestList)...)
		list, err := k.reach.manifestsOf(files, &expired[i])
		mu.Lock()
		defer mu.Unlock()
		for _, m := range list {
			if !used.has(m.FilePath()) {
				dead[m] = true
			}
		}
		return unlessMissing(err)
	})
	// Only names are remembered, so a manifest is read again if it holds an unused file that no other has claimed.
	var holders []*manifest
	claimed := maps.Clone(used)
	for m := range dead {
		note(m.FilePath())
		known := len(claimed)
		for _, n := range m.live {
			claimed[n] = struct{}{}
		}
		if len(claimed) > known {
			holders = append(holders, m)
		}
	}
	err = errors.Join(err, forEach(ctx, len(holders), func(i int) error {
		for entry, err := range liveEntries(files, holders[i].ManifestFile) {
			if err != nil {
				return unlessMissing(err)
			}
			note(entry.DataFile().FilePath())
		}
		return nil
	}))
	return slices.Collect(maps.Keys(paths)), err
}

// folders are where a table's writers put files.
func folders(tbl *table.Table) []string {
	all, props := []string{tbl.Location()}, tbl.Properties()
	for _, key := range []string{table.WriteDataPathKey, table.WriteMetadataPathKey, "write.object-storage.path", "write.folder-storage.path"} {
		if props[key] != "" {
			all = append(all, props[key])
		}
	}
	return all
}

// owns is false for a file that was added to the table from elsewhere, and may be another's too.
func owns(tbl *table.Table, path string) bool {
	return slices.ContainsFunc(folders(tbl), func(folder string) bool { return within(path, folder) })
}
