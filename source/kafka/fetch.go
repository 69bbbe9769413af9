package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// A fetcher sends its own fetch requests, because the library's consumer hides what positions
// depend on: replies without records, which prove a partition caught up, and offsets that hold none.
//
//   - One goroutine owns the fetcher and its cursors. Others only wait for one reply each.
//   - A broker has at most one request open, and a cursor is in at most one.
//   - No offset is ever reset: one that the log does not hold is a StopError.
type fetcher struct {
	kafka   *cluster
	watch   *watch
	memory  int64
	cursors map[string]*cursor
	lanes   map[int32]*lane
	replies chan reply
	// served counts the partitions' replies that held records.
	served int64
	unpacker
}

// A cursor is a partition being read.
type cursor struct {
	partition
	split string
	// at is the position after the last chunk sent. next runs ahead of it while a reply is unpacked.
	at   stream.Position
	next int64
	// lastEpoch is the leader epoch of the batch before next, or -1. By it a broker knows
	// whether its log still is the one that was read.
	lastEpoch int32
	// end is where reading stops, and stable how far the log could be read when last asked.
	end, stable int64
	caughtUp    time.Time
	// replica is the broker to ask: the leader, or one that it named as nearer. It is -1 if there is none.
	replica int32
	served  int64
	asked   bool
	// failures counts the errors since the last good reply, and rest is when to ask again.
	failures int
	rest     time.Time
	deleted  bool
}

// A lane is the way to one broker.
type lane struct {
	busy    bool
	rest    time.Time
	backoff retry.Backoff
}

type reply struct {
	broker   int32
	sent     time.Time
	cursors  []*cursor
	response *kmsg.FetchResponse
	err      error
}

// An insistent broker is asked again at once if its connection was closed.
type insistent struct{ *kgo.Broker }

func (b insistent) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return b.RetriableRequest(ctx, request)
}

// trickle paces the requests to a broker that has little to give, so that chunks are not tiny.
const trickle = 40 * time.Millisecond

func (s *Source) newFetcher(send func(*stream.Chunk) error) *fetcher {
	return &fetcher{
		kafka: s.kafka, watch: s.watch, memory: s.opts.Memory,
		cursors: map[string]*cursor{}, lanes: map[int32]*lane{}, replies: make(chan reply),
		unpacker: unpacker{send: send, codecs: s.kafka.OptValue(kgo.WithDecompressor).(kgo.Decompressor)},
	}
}

func (f *fetcher) add(split string, p partition, at stream.Position, end int64) *cursor {
	c := &cursor{partition: p, split: split, at: at, next: at.Offset, lastEpoch: epochOf(at), end: end, replica: p.leader}
	f.cursors[split] = c
	return c
}

func (f *fetcher) finished() bool {
	for _, c := range f.cursors {
		if c.at.Offset < c.end {
			return false
		}
	}
	return true
}

// relocate follows leaders that have moved, and stops at a topic that is no longer the same.
func (f *fetcher) relocate(parts layout) error {
	positions := make(stream.Positions, len(f.cursors))
	for split, c := range f.cursors {
		positions[split] = c.at
		p, exists := parts[split]
		switch {
		case !exists && !c.deleted && c.number == 0:
			slog.Warn("the topic no longer exists", "topic", c.topic)
		case exists && p != c.partition:
			c.partition, c.replica = p, p.leader
		}
		c.deleted = !exists
	}
	return recreated(parts, positions)
}

// launch sends a request to every idle broker that has something to be asked for.
func (f *fetcher) launch(ctx context.Context) {
	due, now := map[int32][]*cursor{}, time.Now()
	for _, c := range f.cursors {
		if c.asked || c.deleted || c.next >= c.end || now.Before(c.rest) {
			continue
		}
		if c.replica < 0 {
			f.postpone(c, kerr.LeaderNotAvailable)
			continue
		}
		if f.lanes[c.replica] == nil {
			f.lanes[c.replica] = &lane{backoff: retry.Backoff{What: fmt.Sprintf("fetch %s from broker %d", f.kafka.Config, c.replica)}}
		}
		if !f.lanes[c.replica].busy {
			due[c.replica] = append(due[c.replica], c)
		}
	}
	for broker, cursors := range due {
		l, request := f.lanes[broker], f.request(cursors)
		l.busy = true
		go func() {
			if retry.Sleep(ctx, time.Until(l.rest)) != nil {
				return
			}
			r := reply{broker: broker, sent: time.Now(), cursors: cursors}
			if r.response, r.err = request.RequestWith(ctx, insistent{f.kafka.Broker(int(broker))}); r.err == nil {
				r.err = kerr.ErrorForCode(r.response.ErrorCode)
			}
			if r.err == nil {
				l.backoff.Recovered()
				l.backoff = retry.Backoff{What: l.backoff.What}
			} else if signal(f.watch.hurry); passing(r.err) {
				r.response, r.err = nil, l.backoff.Wait(ctx, r.err)
			}
			select {
			case f.replies <- r:
			case <-ctx.Done():
			}
		}()
	}
}

