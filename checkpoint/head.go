package checkpoint

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
)

const (
	// parallelReads hides an object store's latency.
	parallelReads = 8
	// cachedManifestBytes bounds the manifests, by their size in storage, whose entries stay in memory.
	cachedManifestBytes = 2 << 20
)

// A Head is a branch as one version of the table's metadata shows it.
type Head struct {
	Table *table.Table
	// Snapshot is nil in an empty table. A branch that does not exist yet begins at main's snapshot.
	Snapshot *table.Snapshot

	branch *Branch
	ref    *table.SnapshotRef
}

func (h *Head) assertions() []table.Requirement {
	var at *int64
	if h.ref != nil {
		at = &h.ref.SnapshotID
	}
	return []table.Requirement{table.AssertTableUUID(h.branch.uuid), table.AssertRefSnapshotID(h.branch.name, at)}
}

// Emptied is the head as it would be without any file.
func (h *Head) Emptied() *Head { return &Head{Table: h.Table, branch: h.branch} }

// History yields the head's snapshot and its ancestors, newest first, as far as they have not expired.
func (h *Head) History() iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		for s := h.Snapshot; s != nil && yield(s) && s.ParentSnapshotID != nil; {
			s = h.Table.SnapshotByID(*s.ParentSnapshotID)
		}
	}
}

// holds reports whether a snapshot, whose sequence number is at least since, is in the history.
func (h *Head) holds(snapshotID, since int64) bool {
	for s := range h.History() {
		if s.SnapshotID == snapshotID {
			return true
		}
		if s.SequenceNumber > 0 && s.SequenceNumber < since {
			break
		}
	}
	return false
}

// Manifests lists the head's manifests. The caller must not change the result.
func (h *Head) Manifests(ctx context.Context) ([]iceberg.ManifestFile, error) {
	if h.Snapshot == nil {
		return nil, nil
	}
	if list, ok := h.branch.cache.list(h.Snapshot.ManifestList); ok {
		return list, nil
	}
	fs, err := h.Table.FS(ctx)
	if err != nil {
		return nil, err
	}
	list, err := h.Snapshot.Manifests(fs)
	if err != nil {
		return nil, fmt.Errorf("read the manifest list %s: %w", h.Snapshot.ManifestList, err)
	}
	h.branch.cache.setList(h.Snapshot.ManifestList, list)
	return list, nil
}

// Entries reads the live entries of each manifest. The caller must not change them.
func (h *Head) Entries(ctx context.Context, manifests []iceberg.ManifestFile) ([][]iceberg.ManifestEntry, error) {
	fs, err := h.Table.FS(ctx)
	if err != nil {
		return nil, err
	}
	all := make([][]iceberg.ManifestEntry, len(manifests))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, manifest := range manifests {
		var ok bool
		if all[i], ok = h.branch.cache.entries(manifest); ok {
			continue
		}
		group.Go(func() error {
			for entry, err := range manifest.Entries(Whole(fs, manifest), true) {
				if err != nil {
					return fmt.Errorf("read the manifest %s: %w", manifest.FilePath(), err)
				}
				all[i] = append(all[i], entry)
			}
			h.branch.cache.setEntries(manifest, all[i])
			return nil
		})
	}
	return all, group.Wait()
}

// Whole opens a manifest only if it is as long as was recorded: Avro that was cut between blocks is valid.
func Whole(fs iceio.IO, m iceberg.ManifestFile) iceio.IO { return whole{fs, m.Length()} }

type whole struct {
	iceio.IO
	length int64
}

func (w whole) Open(name string) (iceio.File, error) {
	file, err := w.IO.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Size() < w.length {
		err = fmt.Errorf("it has only %d of its %d bytes", info.Size(), w.length)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Files lists the head's live data files and delete files.
func (h *Head) Files(ctx context.Context) ([]iceberg.ManifestEntry, error) {
	manifests, err := h.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := h.Entries(ctx, manifests)
	return slices.Concat(entries...), err
}

// A manifestKey decides a manifest's entries. They inherit row ids from the manifest list, which gives
// an old manifest its own when the table is upgraded to version 3.
type manifestKey struct {
	path     string
	firstRow int64
}

func keyOf(m iceberg.ManifestFile) manifestKey {
	if first := m.FirstRowID(); first != nil {
		return manifestKey{m.FilePath(), *first}
	}
	return manifestKey{m.FilePath(), -1}
}

// manifestCache holds the newest manifest list, and the entries of some of its manifests.
type manifestCache struct {
	mu        sync.Mutex
	listPath  string
	manifests []iceberg.ManifestFile
	read      map[manifestKey][]iceberg.ManifestEntry
	bytes     int64
}

func (c *manifestCache) list(path string) ([]iceberg.ManifestFile, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.manifests, path != "" && path == c.listPath
}

func (c *manifestCache) setList(path string, manifests []iceberg.ManifestFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := map[manifestKey][]iceberg.ManifestEntry{}
	c.bytes = 0
	for _, manifest := range manifests {
		if entries, ok := c.read[keyOf(manifest)]; ok {
			kept[keyOf(manifest)] = entries
			c.bytes += manifest.Length()
		}
	}
	c.listPath, c.manifests, c.read = path, manifests, kept
}

func (c *manifestCache) entries(manifest iceberg.ManifestFile) ([]iceberg.ManifestEntry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries, ok := c.read[keyOf(manifest)]
	return entries, ok
}

func (c *manifestCache) setEntries(manifest iceberg.ManifestFile, entries []iceberg.ManifestEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.read != nil && c.bytes+manifest.Length() <= cachedManifestBytes {
		c.read[keyOf(manifest)] = entries
		c.bytes += manifest.Length()
	}
}
