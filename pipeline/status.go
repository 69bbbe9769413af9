package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/source/kafka"
	"github.com/ingest-dev/ingest/stream"
)

// Status is the state of a table and of one pipeline that writes to it. Its JSON is a public format.
type Status struct {
	Table            string           `json:"table"`
	Branch           string           `json:"branch"`
	Name             string           `json:"name"`
	MetadataLocation string           `json:"metadata_location"`
	FormatVersion    int              `json:"format_version"`
	Schema           string           `json:"schema"`
	Rows             int64            `json:"rows"`
	Bytes            int64            `json:"bytes"`
	Snapshots        int              `json:"snapshots"`
	DataFiles        int64            `json:"data_files"`
	DeleteFiles      int64            `json:"delete_files"`
	Rejects          int64            `json:"rejects"`
	LastCommit       time.Time        `json:"last_commit,omitzero"`
	ValidThrough     time.Time        `json:"valid_through,omitzero"`
	Watermark        time.Time        `json:"watermark,omitzero"`
	Positions        stream.Positions `json:"positions"`
	Lag              map[string]int64 `json:"lag,omitempty"`
	// Names are all that have positions on the branch.
	Names []string `json:"names"`
	// Stopped is why a run would stop at once.
	Stopped string `json:"stopped,omitempty"`
}

// ReadStatus adds the lag if from names the Kafka topics.
func ReadStatus(ctx context.Context, t Target, from string, kafkaProperties map[string]string) (*Status, error) {
	t.Catalog.ReadOnly = true
	o, err := t.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = o.Catalog.Close() }()
	tbl, totals := o.Head.Table, o.Head.Totals()
	notes, err := o.Ledger.Notes(o.Head)
	if err != nil {
		return nil, err
	}
	s := &Status{
		Table: catalog.Name(tbl.Identifier()), Branch: t.Branch, Name: t.Name, Names: append([]string{}, o.Head.Names()...),
		MetadataLocation: tbl.MetadataLocation(), FormatVersion: tbl.Metadata().Version(), Schema: catalog.FormatSchema(tbl.Schema()),
		Rows: totals.Rows, Bytes: totals.Bytes, DataFiles: totals.DataFiles, DeleteFiles: totals.DeleteFiles,
		Snapshots: len(tbl.Metadata().Snapshots()), LastCommit: notes.LastCommit, ValidThrough: notes.ValidThrough,
	}
	slices.Sort(s.Names)
	if s.Positions, err = o.Ledger.Positions(ctx, o.Head); s.Positions == nil {
		return nil, err
	} else if err != nil {
		s.Stopped = err.Error()
	}
	if ms := s.Positions[stream.WindowSplit].Time; ms != 0 {
		s.Watermark = time.UnixMilli(ms).UTC()
	}
	if s.Rejects, err = countRejects(ctx, o.Catalog, t); err != nil || !isKafka(from) {
		return s, err
	}
	topics, err := kafka.Parse(from, kafkaProperties)
	if err != nil {
		return nil, err
	}
	s.Lag, err = kafka.Lag(ctx, topics, s.Positions)
	return s, err
}

func countRejects(ctx context.Context, cat *catalog.Catalog, t Target) (int64, error) {
	tbl, err := cat.Load(ctx, catalog.Identifier(t.Database, t.Table+RejectsSuffix))
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	head, err := checkpoint.NewBranch(cat, tbl, "main").HeadOf(tbl)
	if err != nil {
		return 0, err
	}
	return head.Totals().Rows, nil
}
