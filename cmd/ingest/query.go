package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/ingest-dev/ingest/internal/isotime"
	"github.com/ingest-dev/ingest/pipeline"
	"github.com/ingest-dev/ingest/query"
)

type queryCmd struct {
	Query  textOrFile `arg:"" help:"A DuckDB query over the catalog's tables, or @FILE."`
	Output string     `short:"o" aliases:"format" enum:",table,json,csv,raw" default:"" help:"table, json (JSON Lines), csv, or raw (the bare values). The default is table on a terminal, and otherwise json." placeholder:"FORMAT"`
	Memory size       `default:"512MiB" help:"The memory to stay within. What does not fit goes to temporary files."`

	Database string       `group:"Table" default:"default" help:"The namespace of tables that the query names without one."`
	Branch   string       `group:"Table" default:"main" help:"The branch or tag to read."`
	Past     pastFlags    `embed:""`
	Catalog  catalogFlags `embed:"" group:"Catalog"`
}

type pastFlags struct {
	Snapshot *int64  `group:"Table" xor:"past" help:"Query this snapshot." placeholder:"ID"`
	AsOf     instant `group:"Table" xor:"past" help:"Query the tables as they were at a time, such as 2026-03-01T12:00:00Z, or a while ago, such as 10m." placeholder:"TIME"`
}

func (*queryCmd) Help() string {
	return `Examples:
  ingest query 'SHOW TABLES'
  ingest query 'SELECT * FROM lor.character_sightings LIMIT 10'
  ingest query "SELECT committed_at, snapshot_id FROM snapshots('clicks')"
  ingest query --as-of 10m --output csv 'SELECT count(*) FROM clicks'`
}

func (c *queryCmd) Run(s *session) error {
	config, err := c.Past.config(c.Query, &c.Catalog, c.Database, c.Branch, c.Memory)
	if err != nil {
		return err
	}
	return query.Run(s.impatient(), config, cmp.Or(c.Output, outputFormat()), os.Stdout)
}

func (p pastFlags) config(sql textOrFile, flags *catalogFlags, database, branch string, memory size) (c query.Config, err error) {
	if err := pipeline.CheckMemory(int64(memory)); err != nil {
		return c, err
	}
	c = query.Config{SQL: string(sql), Database: database, Branch: branch, Snapshot: p.Snapshot, AsOf: p.AsOf.Time, Memory: int64(memory)}
	c.Catalog, err = flags.config()
	return c, err
}

// An instant is an ISO time, in UTC unless it has an offset, or a duration before now.
type instant struct{ time.Time }

func (i *instant) UnmarshalText(text []byte) error {
	if ago := duration(0); ago.UnmarshalText(text) == nil {
		i.Time = time.Now().Add(-time.Duration(ago))
		return nil
	}
	if t, ok := isotime.Parse(string(text)); ok {
		i.Time = t
		return nil
	}
	return fmt.Errorf("%q is neither a time, such as 2026-03-01T12:00:00Z, nor a length of time, such as 10m", text)
}
