package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/upsert"
)

// A tableSink commits checkpoints to an Iceberg table.
type tableSink struct {
	job *job
	id  table.Identifier
	// newest is the table as last seen. It is nil, as are the fields below, until the table exists.
	newest  atomic.Pointer[table.Table]
	branch  *checkpoint.Branch
	ledger  *checkpoint.Ledger
	rejects *rejectTable
	created bool
	// index is nil without --upsert-key.
	index *upsert.Index
	// upkeep is nil until the table is prepared.
	upkeep *upkeep
}

func openTable(ctx context.Context, j *job) (*tableSink, error) {
	if err := j.openCatalog(ctx, &j.Config); err != nil {
		return nil, err
	}
	s := &tableSink{job: j, id: catalog.Identifier(j.Database, j.Table)}
	tbl, err := j.catalog.Load(ctx, s.id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	s.bind(tbl)
	if len(j.From) == 0 {
		err = s.refuseFakeRows(ctx)
	}
	if err == nil && !j.upserts() {
		err = catalog.RefuseAppends(tbl)
	}
	return s, err
}

func (s *tableSink) bind(tbl *table.Table) {
	s.newest.Store(tbl)
	s.branch = checkpoint.NewBranch(s.job.catalog, tbl, s.job.Branch)
	s.branch.OnConflict = func() { s.job.stats.Conflict() }
	s.ledger = checkpoint.NewLedger(s.branch, s.job.Name)
	// An overwrite replaces rows and positions alike, so it does not matter if they disagree.
	s.ledger.TrustPositions = s.job.Overwrite
	s.rejects = newRejectTable(s.job, s.ledger.ID())
}

// refuseFakeRows keeps a forgotten --from from putting generated rows into real data.
func (s *tableSink) refuseFakeRows(ctx context.Context) error {
	head, err := s.branch.HeadOf(s.newest.Load())
	if err != nil {
		return err
	}
	var generated int64
	foreign := false
	for _, name := range head.Names() {
		positions, err := checkpoint.NewLedger(s.branch, name).Positions(ctx, head)
		if positions == nil {
			return err
		}
		for split, at := range positions {
			if split == stream.GeneratorSplit {
				generated += max(0, at.Offset)
			} else if !stream.Reserved(split) {
				foreign = true
			}
		}
	}
	// A query may make more rows than it reads, and a fork begins with its parent's.
	if rows := head.Totals().Rows; foreign || rows > generated && (generated == 0 || !s.job.transforms()) {
		if _, err := s.ledger.Positions(ctx, head); err != nil {
			return err
		}
		return stream.Usagef("%s holds data that the generator did not write, and there is no --from; name the input, or give --from faker if you do want fake rows in it", s.branch)
	}
	return nil
}

func (s *tableSink) String() string {
	name := catalog.Name(s.id)
	if s.branch != nil {
		name = s.branch.String()
	}
	if s.created {
		name = "the new table " + name
	}
	return fmt.Sprintf("%s in %s", name, s.job.catalog)
}

func (s *tableSink) Schema() *iceberg.Schema {
	if tbl := s.newest.Load(); tbl != nil {
		return tbl.Schema()
	}
	return nil
}

func (s *tableSink) Group() string { return "ingest." + s.ledger.ID() }

func (s *tableSink) Stored(ctx context.Context) (stream.Positions, error) {
	if s.branch == nil {
		return stream.Positions{}, nil
	}
	head, err := s.branch.Load(ctx)
	if err != nil {
		return nil, err
	}
	s.newest.Store(head.Table)
	return s.ledger.Positions(ctx, head)
}

func (s *tableSink) Prepare(ctx context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	definition := s.job.Definition
	definition.Schema = wanted
	if s.branch == nil {
		if err := definition.Check(); err != nil {
			return nil, err
		}
		tbl, err := s.job.catalog.Create(ctx, s.id, definition)
		if err != nil {
			return nil, err
		}
		s.bind(tbl)
		s.created = true
	}
	if err := definition.Agrees(s.newest.Load()); err != nil {
		return nil, err
	}
	if _, err := s.Widen(ctx, wanted); err != nil {
		return nil, err
	}
	tbl, err := s.job.catalog.Configure(ctx, s.newest.Load(), definition)
	if err != nil {
		return nil, err
	}
	head, err := s.branch.HeadOf(tbl)
	if err != nil {
		return nil, err
	}
	if err := s.openIndex(head); err != nil {
		return nil, err
	}
	if s.upkeep == nil {
		s.upkeep = startUpkeep(s, head)
	}
	s.job.stats.RejectsGoTo(catalog.Name(s.rejects.id))
	return tbl.Schema(), s.landed(ctx, head)
}

func (s *tableSink) Widen(ctx context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	tbl, err := s.job.catalog.Widen(ctx, s.newest.Load(), wanted)
	if err != nil {
		return nil, err
	}
	s.newest.Store(tbl)
	return tbl.Schema(), nil
}

// landed does what follows from a new head.
func (s *tableSink) landed(ctx context.Context, head *checkpoint.Head) error {
	s.newest.Store(head.Table)
	notes, err := s.ledger.Notes(head)
	if err != nil {
		return err
	}
	err = s.rejects.settle(ctx, notes.Pending)
	totals, snapshots := head.Totals(), len(head.Table.Metadata().Snapshots())
	s.job.stats.ValidThrough(notes.ValidThrough)
	s.job.stats.Table(monitor.TableHealth{
		Rows: totals.Rows, Bytes: totals.Bytes, DataFiles: totals.DataFiles, DeleteFiles: totals.DeleteFiles,
		Snapshots: int64(snapshots), NeedsUpkeep: s.upkeep.landed(head, snapshots),
	})
	return err
}

func (s *tableSink) Finish(ctx context.Context) error {
	s.upkeep.finish(ctx)
	return nil
}

func (s *tableSink) Close() {
	s.upkeep.close()
	if s.index != nil {
		s.index.Close()
	}
}

func (s *tableSink) Begin() stream.Pending {
	p := &tablePending{sink: s, rows: &appends{sink: s}, rejects: &rejectFiles{table: s.rejects}}
	if s.index != nil {
		p.rows = newUpserts(s, p.rejects)
	}
	return p
}
