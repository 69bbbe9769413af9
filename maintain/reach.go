package maintain

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/storage"
)

// A name stands for a file: it is a hash of the last part of its path. Engines spell one folder in many
// ways (s3a://, a doubled slash, a link, escapes), and two files that share a name only keep each other.
type name uint64

var seed = maphash.MakeSeed()

func nameOf(location string) name {
	base := path.Base(location)
	if plain, err := url.PathUnescape(base); err == nil {
		base = plain
	}
	return name(maphash.String(seed, base))
}

// names are the files that are in use.
type names map[name]struct{}

func (n names) add(locations ...string) {
	for _, location := range locations {
		n[nameOf(location)] = struct{}{}
	}
}

func (n names) has(location string) bool {
	_, ok := n[nameOf(location)]
	return ok
}

// reach remembers what manifest lists and manifests name. They never change, so each is read once,
// however often the table is cleaned.
type reach struct {
	mu        sync.Mutex
	lists     map[int64][]*manifest // by snapshot
	manifests map[string]*manifest
}

type manifest struct {
	iceberg.ManifestFile
	read sync.Once
	live []name
	err  error
}

// manifestsOf reads a snapshot's manifests, unless they are known.
func (r *reach) manifestsOf(files iceio.IO, s *table.Snapshot) ([]*manifest, error) {
	r.mu.Lock()
	known, ok := r.lists[s.SnapshotID]
	r.mu.Unlock()
	if ok {
		return known, nil
	}
	list, err := s.Manifests(files)
	if err != nil {
		return nil, fmt.Errorf("read the manifest list %s: %w", s.ManifestList, err)
	}
	known = make([]*manifest, len(list))
	for i, file := range list {
		m := r.manifestAt(file)
		m.read.Do(func() {
			for entry, err := range liveEntries(files, file) {
				if m.err = err; err != nil {
					return
				}
				m.live = append(m.live, nameOf(entry.DataFile().FilePath()))
			}
		})
		if known[i] = m; m.err != nil {
			r.mu.Lock()
			delete(r.manifests, file.FilePath())
			r.mu.Unlock()
			return nil, m.err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lists == nil {
		r.lists = map[int64][]*manifest{}
	}
	r.lists[s.SnapshotID] = known
	return known, nil
}

func (r *reach) manifestAt(file iceberg.ManifestFile) *manifest {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.manifests == nil {
		r.manifests = map[string]*manifest{}
	}
	if r.manifests[file.FilePath()] == nil {
		r.manifests[file.FilePath()] = &manifest{ManifestFile: file}
	}
	return r.manifests[file.FilePath()]
}

// from gives all that the snapshots, and the table's metadata apart from its snapshots, reach.
func (r *reach) from(ctx context.Context, tbl *table.Table, snapshots []table.Snapshot) (names, error) {
	held, err := checkpoint.HeldFiles(tbl)
	if err != nil {
		return nil, err
	}
	files, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	lists := make([][]*manifest, len(snapshots))
	err = forEach(ctx, len(snapshots), func(i int) (err error) {
		lists[i], err = r.manifestsOf(files, &snapshots[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	used, seen := names{}, map[*manifest]bool{}
	used.add(held...)
	used.add(tbl.MetadataLocation())
	used.add(statisticsOf(tbl, func(int64) bool { return true })...)
	for old := range tbl.Metadata().PreviousFiles() {
		used.add(old.MetadataFile)
	}
	for i, list := range lists {
		used.add(snapshots[i].ManifestList)
		for _, m := range list {
			if !seen[m] {
				seen[m] = true
				used.add(m.FilePath())
				for _, n := range m.live {
					used[n] = struct{}{}
				}
			}
		}
	}
	return used, nil
}

// keepOnly forgets the snapshots that a table no longer has.
func (r *reach) keepOnly(tbl *table.Table) {
	lists, manifests := map[int64][]*manifest{}, map[string]*manifest{}
	for _, s := range tbl.Metadata().Snapshots() {
		if list, ok := r.lists[s.SnapshotID]; ok {
			lists[s.SnapshotID] = list
			for _, m := range list {
				manifests[m.FilePath()] = m
			}
		}
	}
	r.lists, r.manifests = lists, manifests
}

// inUse loads the table afresh, and gives all that it reaches.
func (k *Keeper) inUse(ctx context.Context) (*table.Table, names, error) {
	for last := ""; ; {
		head, err := k.branch.Load(ctx)
		if err != nil {
			return nil, nil, err
		}
		used, err := k.reach.from(ctx, head.Table, head.Table.Metadata().Snapshots())
		// Another engine may have expired a snapshot since the load. Then the next try misses another file, or none.
		if !errors.Is(err, fs.ErrNotExist) || err.Error() == last {
			return head.Table, used, err
		}
		last = err.Error()
	}
}

func statisticsOf(tbl *table.Table, wanted func(snapshot int64) bool) (paths []string) {
	for f := range tbl.Metadata().Statistics() {
		if wanted(f.SnapshotID) {
			paths = append(paths, f.StatisticsPath)
		}
	}
	for f := range tbl.Metadata().PartitionStatistics() {
		if wanted(f.SnapshotID) {
			paths = append(paths, f.StatisticsPath)
		}
	}
	return paths
}

// normal gives one spelling to a location.
func normal(location string) string {
	if storage.IsS3(location) {
		_, rest, _ := strings.Cut(location, "://")
		return "s3:" + path.Clean("/"+rest)
	}
	return path.Clean(storage.LocalPath(location))
}

// within reports whether a location is the folder or lies in it.
func within(location, folder string) bool {
	return strings.HasPrefix(normal(location)+"/", normal(folder)+"/")
}

// remove deletes files. One that is already gone is no failure.
func remove(ctx context.Context, tbl *table.Table, paths []string) error {
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	return forEach(ctx, len(paths), func(i int) error { return unlessMissing(files.Remove(paths[i])) })
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// forEach makes n requests, several at a time, up to the first that fails.
func forEach(ctx context.Context, n int, request func(i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return request(i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}
