package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ingest-dev/ingest/stream"
)

// SinkOptions are the flags that bear on a Sink.
type SinkOptions struct {
	// Name is --name.
	Name string
	// From is the pipeline's source, or nil if that is not Kafka.
	From *Source
	// Checkpoint is --checkpoint, which a transaction must be allowed to outlast.
	Checkpoint time.Duration
}

// A Sink sends rows to a topic, and rejects to TOPIC_rejects. Rows are sent in the order of the
// calls of Write.
//
// From Kafka, a checkpoint is one transaction that also commits the group's offsets:
//
//   - A pipeline has one transactional id. Claiming it fences every earlier producer, and aborts
//     what that one left open. So one member is active, and the others stand by.
//   - The positions are read after the claim, and nobody else can change them while it holds. A
//     Move is checked against those.
//   - After any failure the claim is given up, with all checkpoints that have begun.
//
// From other sources, rows are sent as they come, and positions last as long as the process.
type Sink struct {
	kafka          *cluster
	from           *Source
	topic, rejects string
	group          string
	timeout        time.Duration

	// last is the newest checkpoint. era counts failures: a checkpoint of an earlier one is void.
	mu   sync.Mutex
	last *pending
	era  int
	// local is the positions of a source other than Kafka.
	local stream.Positions

	// Only the checkpoint whose turn it is uses these.
	producer     *producer
	rejectsExist bool
}

// NewSink connects, and creates the topic if it is missing.
func NewSink(ctx context.Context, c Config, opts SinkOptions) (*Sink, error) {
	if len(c.names) != 1 {
		return nil, stream.Usagef("--to %s: name one topic", c)
	}
	k, err := connect(ctx, c)
	if err != nil {
		return nil, err
	}
	s := &Sink{kafka: k, from: opts.From, topic: c.names[0], rejects: c.names[0] + "_rejects", local: stream.Positions{}}
	switch from := opts.From; {
	case from == nil:
	case from.kafka.id != k.id:
		err = stream.Usagef("--to %s is another cluster than --from %s; the output and the offsets share one transaction, so they must be in one", c, from.kafka.Config)
	case from.kafka.reads(s.topic) || from.kafka.reads(s.rejects):
		err = stream.Usagef("--from %s takes in what --to writes to %s and %s; rename the output, or narrow the input", from.kafka.Config, s.topic, s.rejects)
	default:
		from.toKafka = true
		s.group = "ingest.to." + s.topic + ":" + cmp.Or(opts.Name, "default")
		// Brokers allow 15 minutes unless they are told otherwise.
		s.timeout = cmp.Or(c.txnTimeout, min(opts.Checkpoint+time.Minute, 15*time.Minute))
		if s.timeout <= opts.Checkpoint {
			err = stream.Usagef("--checkpoint %s is longer than a Kafka transaction may last (%s); shorten it, or raise --kafka-property transaction.timeout.ms", opts.Checkpoint, s.timeout)
		}
	}
	if err == nil {
		err = s.create(ctx, s.topic)
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return s, nil
}

// create makes a missing topic, with the brokers' default settings.
func (s *Sink) create(ctx context.Context, topic string) error {
	k := &cluster{Config: s.kafka.Only(topic), Client: s.kafka.Client}
	parts, err := k.layout(ctx)
	if err != nil || len(parts) > 0 {
		return err
	}
	err = k.retry(ctx, "create", func() error {
		_, err := kadm.NewClient(k.Client).CreateTopic(ctx, -1, -1, nil, topic)
		return err
	})
	if err == nil {
		slog.Info("created a topic", "topic", topic)
	} else if !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("%w; create the topic first", err)
	}
	_, err = k.existing(ctx)
	return err
}

// Group names the consumer group that holds the positions. It is empty without a Kafka source.
func (s *Sink) Group() string { return s.group }

