// Package pipeline wires a source to a sink, and cuts what flows between them into checkpoints.
package pipeline

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/monitor"
	"github.com/ingest-dev/ingest/source/kafka"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/writer"
)

// A process holds what the pipelines of one run share.
type process struct {
	monitor  *monitor.Monitor
	catalog  *catalog.Catalog
	pool     *writer.Pool
	topics   kafka.Config
	registry *decode.Registry
	// encoding lets all pipelines together write as many batches at once as one does, since the
	// pool counts a write's memory only when it ends.
	encoding *semaphore.Weighted
	// printing keeps the lines of several pipelines whole.
	printing sync.Mutex
}

// A TableError says which table's pipeline has failed.
type TableError struct {
	Table string
	Err   error
}

func (e *TableError) Error() string { return e.Err.Error() }
func (e *TableError) Unwrap() error { return e.Err }

// Run streams until the input ends or stop is done, and commits what was read. When ctx is done
// it commits no more.
func Run(ctx, stop context.Context, cfg Config, mon *monitor.Monitor) error {
	p, err := newProcess(&cfg, mon)
	if err != nil {
		return err
	}
	defer p.close()
	if !cfg.perTopic() {
		return p.run(ctx, stop, cfg, p.topics, cfg.budget())
	}
	if err := p.openCatalog(stop, &cfg); err != nil {
		return err
	}
	return p.runPerTopic(ctx, stop, cfg)
}

func newProcess(cfg *Config, mon *monitor.Monitor) (p *process, err error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	p = &process{monitor: mon, pool: writer.NewPool(cfg.budget().writers), encoding: semaphore.NewWeighted(int64(cfg.Parallelism))}
	if cfg.sourceKind() != fromKafka {
		return p, nil
	}
	if p.topics, err = kafka.Parse(cfg.From[0], cfg.KafkaProperties); err != nil {
		return nil, err
	}
	if cfg.SchemaRegistry != "" {
		p.registry, err = decode.NewRegistry(cfg.SchemaRegistry, p.topics.RegistryAuth)
	}
	return p, err
}

func (p *process) openCatalog(ctx context.Context, cfg *Config) (err error) {
	if p.catalog == nil {
		p.catalog, err = catalog.Open(ctx, cfg.Catalog)
	}
	return err
}

func (p *process) close() {
	if p.catalog != nil {
		_ = p.catalog.Close()
	}
}

func (p *process) run(ctx, stop context.Context, cfg Config, topics kafka.Config, share budget) error {
	j := &job{process: p, Config: cfg, topics: topics, budget: share}
	defer j.close()
	if err := j.run(ctx, stop); err != nil {
		return &TableError{cfg.Table, err}
	}
	return nil
}

var notInTableNames = regexp.MustCompile(`\W`)

// forTopic is the configuration of one topic's pipeline.
func (c Config) forTopic(all kafka.Config, topic string) Config {
	c.Table = strings.ReplaceAll(c.Table, topicPlaceholder, notInTableNames.ReplaceAllString(topic, "_"))
	c.From = []string{all.Only(topic).String()}
	return c
}

// runPerTopic runs a pipeline for each topic, as topics appear. One that fails stops the others,
// which first commit what they have read.
func (p *process) runPerTopic(ctx, stop context.Context, cfg Config) error {
	stop, stopAll := context.WithCancelCause(stop)
	defer stopAll(nil)
	count := 0
	if err := kafka.WatchTopics(stop, p.topics, true, func(string) { count++ }); err != nil {
		return err
	}
	share := cfg.budget().among(max(count, 1))

	var group errgroup.Group
	start := func(run func() error) {
		group.Go(func() error {
			err := run()
			if err != nil {
				stopAll(err)
			}
			return err
		})
	}
	topicOf := map[string]string{}
	start(func() error {
		err := kafka.WatchTopics(stop, p.topics, cfg.UntilEnd, func(topic string) {
			one := cfg.forTopic(p.topics, topic)
			other, taken := topicOf[one.Table]
			topicOf[one.Table] = topic
			start(func() error {
				if taken {
					return stream.Usagef("the topics %s and %s would share the table %s; load one of them with a command of its own", other, topic, one.Table)
				}
				return p.run(ctx, stop, one, p.topics.Only(topic), share)
			})
		})
		if stop.Err() != nil {
			return nil
		}
		return err
	})
	err := group.Wait()
	if first := context.Cause(stop); err != nil && first != nil && !errors.Is(first, context.Canceled) {
		return first
	}
	return err
}
