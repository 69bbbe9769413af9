package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/stream"
)

// An answer is one partition's part of a reply.
type answer struct {
	*cursor
	*kmsg.FetchResponseTopicPartition
	// from is the offset that was asked for.
	from int64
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
				answers = append(answers, answer{c, &t.Partitions[i], c.next})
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
	// A reply that is full leaves out partitions that do have records.
	if !slices.ContainsFunc(good, func(a answer) bool { return a.next > a.from }) {
		for _, a := range good {
			if err := f.endure(ctx, a); err != nil {
				return err
			}
		}
	}
	f.launch(ctx)
	for _, a := range good {
		end := a.HighWatermark
		if r.broker != a.leader {
			end = max(end, f.watch.end(a.split))
		}
		f.watch.saw(a.split, end, r.sent)
		var caughtUp time.Time
		if max(a.next, a.drought.emptyTo) >= end && a.next <= a.end {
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
	switch err := kerr.ErrorForCode(a.ErrorCode); {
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
	case errors.Is(err, kerr.CorruptMessage):
		return false, f.giveUp(c, err)
	case err != nil && !passing(err) && !errors.Is(err, kerr.UnknownServerError):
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
		c.replica, c.referred = a.PreferredReadReplica, time.Now()
		return false, nil
	}
	c.failures, c.stable, c.vouched = 0, a.LastStableOffset, true
	for b := range batches(a.RecordBatches) {
		if b.next() > c.next {
			c.next, c.lastEpoch = b.next(), b.epoch()
		}
	}
	if c.next > a.from || c.next >= c.stable {
		c.drought = drought{}
		f.serve(c)
	}
	return true, nil
}

// A drought is a run of replies that had room for a partition's next batch, said that its log goes
// on, and held none. Compaction can leave such a tail.
type drought struct {
	replies int
	since   time.Time
	// emptyTo, once the drought has lasted, is the offset up to which the log holds nothing.
	emptyTo int64
}

// endure keeps a drought from holding up the end of a run, or its windows. The position stays where
// it is, so records that a broker was only slow to give are not lost.
func (f *fetcher) endure(ctx context.Context, a answer) error {
	c, d := a.cursor, &a.drought
	if c.next >= c.stable || d.emptyTo >= c.stable {
		return nil
	}
	if d.replies++; d.replies == 1 {
		d.since = time.Now()
	}
	if d.replies < 3 || !f.sampling && time.Since(d.since) < max(20*f.kafka.fetchWait, time.Second) {
		return nil
	}
	if len(a.RecordBatches) > 0 {
		return f.giveUp(c, errors.New("the broker sends no whole batch"))
	}
	// Tiered storage that is slow answers with nothing too. Brokers without it may refuse to say.
	d.replies = 0
	if local, err := f.kafka.lookUp(ctx, layout{c.split: c.partition}, localStart); err != nil && passing(err) || local[c.split] > c.next {
		if !f.sampling {
			slog.Warn("the broker is slow to give records; waiting", "partition", c.split, "offset", c.next)
		}
		return nil
	}
	if d.emptyTo = c.stable; c.end != math.MaxInt64 {
		if !f.sampling {
			slog.Info("the rest of the partition holds no records", "partition", c.split, "from", c.next, "to", c.end)
		}
		c.end = c.next
	}
	return nil
}

// giveUp is for a log that the broker cannot read.
func (f *fetcher) giveUp(c *cursor, cause error) error {
	if f.sampling {
		c.end = 0
		return nil
	}
	return unreadable(c.split, c.next, cause)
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
