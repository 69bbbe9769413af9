package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/stream"
)

const (
	// MaxFileAge is how long a file may wait for its commit. It is far below the age at which
	// orphans are removed, so that no commit names a file that a clean-up may have taken.
	MaxFileAge = 24 * time.Hour
	// A summary is repeated in the metadata for every snapshot that is kept, so ours stay small.
	summaryLimit = 600
)

// ErrTooOld says that a checkpoint's files have waited too long, and must be written again.
var ErrTooOld = errors.New("the checkpoint's files are more than a day old")

// A Ledger keeps the positions of one --name on a branch. Its invariants:
//
//   - Files and positions change in one commit, and every change of positions makes a snapshot.
//   - A commit lands only if each split that it moves is stored where the move began. It changes
//     no other split.
//   - The positions are trusted only while the branch's history agrees with them; see history.go.
type Ledger struct {
	// TrustPositions skips the look at the history, where a rollback is meant to drop rows for good.
	TrustPositions bool

	branch *Branch
	name   string
	layers layerCache
}

// NewLedger opens a name's positions.
func NewLedger(branch *Branch, name string) *Ledger { return &Ledger{branch: branch, name: name} }

// ID is unique to the table, the branch and the name.
func (l *Ledger) ID() string { return fmt.Sprintf("%s.%s.%s", l.branch.uuid, l.branch.name, l.name) }

func (l *Ledger) key() string { return propertyKey(l.branch.name, l.name) }

// Positions reads the positions at head. Where the history does not agree with them, the error is
// a stream.StopError, and they are returned all the same.
func (l *Ledger) Positions(ctx context.Context, head *Head) (stream.Positions, error) {
	r, err := readRecord(head.Table, l.key())
	if err != nil {
		return nil, err
	}
	v, err := l.layers.view(ctx, head, r.stack)
	if err != nil {
		return nil, err
	}
	return v.flatten(), l.checkHistory(head, r)
}

// Notes are what a ledger stores beside its positions.
type Notes struct {
	ValidThrough time.Time
	Pending      []PendingRejects
	// LastCommit is zero once that snapshot has expired.
	LastCommit time.Time
}

// Notes reads the notes at head.
func (l *Ledger) Notes(head *Head) (Notes, error) {
	r, err := readRecord(head.Table, l.key())
	notes := Notes{Pending: r.Pending}
	if r.ValidThrough != 0 {
		notes.ValidThrough = time.UnixMilli(r.ValidThrough).UTC()
	}
	if s := head.Table.SnapshotByID(r.Snapshot); s != nil {
		notes.LastCommit = time.UnixMilli(s.TimestampMs).UTC()
	}
	return notes, err
}

// An Entry is one checkpoint, ready to be committed.
type Entry struct {
	stream.Checkpoint
	// Files, if set, gives the files to add to and remove from a head. It is called for every attempt.
	Files func(ctx context.Context, head *Head) (add, remove []iceberg.DataFile, err error)
	// Since is when the oldest of the files was begun.
	Since time.Time
	// Afresh forgets all stored splits. Only the move of the turn is compared with what is stored.
	Afresh bool
	// Rejects, if it has files, is listed as pending.
	Rejects PendingRejects
	// Settled is the Sequence up to which pending rejects are known to be in the rejects table.
	Settled int64
}

// Commit stores the entry, or returns stream.ErrDisplaced or ErrTooOld.
func (l *Ledger) Commit(ctx context.Context, e Entry) (*Head, error) {
	return l.branch.Commit(ctx, func(ctx context.Context, at *Attempt) (*Change, error) {
		r, err := readRecord(at.Table, l.key())
		if err != nil {
			return nil, err
		}
		if err := l.checkHistory(at.Head, r); err != nil {
			return nil, err
		}
		if r.Snapshot == at.SnapshotID {
			return nil, nil // It has landed, and its snapshot has expired since.
		}
		if err := l.checkMoves(ctx, at, r, e); err != nil {
			return nil, err
		}
		// Round drops the monotonic reading, which stands still while a machine is suspended.
		if !e.Since.IsZero() && time.Now().Round(0).Sub(e.Since) > MaxFileAge {
			return nil, ErrTooOld
		}
		change, err := l.store(ctx, at, r, e)
		if err == nil && e.Files != nil {
			change.Add, change.Remove, err = e.Files(ctx, at.Head)
		}
		return change, err
	})
}

