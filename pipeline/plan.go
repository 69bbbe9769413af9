package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/generator"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/transform"
)

const (
	// inferenceSample is how much input decides the types.
	inferenceSample = 32 << 20
	// firstRecords is how much input is tried before anything is created.
	firstRecords = 256 << 10
)

// A plan is the schemas and stages between a job's source and its sink.
type plan struct {
	*job
	stored stream.Positions
	// input describes the source's records, and origin says how that is known.
	input  *iceberg.Schema
	origin string
	sample []*stream.Chunk
	// query is nil without SQL.
	query *transform.Transform
	// answered says that an earlier run has stored the answer of this query over the whole input.
	answered bool

	// decoders read chunks. With SQL, results fit its rows to the sink.
	decoders, results *decode.Decoders
}

// makePlan changes nothing.
func (j *job) makePlan(ctx context.Context) (p *plan, err error) {
	p = &plan{job: j}
	if p.stored, err = j.sink.Stored(ctx); err != nil {
		return nil, err
	}
	if err := p.findInput(ctx); err != nil || !j.transforms() {
		return p, err
	}
	err = p.compile(ctx)
	var usage stream.UsageError
	if p.origin == originStored && errors.As(err, &usage) {
		// The query may name a field that has appeared since the columns were stored.
		kept := p.input
		if p.infer(ctx) != nil {
			return nil, err
		}
		if p.input, err = union(kept, p.input); err == nil {
			err = p.compile(ctx)
		}
	}
	return p, err
}

const originStored = "as stored by the first run"

func (p *plan) findInput(ctx context.Context) (err error) {
	generated, generating := p.source.(*generator.Generator)
	stored := p.stored[stream.InputSplit].ID
	switch {
	case p.Declared != nil:
		p.input, p.origin = p.Declared, "declared"
	case generating:
		p.input, p.origin = generated.Schema(), "generated"
	case !p.transforms() && p.sink.Schema() != nil:
		p.input, p.origin = p.sink.Schema(), "the table's"
	case p.transforms() && stored != "" && !p.Overwrite:
		p.input, err = catalog.ParseSchema(stored)
		p.origin = originStored
	default:
		err = p.infer(ctx)
	}
	return err
}

func (p *plan) infer(ctx context.Context) (err error) {
	if !p.source.Bounded() {
		waiting := time.AfterFunc(3*time.Second, func() {
			slog.Info("waiting for a first record, to infer the schema from", "source", p.sourceName())
		})
		defer waiting.Stop()
	}
	if p.sample, err = p.source.Sample(ctx, int(min(inferenceSample, p.budget.source)), true); err != nil {
		return err
	}
	p.input, err = decode.Infer(ctx, p.sample, p.decodeOptions())
	p.origin = "inferred"
	return err
}

// union adds the top-level fields of more that kept lacks.
func union(kept, more *iceberg.Schema) (*iceberg.Schema, error) {
	fields := kept.Fields()
	for _, field := range more.Fields() {
		if _, ok := kept.FindFieldByNameCaseInsensitive(field.Name); !ok {
			fields = append(fields, field)
		}
	}
	return withFreshIDs(context.Background(), iceberg.NewSchema(0, fields...))
}

// withFreshIDs widens a schema that no catalog holds.
func withFreshIDs(_ context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	return iceberg.AssignFreshSchemaIDs(wanted, nil)
}

func (p *plan) compile(ctx context.Context) (err error) {
	p.query, err = transform.New(ctx, transform.Options{
		SQL: p.SQL, Input: p.input,
		Window: p.Window, Slide: p.Slide, MaxDelay: p.MaxDelay, Idle: p.Idle, EventTime: p.EventTime,
		Bounded: p.source.Bounded(), Kafka: p.sourceKind() == fromKafka, Files: p.readsFilesOnce(), Changes: p.CDC != "" && p.upserts(),
		Memory: p.budget.sql, Parallelism: p.Parallelism,
	})
	return err
}

func (p *plan) decodeOptions() decode.Options {
	return decode.Options{
		Format: p.Layout.Format, Declared: p.Declared, DateFormat: p.Layout.DateFormat,
		Key: p.inputKey(), Registry: p.registry, CDC: p.CDC,
	}
}

