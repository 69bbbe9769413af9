package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// sendBuffer bounds the bytes that wait for a broker's acknowledgement.
const sendBuffer = 16 << 20

// A producer is one claim on the pipeline's transactional id, or a plain producer if there is none.
type producer struct {
	client *kgo.Client
	// name is the transactional id. id and epoch are the claim, and ledger is what is stored under it.
	name   string
	id     int64
	epoch  int16
	ledger ledger
	// renewed says that a commit under this claim has stored every position.
	renewed bool
	// sent and offered say whether the open transaction holds records, and offsets.
	sent, offered bool
	failure       atomic.Pointer[error]
	warned        atomic.Int64
}

func (s *Sink) newProducer(ctx context.Context) (*producer, error) {
	p := &producer{name: s.group}
	// In the later protocol every transaction changes the epoch, which the library could not
	// follow through a transaction that holds only offsets.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	k := s.kafka
	opts := []kgo.Opt{
		kgo.MaxVersions(versions), kgo.WithHooks(p), kgo.MetadataMinAge(250 * time.Millisecond), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchCompression(k.compression), kgo.ProducerLinger(k.linger), kgo.ProducerBatchMaxBytes(k.send),
		kgo.AlwaysRetryEOF(), kgo.MaxBufferedRecords(100_000), kgo.MaxBufferedBytes(max(sendBuffer, int(k.send))),
	}
	if p.name != "" {
		opts = append(opts, kgo.TransactionalID(p.name), kgo.TransactionTimeout(s.timeout))
	}
	var err error
	if p.client, err = k.client(opts...); err != nil {
		return nil, err
	}
	if p.name == "" {
		return p, nil
	}
	err = p.request(ctx, "claim the transactional id", func() (err error) {
		p.id, p.epoch, err = p.client.ProducerID(ctx)
		return err
	})
	if err == nil {
		p.ledger, err = s.readLedger(ctx, true)
	}
	if err != nil {
		p.client.Close()
		return nil, err
	}
	return p, nil
}

// OnBrokerConnect implements kgo.HookBrokerConnect. The library retries records without a word.
func (p *producer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if now := time.Now().Unix(); err != nil && !errors.Is(err, context.Canceled) && now-p.warned.Load() >= 10 {
		p.warned.Store(now)
		slog.Warn("write to Kafka failed; trying again", "error", err)
	}
}

func (p *producer) request(ctx context.Context, what string, try func() error) error {
	again := func(err error) bool { return passing(err) || errors.Is(err, kerr.ConcurrentTransactions) }
	return retry.Do(ctx, what+" of "+p.name, again, func() error { return briefly(ctx, try) })
}

func (p *producer) begin() error {
	if p.name == "" {
		return nil
	}
	return p.client.BeginTransaction()
}

// send blocks while the buffer is full. A record's failure shows in a later call.
func (p *producer) send(ctx context.Context, records []kgo.Record) error {
	acknowledged := func(r *kgo.Record, err error) {
		if err != nil && p.failure.Load() == nil {
			p.failure.CompareAndSwap(nil, new(fmt.Errorf("send a record to %s: %w", r.Topic, err)))
		}
	}
	for i := range records {
		// Buffered records must outlive the call, whose context may end before the commit.
		records[i].Context = context.Background()
		p.client.Produce(ctx, &records[i], acknowledged)
	}
	p.sent = true
	return p.failed()
}

func (p *producer) failed() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (p *producer) flush(ctx context.Context) error { return cmp.Or(p.client.Flush(ctx), p.failed()) }

// offer adds a group's offsets to the transaction. It names no member: the claim is the fence.
func (p *producer) offer(ctx context.Context, group string, offsets map[string]groupOffset) error {
	p.offered = true
	add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
	commit := &kmsg.TxnOffsetCommitRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group, Generation: -1}
	for _, split := range sortedKeys(offsets) {
		topic, number, _ := parseSplit(split)
		if n := len(commit.Topics); n == 0 || commit.Topics[n-1].Topic != topic {
			commit.Topics = append(commit.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic})
		}
		t := &commit.Topics[len(commit.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: number, Offset: offsets[split].offset, LeaderEpoch: -1, Metadata: new(offsets[split].metadata),
		})
	}
	return p.request(ctx, "add offsets to the transaction", func() error {
		added, err := add.RequestWith(ctx, p.client)
		if err == nil {
			err = kerr.ErrorForCode(added.ErrorCode)
		}
		if err != nil {
			return err
		}
		committed, err := commit.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		for _, t := range committed.Topics {
			for _, part := range t.Partitions {
				if part.ErrorCode == kerr.UnknownTopicOrPartition.Code {
					return fmt.Errorf("%s no longer exists: %w", splitName(t.Topic, part.Partition), kerr.InvalidTopicException)
				}
				err = cmp.Or(err, kerr.ErrorForCode(part.ErrorCode))
			}
		}
		return err
	})
}

// commit ends the transaction. The library knows only of records, and ends none without one.
func (p *producer) commit(ctx context.Context) error {
	if p.offered && !p.sent {
		request := &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: true}
		err := p.request(ctx, "end the transaction", func() error {
			response, err := request.RequestWith(ctx, p.client)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(response.ErrorCode)
		})
		if err != nil {
			return err
		}
	}
	p.sent, p.offered = false, false
	err := p.client.EndTransaction(ctx, kgo.TryCommit)
	if err != nil && ctx.Err() == nil && passing(err) {
		// The next claim settles the transaction, and the stored positions then tell how.
		return fmt.Errorf("the commit's outcome is unknown (%v), so as if %w", err, stream.ErrDisplaced)
	}
	return err
}

// close tries to abort. What it leaves open, the next claim or the timeout aborts.
func (p *producer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if p.name != "" && (p.sent || p.offered) && p.client.AbortBufferedRecords(ctx) == nil {
		// Not through the library, which may claim the id anew and so fence its rightful owner.
		_, err := (&kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch}).RequestWith(ctx, p.client)
		slog.Debug("aborted the transaction", "id", p.name, "error", err)
	}
	p.client.Close()
}

// explain turns the errors after which a fresh start from the stored positions is right into
// ErrDisplaced: the claim was lost, or timed out.
func (s *Sink) explain(err error) error {
	if err == nil {
		return nil
	}
	for _, lost := range []error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState,
		kerr.TransactionAbortable, kerr.OperationNotAttempted, kerr.UnknownProducerID,
	} {
		if s.from != nil && errors.Is(err, lost) {
			return fmt.Errorf("write to %s: %w, or the transaction outlasted %s (%v)", s.kafka.Config, stream.ErrDisplaced, s.timeout, err)
		}
	}
	if errors.Is(err, kerr.MessageTooLarge) {
		return stream.Stopf("write to %s: %v; raise the topic's max.message.bytes, or lower --kafka-property max.request.size to it", s.kafka.Config, err)
	}
	return fmt.Errorf("write to %s: %w", s.kafka.Config, err)
}
