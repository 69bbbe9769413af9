package pipeline

import (
	"context"
	"errors"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
)

// A Target names a table's branch, and the pipeline whose positions it holds.
type Target struct {
	Catalog                       catalog.Config
	Database, Table, Branch, Name string
}

// An Opened is a Target that exists.
type Opened struct {
	Catalog *catalog.Catalog
	Branch  *checkpoint.Branch
	Head    *checkpoint.Head
	Ledger  *checkpoint.Ledger
}

// Open finds the target's table. The caller closes the catalog.
func (t Target) Open(ctx context.Context) (*Opened, error) {
	if t.Table == "" {
		return nil, stream.Usagef("name the table with --table")
	}
	cat, err := catalog.Open(ctx, t.Catalog)
	if err != nil {
		return nil, err
	}
	o := &Opened{Catalog: cat}
	tbl, err := cat.Load(ctx, catalog.Identifier(t.Database, t.Table))
	if errors.Is(err, catalog.ErrNoSuchTable) {
		err = stream.Usagef("there is no table %s.%s in %s; check --database, --table, --warehouse and --uri", t.Database, t.Table, cat)
	}
	if err == nil {
		o.Branch = checkpoint.NewBranch(cat, tbl, t.Branch)
		o.Ledger = checkpoint.NewLedger(o.Branch, t.Name)
		o.Head, err = o.Branch.HeadOf(tbl)
	}
	if err != nil {
		return nil, errors.Join(err, cat.Close())
	}
	return o, nil
}
