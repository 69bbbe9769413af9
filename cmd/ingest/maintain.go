package main

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/ingest-dev/ingest/maintain"
	"github.com/ingest-dev/ingest/pipeline"
	"github.com/ingest-dev/ingest/stream"
)

type maintainCmd struct {
	Target    targetFlags `embed:""`
	SortBy    []string    `sep:"none" help:"Set the table's sort order, such as 'device, ts desc', and rewrite the files that do not have it." placeholder:"FIELDS"`
	OrphanAge duration    `default:"3d" help:"Delete files that the table does not reach once they are this old. At least 25h."`
	Memory    size        `default:"512MiB" help:"The memory to stay within. What does not fit goes to temporary files."`
	DryRun    bool        `help:"Show what would change, and change nothing."`
}

func (*maintainCmd) Help() string {
	return `It works on any Iceberg table, also while others write to it. Snapshots expire by the table's history.expire.* properties.

Examples:
  ingest maintain --table clicks --dry-run
  ingest maintain --table clicks --sort-by 'device, ts'`
}

func (c *maintainCmd) Run(s *session) error {
	if time.Duration(c.OrphanAge) < maintain.LeastOrphanAge {
		return stream.Usagef("--orphan-age must be at least %.0fh: a writer may take a day to commit a file, and a table that names a deleted file cannot be read",
			maintain.LeastOrphanAge.Hours())
	}
	target, err := c.Target.target()
	if err != nil {
		return err
	}
	limitMemory(int64(c.Memory), 150) // Reading Parquet makes much garbage.
	worked := false
	err = target.Maintain(s.impatient(), pipeline.Maintenance{
		SortBy: c.SortBy, OrphanAge: time.Duration(c.OrphanAge), Memory: int64(c.Memory), DryRun: c.DryRun,
		Report: func(table string, o maintain.Outcome) {
			if o.Summary != "" {
				worked = true
				fmt.Printf("%s: %s\n", table, o.Summary)
			}
		},
	})
	if err == nil && !worked {
		fmt.Printf("%s.%s: nothing to do\n", target.Database, target.Table)
	}
	if err == nil && c.DryRun {
		slog.Info("a dry run: nothing was changed")
	}
	return err
}
