package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// A groupOffset is what a consumer group has committed for one partition.
type groupOffset struct {
	offset   int64
	metadata string
}

// groupOffsets reads a group's offsets. With stable, it waits for transactions that hold some.
func (k *cluster) groupOffsets(ctx context.Context, group string, stable bool) (offsets map[string]groupOffset, err error) {
	err = k.retry(ctx, "read the offsets of group "+group+" for", func() error {
		return briefly(ctx, func() error {
			request := kmsg.NewPtrOffsetFetchRequest()
			request.Group, request.RequireStable = group, stable
			response, err := request.RequestWith(ctx, k)
			if err != nil {
				return err
			}
			offsets = map[string]groupOffset{}
			if response.ErrorCode == kerr.GroupIDNotFound.Code {
				return nil
			}
			for _, t := range response.Topics {
				for _, p := range t.Partitions {
					if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
						return err
					}
					if p.Offset >= 0 && p.Metadata != nil {
						offsets[splitName(t.Topic, p.Partition)] = groupOffset{p.Offset, *p.Metadata}
					} else if p.Offset >= 0 {
						offsets[splitName(t.Topic, p.Partition)] = groupOffset{offset: p.Offset}
					}
				}
			}
			return kerr.ErrorForCode(response.ErrorCode)
		})
	})
	return offsets, err
}

// briefly retries, for two seconds and without a word, while a coordinator is busy in the
// ordinary way: starting up, or ending the previous transaction.
func briefly(ctx context.Context, try func() error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		code, ok := errors.AsType[*kerr.Error](err)
		if !ok || !code.Retriable && code != kerr.ConcurrentTransactions || attempt == 100 {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// An echo copies committed positions to the group's offsets, for lag monitors. Nothing reads them back.
type echo struct {
	mu     sync.Mutex
	group  string
	unsent map[string]int64
	wake   chan struct{}
	warned bool
}

// Committed tells the source what a commit has stored. It never blocks.
func (s *Source) Committed(moves []stream.Move) {
	if s.toKafka {
		return // the sink has committed the offsets, with metadata that must stay
	}
	s.echo.mu.Lock()
	defer s.echo.mu.Unlock()
	for _, m := range moves {
		if _, _, ok := parseSplit(m.Split); ok && m.To.Offset >= 0 {
			s.echo.unsent[m.Split] = max(m.To.Offset, m.To.Read)
		}
	}
	signal(s.echo.wake)
}

// signal wakes whoever waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (s *Source) keepEchoing(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.echo.wake:
		case <-again:
		}
		if again = nil; !s.sendEcho(ctx) {
			again = time.After(time.Second)
		}
	}
}

// sendEcho reports whether there is no point in trying again.
func (s *Source) sendEcho(ctx context.Context) bool {
	e := &s.echo
	e.mu.Lock()
	group, offsets := e.group, maps.Clone(e.unsent)
	e.mu.Unlock()
	if group == "" || len(offsets) == 0 {
		return true
	}
	err := s.commitOffsets(ctx, group, offsets)
	if errors.Is(err, kerr.GroupAuthorizationFailed) && !e.warned {
		e.warned = true
		slog.Warn("lag monitors will not see this pipeline; allow it to read its group", "group", group)
	}
	if err != nil {
		slog.Debug("copy positions to the group's offsets", "group", group, "error", err)
		return e.warned
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.unsent, func(split string, offset int64) bool { sent, ok := offsets[split]; return ok && sent == offset })
	return true
}

func (s *Source) commitOffsets(ctx context.Context, group string, offsets map[string]int64) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = group
	if m := s.member.Load(); m != nil {
		request.MemberID, request.Generation = m.client.GroupMetadata()
	}
	parts := s.watch.latest().only(func(split string) bool { _, ok := offsets[split]; return ok })
	for _, split := range parts.splits() {
		p := parts[split]
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.topic {
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.topic, TopicID: p.topicID})
		}
		committed := kmsg.NewOffsetCommitRequestTopicPartition()
		committed.Partition, committed.Offset = p.number, offsets[split]
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, committed)
	}
	response, err := request.RequestWith(ctx, s.kafka)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("partition %d: %w", p.Partition, err)
			}
		}
	}
	return nil
}