// request asks first for the partitions that have waited longest, as a broker fills its reply in order.
func (f *fetcher) request(cursors []*cursor) *kmsg.FetchRequest {
	slices.SortFunc(cursors, func(a, b *cursor) int { return cmp.Or(cmp.Compare(a.served, b.served), cmp.Compare(a.split, b.split)) })
	// Each broker has one reply on its way, one more is being unpacked, and as many are garbage.
	size := cmp.Or(f.kafka.fetchBytes, int32(min(max(f.memory/int64(2*len(f.lanes)+2), 256<<10), 2<<20)))
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(f.kafka.fetchWait.Milliseconds()), 1, size
	request.IsolationLevel, request.SessionEpoch, request.Rack = readCommitted, -1, f.kafka.rack
	topics := map[string]int{}
	for _, c := range cursors {
		c.asked = true
		if _, ok := topics[c.topic]; !ok {
			topics[c.topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.topic, TopicID: c.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = c.number, c.next, c.epoch
		p.PartitionMaxBytes = cmp.Or(f.kafka.partitionBytes, max(size/int32(len(cursors)), min(size, 1<<20)))
		if c.replica == c.leader {
			p.LastFetchedEpoch = c.lastEpoch
		}
		topic := &request.Topics[topics[c.topic]]
		topic.Partitions = append(topic.Partitions, p)
	}
	return request
}

// An answer is one partition's part of a reply.
type answer struct {
	*cursor
	*kmsg.FetchResponseTopicPartition
}

// answers leaves out the cursors that were dropped while the request was open.
func (f *fetcher) answers(r reply) (answers []answer) {
	type key struct {
		topic  string
		id     [16]byte
		number int32
	}
	asked := make(map[key]*cursor, len(r.cursors))
	for _, c := range r.cursors {
		switch {
		case f.cursors[c.split] != c:
		case r.response.Version >= 13: // from here on, replies name topics by id alone
			asked[key{id: c.topicID, number: c.number}] = c
		default:
			asked[key{topic: c.topic, number: c.number}] = c
		}
	}
	for _, t := range r.response.Topics {
		for i, p := range t.Partitions {
			if c := asked[key{t.Topic, t.TopicID, p.Partition}]; c != nil {
				answers = append(answers, answer{c, &t.Partitions[i]})
			}
		}
	}
	return answers
}

// receive sends on the records of a reply, after asking for the next ones.
func (f *fetcher) receive(ctx context.Context, r reply) error {
	l := f.lanes[r.broker]
	l.busy = false
	for _, c := range r.cursors {
		c.asked = false
		if r.response == nil {
			c.replica = c.leader
		}
	}
	if r.err != nil {
		return fmt.Errorf("read %s: %w", f.kafka.Config, r.err)
	}
	if r.response == nil {
		return nil
	}
	var size int
	var good []answer
	for _, a := range f.answers(r) {
		ok, err := f.accept(ctx, a)
		if err != nil {
			return err
		}
		if ok {
			good, size = append(good, a), size+len(a.RecordBatches)
		}
	}
	behind := slices.ContainsFunc(good, func(a answer) bool { return len(a.RecordBatches) > 0 && a.next < a.stable })
	if size < 128<<10 && !behind {
		l.rest = r.sent.Add(trickle)
	}
	f.launch(ctx)
	for _, a := range good {
		var caughtUp time.Time
		f.watch.saw(a.split, a.HighWatermark, r.sent)
		if a.next >= a.HighWatermark && a.next <= a.end {
			caughtUp = r.sent
		}
		if err := f.unpack(a, caughtUp); err != nil {
			return err
		}
	}
	return nil
}

// accept moves the cursor's next offset past the answer, or deals with its error.
func (f *fetcher) accept(ctx context.Context, a answer) (bool, error) {
	c := a.cursor
	switch err := logError(a.ErrorCode); {
	case errors.Is(err, kerr.OffsetOutOfRange):
		// A follower, or a leader that has just taken over, may say so wrongly.
		starts, ends, err := f.kafka.bounds(ctx, f.owned(), logEnd)
		if err != nil {
			return false, err
		}
		parts, err := f.watch.refresh(ctx)
		if err != nil {
			return false, err
		}
		positions := stream.Positions{}
		for split, c := range f.cursors {
			positions[split] = stream.Position{Offset: c.next}
		}
		c.lastEpoch = -1
		f.postpone(c, kerr.OffsetOutOfRange)
		return false, cmp.Or(f.relocate(parts), outOfRange(positions, starts, ends))
	case err != nil && !passing(err):
		return false, fmt.Errorf("read %s at offset %d: %w", c.split, c.next, err)
	case err != nil:
		f.postpone(c, err)
		return false, nil
	case a.DivergingEpoch.EndOffset >= 0 && a.DivergingEpoch.EndOffset < c.next:
		return false, &stream.StopError{
			Cause: truncation(c.split, a.DivergingEpoch.EndOffset, c.next), ReadAgain: rereadTruncated, Skip: skipToEnd, Splits: []string{c.split},
		}
	case a.DivergingEpoch.EndOffset >= 0:
		c.lastEpoch = -1
		return false, nil
	case a.PreferredReadReplica >= 0:
		c.replica = a.PreferredReadReplica
		return false, nil
	}
	c.failures, c.stable = 0, a.LastStableOffset
	for b := range batches(a.RecordBatches) {
		if b.next() > c.next {
			f.served++
			c.next, c.lastEpoch, c.served = b.next(), b.epoch(), f.served
		}
	}
	return true, nil
}

func (f *fetcher) owned() layout {
	parts := layout{}
	for split, c := range f.cursors {
		parts[split] = c.partition
	}
	return parts
}

// postpone leaves a partition out for a while. Leaders move often, so only a lasting error is logged.
func (f *fetcher) postpone(c *cursor, cause error) {
	signal(f.watch.hurry)
	c.failures++
	c.replica, c.rest = c.leader, time.Now().Add(min(time.Duration(c.failures)*100*time.Millisecond, 2*time.Second))
	if c.failures%30 == 5 {
		slog.Warn("read "+c.split+" failed; trying again", "error", cause)
	}
}
