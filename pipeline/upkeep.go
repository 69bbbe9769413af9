package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/maintain"
)

const (
	// Upkeep looks at the table after so many checkpoints, and at this interval when there are none.
	upkeepCheckpoints = 8
	upkeepInterval    = 10 * time.Minute
	sweepInterval     = 24 * time.Hour
	// A load has the machine to itself for so many checkpoints. One that takes more is kept like a stream.
	loadCheckpoints = 100
	// upkeepPatience is how long upkeep puts up with an outage before it leaves the work for later.
	upkeepPatience = 20 * time.Second
)

// upkeep keeps a sink's table, and its rejects table, in shape while the pipeline runs. It only logs its failures.
type upkeep struct {
	sink *tableSink
	// keeper is nil where --maintain leaves the table alone.
	keeper *maintain.Keeper
	// newDay says that the table's last commit before this run was on an earlier day.
	newDay bool

	// These belong to the committer.
	heads  int
	warned bool

	settled atomic.Int64
	wake    chan struct{}
	cancel  context.CancelFunc
	done    chan struct{}

	// These belong to the goroutine, and then to finish and close.
	rejects       *maintain.Keeper
	rejectsBranch *checkpoint.Branch
	tidied        int64
}

func startUpkeep(s *tableSink, head *checkpoint.Head) *upkeep {
	u := &upkeep{sink: s}
	if !u.covers(head.Table) {
		return u
	}
	u.keeper = u.newKeeper(head.Table, s.branch)
	u.newDay = head.Snapshot != nil && time.UnixMilli(head.Snapshot.TimestampMs).Before(time.Now().Truncate(sweepInterval))
	u.wake, u.done = make(chan struct{}, 1), make(chan struct{})
	var ctx context.Context
	ctx, u.cancel = context.WithCancel(retry.WithPatience(context.Background(), upkeepPatience))
	go u.run(ctx, s.job.source.Bounded(), s.created)
	return u
}

func (u *upkeep) covers(tbl *table.Table) bool {
	mode := u.sink.job.Maintain
	return mode == "on" || mode == "auto" && tbl.Properties().GetBool(catalog.CreatedProperty, false)
}

func (u *upkeep) newKeeper(tbl *table.Table, branch *checkpoint.Branch) *maintain.Keeper {
	j := u.sink.job
	return maintain.New(j.catalog, tbl, branch, maintain.Options{
		Pool: j.pool, Memory: j.budget.upkeep, Upserts: j.upserts(), RejectsSuffix: RejectsSuffix,
		Term: min(max(60*min(j.Checkpoint, time.Hour), 3*time.Second), maintain.LongestTerm),
		Report: func(o maintain.Outcome) {
			j.stats.Upkeep(o.Task, o.Files, o.Took, o.Err)
			if o.Err != nil {
				slog.Warn("upkeep has failed, and will be tried again; the pipeline goes on", "error", o.Err)
			} else {
				slog.Debug(o.Task+": "+o.Summary, "table", branch.String(), "took", o.Took.Round(time.Millisecond))
			}
		},
	})
}

// landed hears of each new head, and reports whether the table needs upkeep that it is not getting.
func (u *upkeep) landed(head *checkpoint.Head, snapshots int) (neglected bool) {
	j := u.sink.job
	if u.keeper == nil {
		if neglected = maintain.Neglected(head, snapshots); neglected && !u.warned && j.Maintain == "auto" {
			u.warned = true
			slog.Warn("the table has many small files or snapshots, and gets no upkeep since ingest did not create it; run `ingest maintain`, or add --maintain on",
				"table", u.sink.branch.String())
		}
		return neglected
	}
	u.keeper.Saw(head.Table)
	u.settled.Store(u.sink.rejects.settled)
	if u.heads++; u.heads%upkeepCheckpoints == 0 && (u.heads > loadCheckpoints || !j.source.Bounded()) {
		select {
		case u.wake <- struct{}{}:
		default:
		}
	}
	return false
}

func (u *upkeep) run(ctx context.Context, load, created bool) {
	defer close(u.done)
	var swept time.Time
	if created || load {
		swept = time.Now()
	}
	var tick <-chan time.Time
	if !load {
		tick = time.Tick(upkeepInterval)
	}
	for due := !load && !created; ctx.Err() == nil; due = true {
		if due {
			sweep := time.Since(swept) > sweepInterval
			if sweep {
				swept = time.Now()
			}
			// A failure that lasts, such as a damaged file, is not met again at every few checkpoints.
			if began := time.Now(); u.tidy(ctx, sweep) != nil {
				_ = retry.Sleep(ctx, min(10*(time.Since(began)+min(u.sink.job.Checkpoint, time.Hour)*upkeepCheckpoints), upkeepInterval))
			}
		}
		select {
		case <-ctx.Done():
		case <-u.wake:
		case <-tick:
		}
	}
}

func (u *upkeep) tidy(ctx context.Context, sweep bool) error {
	keepers := []*maintain.Keeper{u.keeper}
	if settled := u.settled.Load(); (sweep || settled != u.tidied) && u.openRejects(ctx) {
		keepers, u.tidied = append(keepers, u.rejects), settled
	}
	var err error
	for _, k := range keepers {
		if err = errors.Join(err, k.Tidy(ctx)); sweep {
			err = errors.Join(err, k.Sweep(ctx, maintain.OrphanAge))
		}
	}
	return err
}

// openRejects looks the table up each time, since people drop it.
func (u *upkeep) openRejects(ctx context.Context) bool {
	cat := u.sink.job.catalog
	tbl, err := cat.Load(ctx, u.sink.rejects.id)
	if err != nil || !u.covers(tbl) {
		return false
	}
	if u.rejects == nil || u.rejectsBranch.UUID() != tbl.Metadata().TableUUID() {
		u.rejectsBranch = checkpoint.NewBranch(cat, tbl, table.MainBranch)
		u.rejects = u.newKeeper(tbl, u.rejectsBranch)
	}
	u.rejects.Saw(tbl)
	return true
}

// finish does what is due at the end of a load, which is how a table that is fed by cron stays in shape.
// It looks for orphans on the first load of a day.
func (u *upkeep) finish(ctx context.Context) {
	if u == nil || u.keeper == nil {
		return
	}
	u.halt()
	if s := u.sink; s.job.source.Bounded() && s.job.commits > 0 && (!s.created || u.heads > loadCheckpoints) {
		_ = u.tidy(retry.WithPatience(ctx, upkeepPatience), u.newDay)
	}
}

func (u *upkeep) halt() {
	u.cancel()
	<-u.done
}

func (u *upkeep) close() {
	if u == nil || u.keeper == nil {
		return
	}
	u.halt()
	u.keeper.Release(context.Background())
	if u.rejects != nil {
		u.rejects.Release(context.Background())
	}
}
