package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/catalog"
)

// A commit is what all attempts at one change share.
//
// Its snapshots are built from iceberg-go's manifest writers, not through its transactions: those have
// a different operation for each kind of change, each with its own gaps and a retry loop of its own.
type commit struct {
	id         string
	snapshotID int64
}

// updates writes the change's manifests, and gives the updates that make them the branch's head.
func (c commit) updates(ctx context.Context, at *Attempt, change *Change) ([]table.Update, error) {
	if change.NoSnapshot {
		return change.Updates, nil
	}
	manifests, err := at.nextManifests(ctx, change)
	if err != nil {
		return nil, err
	}
	meta := at.Table.Metadata()
	schemaID := meta.CurrentSchema().ID
	snapshot := &table.Snapshot{
		SnapshotID:  c.snapshotID,
		TimestampMs: timestamp(at.Head),
		SchemaID:    &schemaID,
		Summary:     summarize(at.Snapshot, change),
	}
	snapshot.Summary.Properties[commitIDKey] = c.id
	if at.Snapshot != nil {
		snapshot.ParentSnapshotID = &at.Snapshot.SnapshotID
	}
	if meta.Version() > 1 {
		snapshot.SequenceNumber = at.Sequence
	}
	if err := at.writeList(ctx, snapshot, manifests); err != nil {
		return nil, err
	}
	return append([]table.Update{table.NewAddSnapshotUpdate(snapshot), at.moveRef()}, change.Updates...), nil
}

// timestamp is now, or the table's last change if a clock disagrees: Iceberg's logs must be in order.
func timestamp(head *Head) int64 {
	now, last := time.Now().UnixMilli(), head.Table.Metadata().LastUpdatedMillis()
	if skew := time.Duration(last-now) * time.Millisecond; skew > time.Minute {
		slog.Warn("the table's last change is dated after this machine's clock; check the clocks of its writers",
			"table", head.branch.String(), "skew", skew.Round(time.Second))
	}
	return max(now, last)
}

// moveRef keeps the branch's retention settings, which the update would otherwise clear.
func (at *Attempt) moveRef() table.Update {
	var ref table.SnapshotRef
	if at.ref != nil {
		ref = *at.ref
	}
	return table.NewSetSnapshotRefUpdate(at.branch.name, at.SnapshotID, table.BranchRef,
		orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep))
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// writeList writes the snapshot's manifest list, and fills in what that decides.
func (at *Attempt) writeList(ctx context.Context, s *table.Snapshot, manifests []iceberg.ManifestFile) (err error) {
	var buf bytes.Buffer
	var list *iceberg.ManifestListWriter
	firstRow := at.Table.Metadata().NextRowID()
	switch version := at.Table.Metadata().Version(); version {
	case 1:
		list, err = iceberg.NewManifestListWriterV1(&buf, s.SnapshotID, s.ParentSnapshotID)
	case 2:
		list, err = iceberg.NewManifestListWriterV2(&buf, s.SnapshotID, s.SequenceNumber, s.ParentSnapshotID)
	case 3:
		list, err = iceberg.NewManifestListWriterV3(&buf, s.SnapshotID, s.SequenceNumber, firstRow, s.ParentSnapshotID)
	default:
		err = fmt.Errorf("format version %d is newer than this release; upgrade ingest", version)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(list.AddManifests(manifests), list.Close()); err != nil {
		return fmt.Errorf("encode the manifest list: %w", err)
	}
	if next := list.NextRowID(); next != nil {
		added := *next - firstRow
		s.FirstRowID, s.AddedRows = &firstRow, &added
	}
	s.ManifestList, err = at.writeMetadata(ctx, fmt.Sprintf("snap-%d-%s.avro", s.SnapshotID, uuid.NewString()), buf.Bytes())
	if err != nil {
		return err
	}
	// The next commit starts from this list, with the sequence numbers that it assigned.
	written, err := iceberg.ReadManifestList(&buf)
	if err != nil {
		return fmt.Errorf("read back the manifest list: %w", err)
	}
	at.branch.cache.setList(s.ManifestList, written)
	return nil
}

// writeMetadata writes a file into the table's metadata folder.
func (h *Head) writeMetadata(ctx context.Context, name string, data []byte) (string, error) {
	locations, err := catalog.Locations(h.Table)
	if err != nil {
		return "", err
	}
	path := locations.NewMetadataLocation(name)
	return path, h.writeFile(ctx, path, data)
}

func (h *Head) writeFile(ctx context.Context, path string, data []byte) error {
	fs, err := h.Table.FS(ctx)
	if err != nil {
		return err
	}
	writable, ok := fs.(iceio.WriteFileIO)
	if !ok {
		return fmt.Errorf("write %s: its storage is read-only", path)
	}
	return writable.WriteFile(path, data)
}
