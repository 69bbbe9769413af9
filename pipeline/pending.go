package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
)

// An output turns the rows of one checkpoint into changes to the table.
type output interface {
	// Write may be called concurrently.
	Write(ctx context.Context, batch *stream.Batch) error
	// Close finishes the files.
	Close(ctx context.Context) error
	// Changes gives the files to add to and remove from a head. It is called for each attempt.
	Changes(ctx context.Context, head *checkpoint.Head) (add, remove []iceberg.DataFile, err error)
	Abort()
}

// tablePending is the files of one checkpoint.
type tablePending struct {
	sink    *tableSink
	rows    output
	rejects *rejectFiles

	first sync.Once
	since time.Time
}

func (p *tablePending) Write(ctx context.Context, batch *stream.Batch) error {
	if batch.Len() == 0 && len(batch.Rejects) == 0 {
		return nil
	}
	p.first.Do(func() { p.since = time.Now() })
	if err := p.rejects.write(ctx, batch.Rejects); err != nil || batch.Len() == 0 {
		return err
	}
	return p.rows.Write(ctx, batch)
}

func (p *tablePending) Commit(ctx context.Context, cp stream.Checkpoint) (err error) {
	if len(cp.Moves) == 0 && p.since.IsZero() {
		p.rows.Abort()
		return nil
	}
	s := p.sink
	entry := checkpoint.Entry{Checkpoint: cp, Files: p.rows.Changes, Since: p.since, Afresh: s.job.Overwrite, Settled: s.rejects.settled}
	if s.job.Overwrite {
		entry.Files = p.replaceAll
	}
	if err := p.rows.Close(ctx); err != nil {
		return err
	}
	if entry.Rejects, err = p.rejects.close(ctx); err != nil {
		return err
	}
	head, err := s.ledger.Commit(ctx, entry)
	if err != nil {
		return err
	}
	s.followIndex(head)
	return s.landed(ctx, head)
}

// replaceAll puts the checkpoint's files in place of all that head has.
func (p *tablePending) replaceAll(ctx context.Context, head *checkpoint.Head) (add, remove []iceberg.DataFile, err error) {
	live, err := head.Files(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range live {
		remove = append(remove, entry.DataFile())
	}
	add, _, err = p.rows.Changes(ctx, head.Emptied())
	return add, remove, err
}

func (p *tablePending) Abort() {
	p.rows.Abort()
	p.rejects.abort()
}
