package pipeline

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/upsert"
	"github.com/ingest-dev/ingest/writer"
)

// openIndex makes the index of --upsert-key, and begins to fill it while the source starts up.
func (s *tableSink) openIndex(head *checkpoint.Head) error {
	if s.index == nil && s.job.upserts() {
		key, err := s.job.Definition.KeyIDs(head.Table.Schema())
		if err != nil {
			return err
		}
		s.index = upsert.NewIndex(s.job.pool, key, s.job.budget.index)
	}
	s.followIndex(head)
	return nil
}

// followIndex is called between the commits of checkpoints. An overwrite has no use for the table's keys.
func (s *tableSink) followIndex(head *checkpoint.Head) {
	if s.index != nil && !s.job.Overwrite {
		s.index.Follow(head)
	}
}

// upserts is the output that keeps the last record of each key.
type upserts struct {
	rows    appends
	keys    *upsert.Checkpoint
	rejects *rejectFiles
}

func newUpserts(s *tableSink, rejects *rejectFiles) *upserts {
	keys := s.index.Begin()
	return &upserts{rows: appends{sink: s, onFile: keys.OnFile}, keys: keys, rejects: rejects}
}

func (u *upserts) Write(ctx context.Context, batch *stream.Batch) error {
	rows, tags, err := u.keys.Note(batch)
	if err != nil || len(tags) == 0 {
		return err
	}
	return u.rows.encode(ctx, batch.Schema, func(w *writer.Writer) error { return w.WriteTagged(ctx, rows, tags) })
}

func (u *upserts) Close(ctx context.Context) error {
	if err := u.rows.Close(ctx); err != nil {
		return err
	}
	if err := u.keys.Close(ctx); err != nil {
		return err
	}
	s := u.rows.sink
	rejects, err := u.keys.Rejects(ctx, s.Schema(), func(ctx context.Context) (*checkpoint.Head, error) {
		head, err := s.branch.Load(ctx)
		if err == nil && s.job.Overwrite {
			head = head.Emptied()
		}
		return head, err
	})
	if err != nil || len(rejects) == 0 {
		return err
	}
	if err := s.job.admit(rejects); err != nil {
		return err
	}
	s.job.rejectedAtClose = int64(len(rejects))
	return u.rejects.write(ctx, rejects)
}

func (u *upserts) Changes(ctx context.Context, head *checkpoint.Head) (add, remove []iceberg.DataFile, err error) {
	return u.keys.Changes(ctx, head)
}

func (u *upserts) Abort() {
	u.rows.Abort()
	u.keys.Abort()
}
