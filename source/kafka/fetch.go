package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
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
	// served counts the turns that partitions have had.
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
	// vouched says that the present leader has compared lastEpoch with its log, and referred is
	// when it named another replica.
	vouched  bool
	referred time.Time
	served   int64
	asked    bool
	// failures counts the errors since the last good reply, and rest is when to ask again.
	failures int
	rest     time.Time
	// missing is since when the cluster has not listed the partition.
	missing time.Time
	drought drought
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

// A byName request is of the last version that names topics, for brokers that give them no ids.
type byName struct{ *kmsg.FetchRequest }

func (byName) MaxVersion() int16 { return 12 }

func (f *fetcher) ask(ctx context.Context, broker int32, request *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	var sent kmsg.Request = request
	if slices.ContainsFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == [16]byte{} }) {
		sent = byName{request}
	}
	response, err := f.kafka.Broker(int(broker)).RetriableRequest(ctx, sent)
	if err != nil {
		return nil, err
	}
	fetched := response.(*kmsg.FetchResponse)
	return fetched, kerr.ErrorForCode(fetched.ErrorCode)
}

// A topic that is missing for goneAfter is deleted, and not just unknown to one broker. A nearer
// replica is used for referralAge, as it may have fallen behind its leader since.
const (
	goneAfter   = 2 * time.Second
	referralAge = 30 * time.Second
)

// trickle paces the requests to a broker that has little to give, so that chunks are not tiny.
const trickle = 40 * time.Millisecond

func (s *Source) newFetcher(send func(*stream.Chunk) error) *fetcher {
	// A pipeline holds several chunks, so they are smaller where many pipelines share the memory.
	chunkSize := int(min(max(s.opts.Memory/16, 64<<10), stream.ChunkSize))
	return &fetcher{
		kafka: s.kafka, watch: s.watch, memory: s.opts.Memory,
		cursors: map[string]*cursor{}, lanes: map[int32]*lane{}, replies: make(chan reply),
		send: send, chunkSize: chunkSize, codecs: s.kafka.OptValue(kgo.WithDecompressor).(kgo.Decompressor),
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
		case exists:
			if c.missing = (time.Time{}); p != c.partition {
				c.partition, c.replica, c.vouched = p, p.leader, false
			}
		case c.missing.IsZero():
			if c.missing = time.Now(); c.number == 0 {
				slog.Warn("the topic no longer exists", "topic", c.topic)
			}
		case c.end != math.MaxInt64 && c.at.Offset < c.end && time.Since(c.missing) > goneAfter:
			return fmt.Errorf("topic %s was deleted before it was read to its end; leave it out of --from", c.topic)
		}
	}
	return recreated(parts, positions)
}

// launch sends a request to every idle broker that has something to be asked for.
func (f *fetcher) launch(ctx context.Context) {
	due, now := map[int32][]*cursor{}, time.Now()
	for _, c := range f.cursors {
		if c.asked || !c.missing.IsZero() || c.next >= c.end || now.Before(c.rest) {
			continue
		}
		if now.Sub(c.referred) > referralAge {
			c.replica = c.leader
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
			if r.response, r.err = f.ask(ctx, broker, request); r.err == nil {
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
	f.serve(cursors[0])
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
			// A leader that refers the client to another replica does not look at the epoch.
			if p.LastFetchedEpoch = c.lastEpoch; c.lastEpoch >= 0 && !c.vouched {
				request.Rack = ""
			}
		}
		topic := &request.Topics[topics[c.topic]]
		topic.Partitions = append(topic.Partitions, p)
	}
	return request
}

// serve sends a partition to the back of the queue. That goes for idle ones too: a request lists
// partitions by topic, so one that stayed in front would keep its whole topic there.
func (f *fetcher) serve(c *cursor) {
	f.served++
	c.served = f.served
}
