package main

import (
	"fmt"

	"github.com/ingest-dev/ingest/pipeline"
	"github.com/ingest-dev/ingest/query"
	"github.com/ingest-dev/ingest/stream"
)

type explainCmd struct {
	Query textOrFile `arg:"" optional:"" help:"A query for ingest query, or @FILE. Without one, the flags' run is explained."`
	Flags runFlags   `embed:""`
	Past  pastFlags  `embed:""`
}

func (*explainCmd) Help() string {
	return `Examples:
  ingest explain --from orders.csv
  ingest explain --from orders.csv --table totals --sql 'SELECT region, sum(amount) AS total FROM input GROUP BY 1'
  ingest explain "SELECT count(*) FROM clicks WHERE event_time >= '2026-03-01'"`
}

func (c *explainCmd) Run(s *session) error {
	if c.Query != "" {
		return c.explainQuery(s)
	}
	if c.Past.Snapshot != nil || !c.Past.AsOf.IsZero() {
		return stream.Usagef("--snapshot and --as-of need a query, as in: ingest explain 'SELECT * FROM clicks'")
	}
	config, err := c.Flags.config()
	if err != nil {
		return err
	}
	return pipeline.Explain(s.impatient(), config, s.monitor)
}

func (c *explainCmd) explainQuery(s *session) error {
	target := &c.Flags.Target
	config, err := c.Past.config(c.Query, &target.Catalog, target.Tables.Database, target.Tables.Branch, c.Flags.Memory)
	if err != nil {
		return err
	}
	text, err := query.Explain(s.impatient(), config)
	if err != nil {
		return err
	}
	_, err = fmt.Print(s.monitor.Redact(text))
	return err
}
