package main

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/ingest-dev/ingest/pipeline"
)

type runCmd struct {
	Flags runFlags `embed:""`
}

func (c *runCmd) Run(s *session) error {
	config, err := c.Flags.config()
	if err != nil {
		return err
	}
	limitMemory(config.Memory, 40) // The heap is mostly large buffers without pointers, so collecting soon costs little.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if c.Flags.HTTP != "" {
		l, err := listen(c.Flags.HTTP)
		if err != nil {
			return err
		}
		go func() {
			if err := s.monitor.Serve(ctx, l); err != nil && ctx.Err() == nil {
				slog.Error("the status page has stopped", "error", err)
			}
		}()
	}
	return c.Flags.Target.withReset(pipeline.Run(ctx, s.stop, config, s.monitor), s.config)
}

// limitMemory has the garbage collector work harder before the process outgrows --memory. The
// margin is for what Go does not count: the program itself, and DuckDB.
func limitMemory(memory int64, gcPercent int) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(memory*3/4, 96<<20) + ballastSize)
	}
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, ballastSize)
		debug.SetGCPercent(gcPercent)
	}
}

// The ballast is never touched, so it takes no memory. It keeps the collector from running after every few
// replies of a broker when little else is on the heap.
var ballast []byte //nolint:unused // The collector reads its size.

const ballastSize = 48 << 20
