package maintain

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
)

// An inventory holds the entries of the manifests of the last head, so that each is read only once.
type inventory map[string][]iceberg.ManifestEntry

// contents are a head's live files.
type contents struct {
	files   []scan.File
	deletes []iceberg.ManifestEntry
	// added is the snapshot that added each data file.
	added map[string]int64
	// twice marks the data files that are listed more than once.
	twice map[string]bool
}

func (known *inventory) read(ctx context.Context, head *checkpoint.Head) (*contents, error) {
	manifests, err := head.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	fs, err := head.Table.FS(ctx)
	if err != nil {
		return nil, err
	}
	read := make([][]iceberg.ManifestEntry, len(manifests))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, m := range manifests {
		if read[i] = (*known)[m.FilePath()]; read[i] != nil {
			continue
		}
		group.Go(func() error {
			for entry, err := range liveEntries(fs, m) {
				if err != nil {
					return err
				}
				read[i] = append(read[i], entry)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	*known = inventory{}
	c := &contents{added: map[string]int64{}, twice: map[string]bool{}}
	var all []iceberg.ManifestEntry
	for i, m := range manifests {
		(*known)[m.FilePath()], all = read[i], append(all, read[i]...)
	}
	for _, entry := range all {
		path := entry.DataFile().FilePath()
		if entry.DataFile().ContentType() != iceberg.EntryContentData {
			c.deletes = append(c.deletes, entry)
		} else if _, seen := c.added[path]; seen {
			c.twice[path] = true
		} else {
			c.added[path] = entry.SnapshotID()
		}
	}
	c.files = scan.Plan(head.Table.Metadata(), all)
	return c, nil
}

// liveEntries leaves out the statistics of data files, which are most of a manifest. Those of a delete
// file say which data file it is for.
func liveEntries(fs iceio.IO, m iceberg.ManifestFile) iter.Seq2[iceberg.ManifestEntry, error] {
	return func(yield func(iceberg.ManifestEntry, error) bool) {
		projection := iceberg.ManifestEntryProjection{IncludePruningStats: m.ManifestContent() == iceberg.ManifestContentDeletes}
		for entry, err := range iceberg.EntriesWithProjection(checkpoint.Whole(fs, m), m, true, projection) {
			if err != nil {
				err = fmt.Errorf("read the manifest %s: %w", m.FilePath(), err)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}
