package main

import (
	"fmt"
	"log/slog"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
)

type resetCmd struct {
	Target    targetFlags `embed:""`
	ReadAgain bool        `help:"Read again what is in question. Rows that the table has stay in it."`
	Skip      bool        `help:"Pass over what is in question."`
	Split     []string    `sep:"none" help:"A split to move to its start, or with --skip past what is in question; a final * matches any ending. Without it, a rollback or a fork is settled." placeholder:"NAME"`
	DryRun    bool        `help:"Show what would change, and change nothing."`
}

func (*resetCmd) Help() string {
	return `A run that stops with exit code 3 prints the reset commands that go on from there.

Examples:
  ingest reset --table clicks --read-again --dry-run
  ingest reset --table orders --skip --split 'orders/*'`
}

func (c *resetCmd) Run(s *session) error {
	if c.ReadAgain == c.Skip {
		return stream.Usagef("say how to go on: either --read-again or --skip")
	}
	target, err := c.Target.target()
	if err != nil {
		return err
	}
	target.Catalog.ReadOnly = c.DryRun
	ctx := s.impatient()
	table, err := target.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = table.Catalog.Close() }()
	reset := checkpoint.Reset{Skip: c.Skip, Splits: c.Split}
	moves, err := table.Ledger.PlanReset(ctx, table.Head, reset)
	if err != nil {
		return err
	}
	fmt.Printf("The positions of %q in %s:\n", target.Name, table.Branch)
	shown := 0
	for _, m := range moves {
		if m.Split != stream.TurnSplit {
			fmt.Printf("  %s: %s -> %s\n", printable(m.Split), describePosition(m.From), describePosition(m.To))
			shown++
		}
	}
	if shown == 0 {
		fmt.Println("  stay as they are, and count as agreeing with the table's rows")
	}
	if c.DryRun {
		slog.Info("a dry run: nothing was changed")
		return nil
	}
	if err := table.Ledger.Reset(ctx, reset, moves); err != nil {
		return err
	}
	slog.Info("done; start the pipeline again")
	return nil
}
