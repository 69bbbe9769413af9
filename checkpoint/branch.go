// Package checkpoint commits to a table's branch, and keeps a pipeline's positions in the same commits.
//
// Every change of a branch goes through Branch.Commit, which holds to these invariants:
//
//   - Each attempt is planned on freshly loaded metadata, and asserts that metadata's table UUID and
//     branch head. So whatever a plan has checked still holds when its change lands.
//   - No reply proves that an attempt has failed: it may have landed, or land later. So each attempt
//     first looks for the earlier ones, and no failure deletes a file.
//   - Files are written once, under random names.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// quietConflicts is how many lost races count as the ordinary cost of sharing a table.
const quietConflicts = 10

// A Branch is one branch of one table. It is safe for concurrent use.
type Branch struct {
	// OnConflict, if set, is called for each attempt that lost to another writer.
	OnConflict func()

	catalog *catalog.Catalog
	id      table.Identifier
	uuid    uuid.UUID
	name    string
	cache   manifestCache
	// turn keeps the commits of this process from racing each other.
	turn chan struct{}
}

// NewBranch binds to the very table that tbl is: another of the same name is refused later on.
func NewBranch(cat *catalog.Catalog, tbl *table.Table, name string) *Branch {
	return &Branch{catalog: cat, id: tbl.Identifier(), uuid: tbl.Metadata().TableUUID(), name: name, turn: make(chan struct{}, 1)}
}

// Name is the branch's name.
func (b *Branch) Name() string { return b.name }

// UUID is the table's identity.
func (b *Branch) UUID() uuid.UUID { return b.uuid }

// String is the table's name, and the branch's unless that is main.
func (b *Branch) String() string {
	if b.name == table.MainBranch {
		return catalog.Name(b.id)
	}
	return fmt.Sprintf("%s (branch %s)", catalog.Name(b.id), b.name)
}

// Load reads the branch's head afresh.
func (b *Branch) Load(ctx context.Context) (*Head, error) {
	tbl, err := b.catalog.Load(ctx, b.id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, fmt.Errorf("table %s is gone from the catalog; a restart creates it anew: %w", b, err)
	}
	if err != nil {
		return nil, err
	}
	return b.HeadOf(tbl)
}

// HeadOf finds the branch's head in metadata that is already loaded.
func (b *Branch) HeadOf(tbl *table.Table) (*Head, error) {
	if now := tbl.Metadata().TableUUID(); now != b.uuid {
		return nil, stream.Stopf("table %s was dropped and created again during this run (its UUID was %s and is %s); nothing was written to the new table. Run again to load into it",
			b, b.uuid, now)
	}
	head := &Head{Table: tbl, Snapshot: tbl.CurrentSnapshot(), branch: b}
	for name, ref := range tbl.Metadata().Refs() {
		if name != b.name {
			continue
		}
		if ref.SnapshotRefType != table.BranchRef {
			return nil, stream.Usagef("%q is a tag of %s, and tags cannot be written to; give --branch another name", name, catalog.Name(b.id))
		}
		head.ref, head.Snapshot = &ref, tbl.SnapshotByID(ref.SnapshotID)
	}
	return head, nil
}

// An Attempt is one try at a commit.
type Attempt struct {
	*Head
	// SnapshotID is that of the new snapshot, and is the same in all attempts of a commit.
	SnapshotID int64
	// Sequence is the new snapshot's sequence number.
	Sequence int64
	// FirstSent is the Sequence of this commit's first attempt that was sent, or 0.
	FirstSent int64
}

// A Change is what one commit does.
type Change struct {
	// Add and Remove are data files and delete files. Each removed file must be live.
	Add, Remove []iceberg.DataFile
	// Rewrite says that the table's rows stay the same.
	Rewrite bool
	// DataSequence, if not nil, is the data sequence number of the added files.
	DataSequence *int64
	// MergeManifests merges all small manifests, whatever the table's properties say.
	MergeManifests bool
	// Summary goes into the snapshot's summary.
	Summary map[string]string

	// NoSnapshot commits only Updates. Such a commit fences no other writer.
	NoSnapshot   bool
	Updates      []table.Update
	Requirements []table.Requirement
}

// A Plan says what to change at a head. It returns nil if there is nothing to do.
type Plan func(ctx context.Context, at *Attempt) (*Change, error)

// Commit makes plan's change exactly once, and returns a head that holds it. It outlasts conflicts
// and outages, calling plan before each attempt.
func (b *Branch) Commit(ctx context.Context, plan Plan) (*Head, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	commit := commit{id: uuid.NewString(), snapshotID: 1 + rand.Int64N(math.MaxInt64)}
	backoff := retry.Backoff{What: "commit to " + b.String()}
	var firstSent int64
	for conflicts := 0; ; {
		head, err := b.Load(ctx)
		if err != nil {
			return nil, err
		}
		if firstSent > 0 && head.holds(commit.snapshotID, firstSent) {
			backoff.Recovered()
			return head, nil
		}
		at := &Attempt{Head: head, SnapshotID: commit.snapshotID, Sequence: head.Table.Metadata().LastSequenceNumber() + 1, FirstSent: firstSent}
		change, err := plan(ctx, at)
		var updates []table.Update
		if err == nil && change != nil {
			if updates, err = commit.updates(ctx, at, change); err != nil {
				err = fmt.Errorf("%s: %w", backoff.What, err)
			}
		}
		if errors.Is(err, fs.ErrNotExist) && b.expired(ctx, head) {
			continue
		}
		if err != nil || change == nil {
			return head, err
		}
		if firstSent == 0 {
			firstSent = at.Sequence
		}
		tbl, err := b.catalog.Commit(ctx, head.Table, append(head.assertions(), change.Requirements...), updates)
		switch {
		case err == nil:
			backoff.Recovered()
			return b.HeadOf(tbl)
		case catalog.IsConflict(err) || b.movedSince(ctx, head, err):
			if b.OnConflict != nil {
				b.OnConflict()
			}
			if conflicts++; conflicts <= quietConflicts {
				err = retry.Sleep(ctx, rand.N(time.Duration(conflicts)*10*time.Millisecond))
			} else {
				err = backoff.Wait(ctx, err)
			}
		case catalog.IsOutage(err):
			err = backoff.Wait(ctx, err)
		default:
			err = fmt.Errorf("%s: %w", backoff.What, err)
		}
		if err != nil {
			return nil, err
		}
	}
}

// expired reports whether head's snapshot has been replaced and expired since, and may have taken its files along.
func (b *Branch) expired(ctx context.Context, head *Head) bool {
	now, err := b.Load(ctx)
	return err == nil && head.Snapshot != nil && now.Table.SnapshotByID(head.Snapshot.SnapshotID) == nil
}

// movedSince reports whether a refusal may be a lost race in disguise: catalogs answer a commit that
// another branch has overtaken, or one on a recreated table, with errors of any kind.
func (b *Branch) movedSince(ctx context.Context, head *Head, refusal error) bool {
	if catalog.IsOutage(refusal) {
		return false
	}
	tbl, err := b.catalog.Load(ctx, b.id)
	return err == nil && tbl.MetadataLocation() != head.Table.MetadataLocation()
}