// inputKey is --upsert-key, unless a query makes those columns.
func (p *plan) inputKey() []string {
	computed := func(name string) bool {
		_, ok := p.input.FindFieldByNameCaseInsensitive(name)
		return !ok
	}
	if p.transforms() && p.input != nil && slices.ContainsFunc(p.Definition.Key, computed) {
		return nil
	}
	return p.Definition.Key
}

// output is the schema of the rows that reach the sink.
func (p *plan) output() *iceberg.Schema {
	if p.query != nil {
		return p.query.Output()
	}
	return p.input
}

func (p *plan) readsFilesOnce() bool { return p.sourceKind() == fromFiles && !p.Follow }

// acrossRows reports whether the query's results depend on more than one row.
func (p *plan) acrossRows() bool { return p.query != nil && p.query.Kind() != transform.PerRow }

// commitsAtEnd reports whether the run makes one commit, when its input has ended.
func (p *plan) commitsAtEnd() bool {
	return p.Overwrite || p.acrossRows() && (p.query.Kind() == transform.WholeInput || p.readsFilesOnce())
}

// takesTurns reports whether only one instance may write at a time.
func (p *plan) takesTurns() bool { return p.Overwrite || p.upserts() || p.acrossRows() }

// prepare makes the sink and the stages ready.
func (p *plan) prepare(ctx context.Context) error {
	if p.Overwrite || !p.announced && len(p.stored) == 0 {
		if err := p.tryFirstRecords(ctx); err != nil {
			return err
		}
	}
	p.sample = nil
	schema, err := p.sink.Prepare(ctx, p.output())
	if err != nil {
		return err
	}
	opts := p.decodeOptions()
	if p.query == nil {
		opts.Widen = p.sink.Widen
		p.decoders, err = decode.New(schema, opts)
		return err
	}
	if p.decoders, err = p.queryDecoders(opts); err != nil {
		return err
	}
	if p.results, err = decode.New(schema, decode.Options{Key: p.Definition.Key, Widen: p.sink.Widen}); err != nil {
		return err
	}
	if p.Overwrite {
		return p.query.Resume(ctx, stream.Positions{})
	}
	p.answered = p.query.Kind() == transform.WholeInput && p.stored[stream.TurnSplit].Offset > 0
	return p.query.Resume(ctx, p.stored)
}

// queryDecoders skip the columns that the query does not read.
func (p *plan) queryDecoders(opts decode.Options) (*decode.Decoders, error) {
	opts.Frozen = true
	if p.query.Columns() == nil {
		return decode.New(p.input, opts)
	}
	needed := slices.Concat(p.query.Columns(), opts.Key)
	fields := slices.DeleteFunc(p.input.Fields(), func(field iceberg.NestedField) bool {
		return !field.Required && !slices.ContainsFunc(needed, func(name string) bool { return strings.EqualFold(name, field.Name) })
	})
	opts.Declared, opts.Quiet = nil, true
	return decode.New(iceberg.NewSchema(0, fields...), opts)
}

// tryFirstRecords stops a run whose format or schema is wrong, before it fills a table with rejects.
func (p *plan) tryFirstRecords(ctx context.Context) (err error) {
	if p.sample == nil {
		if p.sample, err = p.source.Sample(ctx, firstRecords, p.source.Bounded()); err != nil {
			return err
		}
	}
	schema := p.input
	if p.query == nil && p.sink.Schema() != nil {
		schema = p.sink.Schema()
	}
	opts := p.decodeOptions()
	opts.Widen, opts.Quiet = withFreshIDs, true
	decoders, err := decode.New(schema, opts)
	if err != nil {
		return err
	}
	var rows, size int
	var rejects []stream.Reject
	decoder := decoders.Decoder()
	for _, chunk := range p.sample {
		if chunk.Fill != nil {
			chunk.Data = chunk.Fill(nil)
		}
		err := decoder.Decode(ctx, chunk, func(batch *stream.Batch) error {
			rows, rejects = rows+batch.Len()+batch.Tombstones, append(rejects, batch.Rejects...)
			return nil
		})
		if err != nil {
			return err
		}
		if size += chunk.Size(); size >= firstRecords || rows >= 1000 {
			break
		}
	}
	if len(rejects) > rows {
		return stream.Stopf("%d of the first %d records of %s cannot be read, so nothing was written. The first is %s. Check --format, --schema and the table's columns",
			len(rejects), len(rejects)+rows, p.sourceName(), rejects[0])
	}
	return nil
}

func (p *plan) close() {
	if p.query != nil {
		_ = p.query.Close()
	}
}