// checkMoves is the fence against other writers.
func (l *Ledger) checkMoves(ctx context.Context, at *Attempt, r record, e Entry) error {
	v, err := l.layers.view(ctx, at.Head, r.stack)
	if err != nil {
		return err
	}
	for _, m := range e.Moves {
		if e.Afresh && m.Split != stream.TurnSplit {
			continue
		}
		if stored := v.get(m.Split); stored != m.From {
			return fmt.Errorf("commit to %s: %w: %s is at %d, where this run had it at %d", l.branch, stream.ErrDisplaced, m.Split, stored.Offset, m.From.Offset)
		}
	}
	// Without a move, as for a short standard input, only the history can show a lost attempt.
	if len(e.Moves) == 0 && at.FirstSent > 0 && r.Sequence > at.FirstSent && !at.reaches(at.FirstSent) {
		return stream.Stopf("cannot tell whether a commit to %s landed: its reply was lost, and that part of the history has expired. Look for its rows before you load them again", l.branch)
	}
	return nil
}

// store gives the change that replaces the record.
func (l *Ledger) store(ctx context.Context, at *Attempt, old record, e Entry) (*Change, error) {
	if at.Table.Metadata().Version() < 2 {
		return nil, stream.Stopf("table %s has format version 1, which has no sequence numbers to keep positions by; upgrade it with --table-property format-version=2", l.branch)
	}
	next := record{Version: formatVersion, Snapshot: at.SnapshotID, Sequence: at.Sequence, ValidThrough: old.ValidThrough}
	base := old.stack
	if e.Afresh {
		base, next.ValidThrough = stack{}, 0
	}
	var err error
	if next.stack, err = l.layers.push(ctx, at.Head, base, e.Moves); err != nil {
		return nil, err
	}
	if e.ValidThrough != nil {
		v, err := l.layers.view(ctx, at.Head, next.stack)
		if err != nil {
			return nil, err
		}
		if t := e.ValidThrough(v.flatten()); !t.IsZero() {
			next.ValidThrough = max(next.ValidThrough, t.UnixMilli())
		}
	}
	next.Pending = slices.DeleteFunc(slices.Clone(old.Pending), func(p PendingRejects) bool { return p.Sequence <= e.Settled })
	if len(e.Rejects.Files) > 0 {
		e.Rejects.Sequence = at.Sequence
		next.Pending = append(next.Pending, e.Rejects)
	}
	summary, err := l.summary(ctx, at.Head, old, next, e.Moves)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	return &Change{Summary: summary, Updates: []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{l.key(): string(text)})}}, nil
}

// summary describes the checkpoint, and leads to its positions, which `reset` needs after a rollback.
func (l *Ledger) summary(ctx context.Context, head *Head, old, next record, moves []stream.Move) (map[string]string, error) {
	summary := map[string]string{nameKey: l.name}
	if text := ranges(moves); text != "" {
		summary[rangesKey] = text
	}
	if next.ValidThrough != 0 {
		summary[validThroughKey] = formatMillis(next.ValidThrough)
	}
	for _, m := range moves {
		if m.Split == stream.WindowSplit && m.To.Time != 0 {
			summary[watermarkKey] = formatMillis(m.To.Time)
		}
	}
	var retired []string
	for _, layer := range old.Layers {
		if !slices.Contains(next.Layers, layer) {
			retired = append(retired, layer.File)
		}
	}
	if retired != nil {
		summary[retiredKey] = strings.Join(retired, " ")
	}
	text, err := json.Marshal(next.stack)
	switch {
	case err != nil:
	case len(text) <= summaryLimit:
		summary[positionsKey] = string(text)
	default:
		summary[positionFileKey], err = head.writeStack(ctx, next.stack)
	}
	return summary, err
}

func formatMillis(ms int64) string {
	return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")
}

// ranges says what the moves consumed, for people: "orders/0:120-180 orders/1:7-9 +998 more".
func ranges(moves []stream.Move) string {
	moves = slices.DeleteFunc(slices.Clone(moves), func(m stream.Move) bool { return stream.Reserved(m.Split) || m.To.Offset <= 0 })
	var text strings.Builder
	for i, m := range moves {
		item := fmt.Sprintf("%s:%d-%d ", m.Split, max(0, m.From.Offset), m.To.Offset)
		if text.Len()+len(item) > summaryLimit {
			fmt.Fprintf(&text, "+%d more", len(moves)-i)
			break
		}
		text.WriteString(item)
	}
	return strings.TrimSpace(text.String())
}
