package pipeline

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// printing shows the rows that go to a destination, as they are written and in the source's order.
type printing struct {
	destination
	job     *job
	schema  *iceberg.Schema
	printer render.Printer
}

func (p *printing) Begin() stream.Pending { return printed{p.destination.Begin(), p} }

type printed struct {
	stream.Pending
	printing *printing
}

func (p printed) Write(ctx context.Context, batch *stream.Batch) error {
	if err := p.Pending.Write(ctx, batch); err != nil || batch.Len() == 0 {
		return err
	}
	return p.printing.print(batch.Schema, batch.Rows)
}

func (p *printing) print(schema *iceberg.Schema, rows arrow.RecordBatch) (err error) {
	j := p.job
	j.printing.Lock()
	defer j.printing.Unlock()
	if schema != p.schema {
		p.schema, p.printer = schema, render.NewPrinter(j.Stdout, j.Print, rows.Schema())
	}
	j.monitor.Pause(func() { err = p.printer.Print(rows) })
	if err != nil {
		return fmt.Errorf("print rows: %w", err)
	}
	return nil
}

// A preview is the destination that stores nothing.
type preview struct{ schemaless }

func (preview) String() string                                   { return "a preview that stores nothing" }
func (preview) Group() string                                    { return "" }
func (preview) Close()                                           {}
func (preview) Stored(context.Context) (stream.Positions, error) { return stream.Positions{}, nil }
func (preview) Begin() stream.Pending                            { return nowhere{} }

func (preview) Widen(ctx context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	return withFreshIDs(ctx, wanted)
}

type nowhere struct{}

func (nowhere) Write(context.Context, *stream.Batch) error      { return nil }
func (nowhere) Commit(context.Context, stream.Checkpoint) error { return nil }
func (nowhere) Abort()                                          {}

// schemaless is the part of a destination that takes rows of any schema as they are.
type schemaless struct{}

func (schemaless) Schema() *iceberg.Schema      { return nil }
func (schemaless) Finish(context.Context) error { return nil }

func (schemaless) Prepare(_ context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	return wanted, nil
}
