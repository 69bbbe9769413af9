// Package maintain keeps a table in shape: it compacts files, merges manifests, expires snapshots and
// removes the files that nothing needs any more.
//
// Invariants:
//   - No task changes a branch's rows.
//   - A file is deleted only if metadata that was loaded after it came under suspicion does not reach it,
//     and only if every manifest of that metadata was read in full.
//   - Nothing is deleted outside the table's own folders, or where gc.enabled is false.
//   - The lease only saves work. Any number of instances may keep one table at once.
package maintain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/writer"
)

const (
	// parallelRequests hides an object store's latency.
	parallelRequests = 16
	// longestTurn is how long a commit of upkeep may keep checkpoints waiting.
	longestTurn = 2 * time.Second
)

// Options configure a Keeper.
type Options struct {
	Pool *writer.Pool
	// Memory is for reading and sorting, beside the pool's.
	Memory int64
	// Parallelism is how many groups of files are rewritten at once.
	Parallelism int
	// Thorough is for a person's request: all that is worth doing is done now, and not once enough has piled up.
	Thorough bool
	// Resort, unless 0, has the files rewritten that do not have the sort order with this id.
	Resort int
	// Upserts says that a file which leaves the table has most likely had all its rows replaced.
	Upserts bool
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
	// Term is how long the lease lasts unless it is renewed. It is at most LongestTerm.
	Term time.Duration
	// RejectsSuffix ends the name of a table whose files may be pending in the table without it.
	RejectsSuffix string
	// Report is told of each task that did something or failed.
	Report func(Outcome)
}

// An Outcome is the result of a task.
type Outcome struct {
	Task string
	// Files were rewritten or deleted.
	Files int
	// Summary is for people. It is empty if there was nothing to do.
	Summary string
	Took    time.Duration
	Err     error
}

// A Keeper maintains one table, and compacts one of its branches. It does one thing at a time.
type Keeper struct {
	Options
	catalog *catalog.Catalog
	// branch takes turns with the checkpoints of this process, and aside races them.
	branch, aside *checkpoint.Branch
	id            string
	leased        bool

	inventory inventory
	reach     reach
	log       metadataLog
}

// New makes a Keeper for tbl, of which branch is a branch.
func New(cat *catalog.Catalog, tbl *table.Table, branch *checkpoint.Branch, opts Options) *Keeper {
	return &Keeper{Options: opts, catalog: cat, branch: branch, aside: checkpoint.NewBranch(cat, tbl, branch.Name()), id: uuid.NewString()}
}

// Tidy compacts, merges manifests and expires snapshots, as far as these are due. One that fails does not stop the others.
func (k *Keeper) Tidy(ctx context.Context) error {
	return errors.Join(k.run(ctx, "compaction", k.compact), k.run(ctx, "manifests", k.mergeManifests), k.run(ctx, "expiry", k.expire))
}

// Sweep removes the orphan files that are older than age.
func (k *Keeper) Sweep(ctx context.Context, age time.Duration) error {
	return k.run(ctx, "orphans", func(ctx context.Context, head *checkpoint.Head, o *Outcome) error { return k.sweep(ctx, head, age, o) })
}

func (k *Keeper) run(ctx context.Context, name string, task func(context.Context, *checkpoint.Head, *Outcome) error) error {
	began, o := time.Now(), Outcome{Task: name}
	head, err := k.branch.Load(ctx)
	if err == nil && k.mayLease(head.Table) {
		err = task(ctx, head, &o)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && !errors.Is(err, errLeased):
		o.Err = fmt.Errorf("upkeep of %s (%s): %w", k.branch, name, err)
	}
	if o.Took = time.Since(began); o.Summary != "" || o.Err != nil {
		k.Report(o)
	}
	return o.Err
}

// commit takes its turn among the checkpoints, so that it cannot lose every race against them. If it is
// slow it goes on without the turn, as a new commit: so plan must recognise its own change.
func (k *Keeper) commit(ctx context.Context, plan checkpoint.Plan) (*checkpoint.Head, error) {
	if k.Thorough {
		return k.branch.Commit(ctx, plan)
	}
	turn, cancel := context.WithCancel(ctx)
	defer cancel()
	var limit *time.Timer
	head, err := k.branch.Commit(turn, func(ctx context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
		if limit == nil {
			limit = time.AfterFunc(longestTurn, cancel)
		}
		return plan(ctx, at)
	})
	if limit != nil {
		limit.Stop()
	}
	if err != nil && turn.Err() != nil && ctx.Err() == nil {
		return k.aside.Commit(ctx, plan)
	}
	return head, err
}

// mergeManifests adds to the merging in tiers that every commit does.
func (k *Keeper) mergeManifests(ctx context.Context, head *checkpoint.Head, o *Outcome) error {
	if !k.Thorough || !k.exists(head) {
		return nil
	}
	spare, err := head.MergeableManifests(ctx)
	if err != nil || spare == 0 {
		return err
	}
	if !k.DryRun {
		_, err = k.commit(ctx, func(ctx context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
			if spare, err := at.MergeableManifests(ctx); err != nil || spare == 0 {
				return nil, err
			}
			return &checkpoint.Change{Rewrite: true, MergeManifests: true}, nil
		})
	}
	if err == nil {
		o.Files, o.Summary = spare, counted(spare, "manifest")+" merged into others"
	}
	return err
}

// exists is false for a branch that a commit would create.
func (k *Keeper) exists(head *checkpoint.Head) bool {
	return head.Table.SnapshotByName(k.branch.Name()) != nil
}

func mayDelete(tbl *table.Table) bool {
	value, set := tbl.Properties()[table.GCEnabledKey]
	return !set || strings.EqualFold(value, "true")
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Neglected tells from a head's metadata alone whether a table has gone without upkeep for too long.
func Neglected(head *checkpoint.Head, snapshots int) bool {
	const manySnapshots, manyCommits = 1000, 100
	props := head.Table.Properties()
	if snapshots > max(manySnapshots, 2*props.GetInt(table.MinSnapshotsToKeepKey, 0)) {
		return true
	}
	totals := head.Totals()
	if files := totals.DataFiles + totals.DeleteFiles; files < manyCommits || totals.Bytes/files > targetSize(props)/16 {
		return false
	}
	commits := 0
	for s := range head.History() {
		if commits++; commits == manyCommits || s.Summary != nil && s.Summary.Operation == table.OpReplace {
			break
		}
	}
	return commits == manyCommits
}
