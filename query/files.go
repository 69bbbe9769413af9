package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/internal/scan"
)

const manifestsAtOnce = 8

// plan lists the data files that pass the filter, oldest first, each with its deletes.
func (r *relation) plan(ctx context.Context, keep filter) error {
	wanted := int64(0)
	for _, u := range r.uses {
		wanted = max(wanted, u.rows)
	}
	if r.snapshot == nil {
		return nil
	}
	fs, err := r.table.FS(ctx)
	if err != nil {
		return err
	}
	all, err := r.snapshot.Manifests(fs)
	if err != nil {
		return fmt.Errorf("read the manifest list %s: %w", r.snapshot.ManifestList, err)
	}
	meta := r.table.Metadata()
	var manifests []iceberg.ManifestFile
	for _, m := range all {
		if m.ManifestContent() == iceberg.ManifestContentData {
			r.total += int64(m.AddedDataFiles()) + int64(m.ExistingDataFiles())
		} else if wanted > 0 {
			wanted = allRows // Any file's rows may all be deleted.
		}
		if keep(manifestEvidence(meta.PartitionSpecByID(int(m.PartitionSpecID())), m)) {
			manifests = append(manifests, m)
		}
	}
	slices.SortStableFunc(manifests, func(a, b iceberg.ManifestFile) int { return int(a.MinSequenceNum() - b.MinSequenceNum()) })

	var entries []iceberg.ManifestEntry
	rows := int64(0)
	for len(manifests) > 0 && rows < wanted {
		read := make([][]iceberg.ManifestEntry, min(manifestsAtOnce, len(manifests)))
		var group errgroup.Group
		for i, m := range manifests[:len(read)] {
			group.Go(func() error {
				spec := meta.PartitionSpecByID(int(m.PartitionSpecID()))
				for entry, err := range m.Entries(fs, true) {
					if err != nil {
						return fmt.Errorf("read the manifest %s: %w", m.FilePath(), err)
					}
					if m.ManifestContent() != iceberg.ManifestContentData || keep(fileEvidence(spec, entry.DataFile())) {
						read[i] = append(read[i], entry)
					}
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		manifests = manifests[len(read):]
		for _, entry := range slices.Concat(read...) {
			if rows < wanted {
				entries, rows = append(entries, entry), rows+entry.DataFile().Count()
			}
		}
	}
	r.files = scan.Plan(meta, entries)
	slices.SortStableFunc(r.files, func(a, b scan.File) int { return int(a.Sequence - b.Sequence) })
	return nil
}

func (r *relation) describeFiles() string {
	var rows, bytes, withDeletes int64
	for _, f := range r.files {
		rows, bytes, withDeletes = rows+f.Count(), bytes+f.FileSizeBytes(), withDeletes+int64(min(len(f.Deletes), 1))
	}
	text := fmt.Sprintf("%s of %s kept, with %s rows in %s",
		humanize.Comma(int64(len(r.files))), humanize.Comma(r.total), humanize.Comma(rows), humanize.IBytes(uint64(bytes)))
	if withDeletes > 0 {
		text += fmt.Sprintf("; deletes apply to %s", humanize.Comma(withDeletes))
	}
	return text
}
