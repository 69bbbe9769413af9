package pipeline

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/maintain"
	"github.com/ingest-dev/ingest/writer"
)

// Maintenance is what `ingest maintain` is asked to do.
type Maintenance struct {
	SortBy    []string
	OrphanAge time.Duration
	Memory    int64
	DryRun    bool
	Report    func(table string, o maintain.Outcome)
}

// Maintain does all upkeep that is worth doing on the target's table, and on its rejects table if ingest made that.
func (t Target) Maintain(ctx context.Context, m Maintenance) error {
	if err := CheckMemory(m.Memory); err != nil {
		return err
	}
	t.Catalog.ReadOnly = m.DryRun
	o, err := t.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = o.Catalog.Close() }()
	// Positions in a newer format may hold files in ways that this release cannot see.
	if _, err := checkpoint.HeldFiles(o.Head.Table); err != nil {
		return err
	}
	tbl, order := o.Head.Table, catalog.Definition{SortBy: m.SortBy}
	opts := maintain.Options{
		Pool: writer.NewPool(m.Memory / 4), Memory: m.Memory * 3 / 8, Parallelism: runtime.GOMAXPROCS(0),
		Thorough: true, DryRun: m.DryRun, Term: time.Minute, RejectsSuffix: RejectsSuffix,
	}
	keep := func(tbl *table.Table, branch *checkpoint.Branch, opts maintain.Options) error {
		opts.Report = func(o maintain.Outcome) { m.Report(branch.String(), o) }
		k := maintain.New(o.Catalog, tbl, branch, opts)
		defer k.Release(ctx)
		k.Saw(tbl)
		return errors.Join(k.Tidy(ctx), k.Sweep(ctx, m.OrphanAge))
	}
	sorted := opts
	if len(m.SortBy) > 0 {
		if m.DryRun {
			sorted.Resort, err = order.SortOrderID(tbl)
		} else if tbl, err = o.Catalog.Configure(ctx, tbl, order); err == nil {
			sorted.Resort = tbl.SortOrder().OrderID()
		}
		if err != nil {
			return err
		}
	}
	err = keep(tbl, o.Branch, sorted)
	rejects, missing := o.Catalog.Load(ctx, catalog.Identifier(t.Database, t.Table+RejectsSuffix))
	if missing == nil && rejects.Properties().GetBool(catalog.CreatedProperty, false) {
		err = errors.Join(err, keep(rejects, checkpoint.NewBranch(o.Catalog, rejects, table.MainBranch), opts))
	}
	return err
}
