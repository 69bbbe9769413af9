package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/stream"
)

// checkHistory stops a pipeline whose positions no longer describe the branch's rows. Positions are
// a table property, and properties follow neither a rollback nor a branch.
//
// They are sound if the snapshot that was committed with them is the newest of this name in the
// branch's history, or if the history has expired before it could show otherwise.
func (l *Ledger) checkHistory(head *Head, r record) error {
	if l.TrustPositions {
		return nil
	}
	var oldest *table.Snapshot
	for s := range head.History() {
		switch {
		case s.SnapshotID == r.Snapshot:
			return nil
		case s.SequenceNumber <= r.Sequence && r.Version > 0:
			return l.bypassed(r)
		case summaryValue(s, nameKey) == l.name:
			return &stream.StopError{
				Cause: fmt.Sprintf("%s holds snapshot %d of the name %q, which its stored positions do not cover: the branch was forked or fast-forwarded, or the positions were removed",
					l.branch, s.SnapshotID, l.name),
				ReadAgain: "go on from the positions of that snapshot, so that each record is in the branch once",
				Skip:      "keep the positions that are stored for this branch; records beyond them are read, even if the branch has them",
			}
		}
		oldest = s
	}
	switch {
	case r.Version == 0 && l.forksOwnRows(head):
		return &stream.StopError{
			Cause:     fmt.Sprintf("%s would be forked from main, which holds rows of the name %q, and has no positions of its own", l.branch, l.name),
			ReadAgain: "go on from the positions of main, so that each record is in the branch once",
			Skip:      "begin without positions; records are read even if the branch has them",
		}
	case r.Version == 0:
		return nil
	case oldest == nil || isFirst(oldest):
		return l.bypassed(r)
	case oldest.SequenceNumber == r.Sequence+1 && oldest.ParentSnapshotID != nil && *oldest.ParentSnapshotID != r.Snapshot:
		return l.bypassed(r)
	}
	return nil
}

// forksOwnRows reports whether the branch is yet to be made, from a main that this name has written to
// in snapshots that have expired.
func (l *Ledger) forksOwnRows(head *Head) bool {
	if head.ref != nil || head.Snapshot == nil || l.branch.name == table.MainBranch {
		return false
	}
	r, err := readRecord(head.Table, propertyKey(table.MainBranch, l.name))
	return err == nil && r.Version > 0 && !head.reaches(r.Sequence)
}

func (l *Ledger) bypassed(r record) error {
	return &stream.StopError{
		Cause: fmt.Sprintf("%s was rolled back or replaced: its history no longer holds snapshot %d, the last that the name %q committed, so rows that were read are not in it",
			l.branch, r.Snapshot, l.name),
		ReadAgain: "take the positions back to what the table now holds, and read the rest again",
		Skip:      "keep the positions; the rows that were rolled back stay out",
	}
}

// isFirst reports whether a snapshot began its table. A missing parent id alone does not show it, as
// some engines clear that id when they expire the parent.
func isFirst(s *table.Snapshot) bool {
	total, _ := count(s, "total-data-files")
	added, _ := count(s, "added-data-files")
	deleted, _ := count(s, "deleted-data-files")
	return s.ParentSnapshotID == nil && total == added && deleted == 0
}

// reaches reports whether the history is whole back to a sequence number.
func (h *Head) reaches(sequence int64) bool {
	for s := range h.History() {
		if s.SequenceNumber <= sequence {
			return true
		}
	}
	return h.Snapshot == nil
}

// fromHistory gives the positions that describe the rows that the branch now holds.
func (l *Ledger) fromHistory(ctx context.Context, head *Head) (stream.Positions, error) {
	var oldest *table.Snapshot
	for s := range head.History() {
		if oldest = s; summaryValue(s, nameKey) != l.name {
			continue
		}
		var then stack
		var err error
		if name := summaryValue(s, positionFileKey); name != "" {
			then, err = head.readStack(ctx, name)
		} else {
			err = json.Unmarshal([]byte(summaryValue(s, positionsKey)), &then)
		}
		if err != nil {
			return nil, fmt.Errorf("find the positions of snapshot %d: %w", s.SnapshotID, err)
		}
		v, err := l.layers.view(ctx, head, then)
		return v.flatten(), err
	}
	if oldest == nil || isFirst(oldest) {
		return stream.Positions{}, nil
	}
	if l.forksOwnRows(head) {
		main := NewLedger(NewBranch(l.branch.catalog, head.Table, table.MainBranch), l.name)
		return main.Positions(ctx, head)
	}
	return nil, stream.Stopf("cannot tell how far %q had read for the rows that %s now holds, as those snapshots have expired. Use --skip, or read everything again with --read-again --split '*'",
		l.name, l.branch)
}
