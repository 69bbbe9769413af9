package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/generator"
	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/source/files"
	"github.com/ingest-dev/ingest/source/kafka"
	"github.com/ingest-dev/ingest/stream"
)

// errInterrupted ends a load that a signal cut short.
var errInterrupted = errors.New("interrupted before the end of the input")

// A job is one pipeline. It lasts for the run, while its plan and its flow are made anew whenever
// it has to go on from what another writer stored.
type job struct {
	*process
	Config
	topics kafka.Config
	budget budget

	source stream.Source
	sink   destination
	stats  *monitor.Pipeline

	announced bool
	// commits and rejected count what this run has committed.
	commits, rejected int64
	// admitted also counts the rejects that are not committed yet.
	admitted atomic.Int64
	// rejectedAtClose counts those that the sink found while it closed the last checkpoint.
	rejectedAtClose int64
}

// A destination is a sink, with what it takes to set one up.
type destination interface {
	stream.Sink
	fmt.Stringer
	// Schema is the schema that rules, or nil if there is none yet.
	Schema() *iceberg.Schema
	// Prepare makes the destination ready for rows of the wanted schema, and returns the schema
	// that batches must have. Nothing is created before it.
	Prepare(ctx context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error)
	// Group names the instances that share the destination's positions, if they can be shared.
	Group() string
	// Finish does what is due at the end of a run that went well.
	Finish(ctx context.Context) error
	Close()
}

func (j *job) open(ctx context.Context) (err error) {
	switch j.sourceKind() {
	case fromGenerator:
		j.source, err = orNil(generator.New(j.Generator))
	case fromKafka:
		j.source, err = orNil(kafka.NewSource(ctx, j.topics, kafka.Options{Start: j.Start, UntilEnd: j.UntilEnd, Memory: j.budget.source}))
	case fromFiles:
		j.source, err = orNil(files.New(ctx, j.fileOptions()))
	}
	if err != nil {
		return err
	}
	if j.Overwrite && !j.source.Bounded() {
		return stream.Usagef("--overwrite needs an input that ends: files without --follow, --until-end or --count")
	}
	var sink destination = &preview{}
	switch {
	case j.Table != "":
		sink, err = openTable(ctx, j)
	case j.To != "":
		sink, err = openTopic(ctx, j)
	}
	if err != nil {
		return err
	}
	if j.sink = sink; j.Print != "" {
		j.sink = &printing{destination: sink, job: j}
	}
	j.stats = j.monitor.Pipeline(monitor.Info{
		Source: j.sourceName(), Sink: j.sinkName(), Interval: j.Checkpoint, Workers: j.Parallelism, SQL: j.transforms(),
	})
	return nil
}

// orNil keeps a nil pointer out of the interface.
func orNil[S stream.Source](source S, err error) (stream.Source, error) {
	if err != nil {
		return nil, err
	}
	return source, nil
}

func (j *job) fileOptions() files.Options {
	opts := files.Options{From: j.From, Stdin: j.Stdin, Follow: j.Follow, Layout: j.Layout, Properties: j.SourceProperties}
	if len(opts.Properties) == 0 {
		opts.Properties = j.Catalog.StorageProperties()
	}
	if j.Catalog.Warehouse != "" {
		opts.Exclude = []string{j.Catalog.Warehouse}
	}
	opts.Layout.Declared = j.Declared
	return opts
}

func (j *job) close() {
	if j.sink != nil {
		j.sink.Close()
	}
	if j.source != nil {
		_ = j.source.Close()
	}
}

func (j *job) run(ctx, stop context.Context) error {
	if err := j.open(stop); err != nil {
		return j.unlessStopped(stop, err)
	}
	for followed := false; ; followed = true {
		err := j.runOnce(ctx, stop)
		switch displaced := errors.Is(err, stream.ErrDisplaced); {
		case err == nil:
			return j.sink.Finish(stop)
		case !displaced && !errors.Is(err, checkpoint.ErrTooOld):
			return err
		case j.fromStdin():
			return stream.Stopf("%v. Standard input cannot be read again: what came after the last commit is not in the table", err)
		case !displaced && j.Overwrite:
			return fmt.Errorf("%w, and an orphan clean-up may have taken them; run again, or load in parts", err)
		case displaced && j.sourceKind() != fromKafka && (followed || j.commits > 0):
			// Before our first commit, the other writer may be the last request of a process that
			// was killed. After it, it is alive, and the two would only repeat each other's work.
			return stream.Stopf("%v. Another process is loading the same input under the name %q, and nothing was lost or doubled; run one of them, or give each its own input", err, j.Name)
		}
		slog.Info("dropping what is not committed, and going on from the stored positions", "cause", err)
	}
}

func (j *job) runOnce(ctx, stop context.Context) error {
	p, err := j.makePlan(stop)
	if err != nil {
		return j.unlessStopped(stop, err)
	}
	defer p.close()
	if err := p.prepare(stop); err != nil {
		return j.unlessStopped(stop, err)
	}
	j.stats.Ready()
	return newFlow(p).run(ctx, stop)
}

// unlessStopped is the outcome of a start-up that a signal may have cut short.
func (j *job) unlessStopped(stop context.Context, err error) error {
	switch {
	case stop.Err() == nil:
		return err
	case j.source == nil && (j.Follow || j.sourceKind() == fromKafka && !j.UntilEnd):
		return nil
	case j.source == nil || j.source.Bounded():
		return errInterrupted
	}
	return nil
}

// admit counts rejects against --max-rejects.
func (j *job) admit(rejects []stream.Reject) error {
	n := int64(len(rejects))
	if n == 0 {
		return nil
	}
	if total := j.admitted.Add(n); j.MaxRejects >= 0 && total > j.MaxRejects {
		return stream.Stopf("more records were rejected than --max-rejects %d allows: %s. Nothing since the last checkpoint was committed; mend the input or the schema, or raise the limit",
			j.MaxRejects, rejects[max(0, j.MaxRejects-(total-n))])
	}
	j.stats.Rejected(rejects)
	return nil
}
