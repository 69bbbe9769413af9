package main

import "github.com/ingest-dev/ingest/pipeline"

type explainCmd struct {
	Flags runFlags `embed:""`
}

func (*explainCmd) Help() string {
	return `Examples:
  ingest explain --from orders.csv
  ingest explain --from orders.csv --table totals --sql 'SELECT region, sum(amount) AS total FROM input GROUP BY 1'`
}

func (c *explainCmd) Run(s *session) error {
	config, err := c.Flags.config()
	if err != nil {
		return err
	}
	return pipeline.Explain(s.impatient(), config, s.monitor)
}
