package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/source/kafka"
	"github.com/ingest-dev/ingest/writer"
)

// Explain describes what Run would do, and writes nothing but that.
func Explain(ctx context.Context, cfg Config, mon *monitor.Monitor) error {
	to := cfg.To
	if cfg.Table == "" {
		cfg.To, cfg.Print = "", "json" // Opening a topic would fence the instance that writes to it.
	}
	cfg.Catalog.ReadOnly = true
	p, err := newProcess(&cfg, mon)
	if err != nil {
		return err
	}
	defer p.close()
	explain := func(cfg Config, topics kafka.Config) error {
		j := &job{process: p, Config: cfg, topics: topics, budget: cfg.budget()}
		defer j.close()
		if err := j.open(ctx); err != nil {
			return err
		}
		plan, err := j.makePlan(ctx)
		if err != nil {
			return err
		}
		defer plan.close()
		return plan.explain(ctx, cfg.Stdout, to)
	}
	if !cfg.perTopic() {
		return explain(cfg, p.topics)
	}
	var topics []string
	if err := kafka.WatchTopics(ctx, p.topics, true, func(topic string) { topics = append(topics, topic) }); err != nil {
		return err
	}
	for _, topic := range topics {
		if err := explain(cfg.forTopic(p.topics, topic), p.topics.Only(topic)); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) explain(ctx context.Context, out io.Writer, to string) error {
	var text strings.Builder
	section := func(title, body string) { render.Section(&text, title, body) }
	section(fmt.Sprintf("Input: %s (%s)", p.sourceName(), p.origin), catalog.FormatColumns(p.input))
	switch {
	case p.sink.Schema() != nil:
		section("Table: "+p.sink.String(), catalog.FormatColumns(p.sink.Schema()))
		if p.query != nil {
			section("Result", catalog.FormatColumns(p.output()))
		}
	case p.Table != "":
		definition := p.Definition
		definition.Schema = p.output()
		if err := definition.Check(); err != nil {
			return err
		}
		section("Table: "+p.sink.String()+" (to be created)", catalog.FormatColumns(p.output()))
	case p.query != nil:
		section("Result", catalog.FormatColumns(p.output()))
	}
	section("Stages", strings.Join(p.stages(to), "\n"))
	if p.query != nil {
		plans, err := p.query.Plans(ctx)
		if err != nil {
			return err
		}
		for _, plan := range plans {
			section("Query plan: "+plan.Name, plan.Text)
		}
	}
	_, err := io.WriteString(out, p.monitor.Redact(strings.TrimSuffix(text.String(), "\n")))
	return err
}

func (p *plan) stages(to string) (stages []string) {
	add := func(name, format string, args ...any) {
		stages = append(stages, fmt.Sprintf("%-10s", name)+fmt.Sprintf(format, args...))
	}
	end := "until it is stopped"
	if p.source.Bounded() {
		end = "to its end"
	}
	add("read", "%s, %s", p.sourceName(), end)
	add("decode", "%d workers", p.Parallelism)
	switch {
	case p.Window > 0:
		add("transform", "%s: windows of %s every %s on %s, which wait %s for late rows",
			p.query.Kind(), p.Window, cmp.Or(p.Slide, p.Window), cmp.Or(p.EventTime, "the record's timestamp"), p.MaxDelay)
	case p.query != nil:
		add("transform", "%s", p.query.Kind())
	}
	switch {
	case p.Table != "":
		how := "Parquet"
		if len(p.Definition.PartitionBy) > 0 {
			how += ", partitioned by " + strings.Join(p.Definition.PartitionBy, ", ")
		}
		if p.Distribution == writer.Hash {
			how += ", hash distribution"
		}
		if p.upserts() {
			how += ", upserts on " + strings.Join(p.Definition.Key, ", ")
		}
		add("write", "%s", how)
	case to != "":
		add("write", "%s, in transactions", to)
	default:
		add("print", "nothing is stored")
		return stages
	}
	switch {
	case p.Overwrite:
		add("commit", "once, at the end, in place of the table's rows")
	case p.commitsAtEnd():
		add("commit", "once, at the end")
	default:
		add("commit", "every %s", p.Checkpoint)
	}
	return stages
}