// Stored implements stream.Sink.
func (s *Sink) Stored(ctx context.Context) (stream.Positions, error) {
	if s.from == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return maps.Clone(s.local), nil
	}
	// A transaction that has just ended settles at once. One that a killed process left open
	// settles only at the claim, which aborts it.
	patient, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	l, err := s.readLedger(patient, true)
	if err != nil && patient.Err() != nil {
		l, err = s.readLedger(ctx, false)
	}
	return l.positions, err
}

// Widen implements stream.Sink. A topic has no schema.
func (s *Sink) Widen(_ context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) {
	return wanted, nil
}

// Begin implements stream.Sink.
func (s *Sink) Begin() stream.Pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &pending{sink: s, era: s.era, done: make(chan struct{})}
	if s.last != nil {
		p.turn = s.last.done
	}
	s.last = p
	return p
}

// Close aborts an open transaction, so that it holds up no reader.
func (s *Sink) Close() {
	s.giveUp()
	s.kafka.Close()
}

func (s *Sink) giveUp() {
	if s.producer != nil {
		s.producer.close()
		s.producer = nil
	}
}

// A pending checkpoint takes no rows until the one before it is done, and so holds none in memory.
type pending struct {
	sink *Sink
	era  int
	// turn is the done of the checkpoint before, or nil.
	turn, done chan struct{}

	// mu keeps the records of one batch together.
	mu          sync.Mutex
	begun, over bool
}

// enter waits for the checkpoint's turn, and runs work in its transaction.
func (p *pending) enter(ctx context.Context, work func(*producer) error) error {
	if p.turn != nil {
		select {
		case <-p.turn:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	s := p.sink
	p.mu.Lock()
	defer p.mu.Unlock()
	s.mu.Lock()
	void := p.over || p.era != s.era
	s.mu.Unlock()
	if void {
		return fmt.Errorf("write to %s: an earlier checkpoint was dropped: %w", s.kafka.Config, stream.ErrDisplaced)
	}
	var err error
	if s.producer == nil {
		s.producer, err = s.newProducer(ctx)
	}
	if err == nil && !p.begun {
		p.begun = true
		err = s.producer.begin()
	}
	if err == nil {
		err = work(s.producer)
	}
	return s.explain(err)
}

// Write implements stream.Pending.
func (p *pending) Write(ctx context.Context, batch *stream.Batch) error {
	if batch.Len() == 0 && len(batch.Rejects) == 0 {
		return nil
	}
	s := p.sink
	records, rejects := s.encode(batch)
	return p.enter(ctx, func(out *producer) error {
		if rejects > 0 && !s.rejectsExist {
			if err := s.create(ctx, s.rejects); err != nil {
				return err
			}
			s.rejectsExist = true
		}
		return out.send(ctx, records)
	})
}

// Commit implements stream.Pending.
func (p *pending) Commit(ctx context.Context, checkpoint stream.Checkpoint) error {
	s := p.sink
	var moves []stream.Move
	for _, m := range checkpoint.Moves {
		if m.From != m.To {
			moves = append(moves, m)
		}
	}
	p.mu.Lock()
	// A run that ends commits even without progress, so that the offsets do not expire.
	idle := !p.begun && len(moves) == 0 && (s.from == nil || !checkpoint.Final)
	p.mu.Unlock()
	if idle { // a standby must not make the claim
		p.finish(false)
		return nil
	}
	err := p.enter(ctx, func(out *producer) error {
		if s.from != nil {
			return s.commit(ctx, out, moves)
		}
		if err := out.flush(ctx); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.local.Apply(moves)
		return nil
	})
	p.finish(err != nil)
	return err
}

// Abort implements stream.Pending.
func (p *pending) Abort() { p.finish(true) }

func (p *pending) finish(failed bool) {
	s := p.sink
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return
	}
	p.over = true
	if failed {
		s.mu.Lock()
		s.era = max(s.era, p.era+1)
		s.mu.Unlock()
		if p.begun {
			s.giveUp()
		}
	}
	if p.turn == nil || p.begun {
		close(p.done)
		return
	}
	go func() {
		<-p.turn
		close(p.done)
	}()
}
