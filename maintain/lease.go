package maintain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/retry"
)

const (
	// leaseProperty is "HOLDER UNTIL", the latter in Unix milliseconds.
	leaseProperty = "ingest.upkeep"
	// LongestTerm is the longest that a killed instance keeps others from upkeep.
	LongestTerm = 10 * time.Minute
)

var errLeased = errors.New("another instance does the upkeep")

func leaseOf(tbl *table.Table) (holder string, left time.Duration) {
	var until int64
	_, _ = fmt.Sscan(tbl.Properties()[leaseProperty], &holder, &until) // What cannot be read has run out.
	return holder, time.Until(time.UnixMilli(until))
}

// mayLease lets a person's request take over, and disregards a lease by a clock that is far ahead.
func (k *Keeper) mayLease(tbl *table.Table) bool {
	holder, left := leaseOf(tbl)
	return k.Thorough || holder == k.id || left <= 0 || left > 2*LongestTerm
}

// skew is how far a table's last change lies beyond the minute that Iceberg allows clocks to differ by.
// Until that has passed, a catalog takes only commits with a snapshot, whose time the writer chooses.
func skew(tbl *table.Table) time.Duration {
	return time.Until(time.UnixMilli(tbl.Metadata().LastUpdatedMillis())) - time.Minute
}

// claim takes or renews the lease, unless half of it is left.
func (k *Keeper) claim(ctx context.Context) error {
	_, err := k.commit(ctx, func(_ context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
		if !k.mayLease(at.Table) {
			return nil, errLeased
		}
		if holder, left := leaseOf(at.Table); holder == k.id && left > k.Term/2 || skew(at.Table) > 0 {
			return nil, nil
		}
		lease := iceberg.Properties{leaseProperty: fmt.Sprint(k.id, " ", time.Now().Add(k.Term).UnixMilli())}
		return &checkpoint.Change{NoSnapshot: true, Updates: []table.Update{table.NewSetPropertiesUpdate(lease)}}, nil
	})
	return err
}

// withLease does work, and ends it if another instance takes over.
func (k *Keeper) withLease(ctx context.Context, work func(context.Context) error) error {
	k.leased = true
	if err := k.claim(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		for retry.Sleep(ctx, k.Term/4) == nil {
			if err := k.claim(ctx); errors.Is(err, errLeased) {
				cancel(err)
			}
		}
	}()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	<-renewing
	return err
}

// Release gives up the lease, so that the next run need not wait for it to end.
func (k *Keeper) Release(ctx context.Context) {
	if !k.leased {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestTurn)
	defer cancel()
	// If this fails, the lease runs out by itself.
	_, _ = k.aside.Commit(ctx, func(_ context.Context, at *checkpoint.Attempt) (*checkpoint.Change, error) {
		if holder, _ := leaseOf(at.Table); holder != k.id {
			return nil, nil
		}
		return &checkpoint.Change{NoSnapshot: true, Updates: []table.Update{table.NewRemovePropertiesUpdate([]string{leaseProperty})}}, nil
	})
	k.leased = false
}
