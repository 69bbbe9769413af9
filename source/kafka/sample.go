package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// A span is the offsets from one up to another.
type span struct{ from, to int64 }

// recent is how many of its last records stand in for a partition that --start leaves few of.
const recent = 1000

// Sample implements stream.Source. It reads from where --start points, or a little before the end.
func (s *Source) Sample(ctx context.Context, limit int, wait bool) ([]*stream.Chunk, error) {
	for {
		parts := s.watch.latest()
		starts, ends, err := s.kafka.bounds(ctx, parts, stableEnd)
		if err != nil {
			return nil, err
		}
		spans := map[string]span{}
		for split, end := range ends {
			from := s.begins[split]
			if from >= end {
				from = end - recent
			}
			if from = max(from, starts[split]); from < end {
				spans[split] = span{from, end}
			}
		}
		chunks, err := s.scan(ctx, parts, spans, limit)
		// Retention may have taken the oldest records just now; Read reports what matters.
		if stop, ok := errors.AsType[*stream.StopError](err); ok && stop.ReadAgain != "" {
			err = nil
		}
		if err != nil || len(chunks) > 0 || !wait || s.opts.UntilEnd {
			return chunks, err
		}
		if err := retry.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

var errEnough = errors.New("the sample is full")

// scan returns the first records of the spans, about limit bytes in all. With 0 it takes one of each.
func (s *Source) scan(ctx context.Context, parts layout, spans map[string]span, limit int) (chunks []*stream.Chunk, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var f *fetcher
	var total int
	taken := map[string]int{}
	f = s.newFetcher(func(chunk *stream.Chunk) error {
		for i, m := range chunk.Messages {
			size := len(m.Key) + len(m.Value) + 1
			taken[chunk.Split] += size
			if total += size; taken[chunk.Split] >= limit/len(spans) {
				chunk.Messages, f.cursors[chunk.Split].end = chunk.Messages[:i+1], 0
				break
			}
		}
		if len(chunk.Messages) > 0 {
			chunks = append(chunks, detached(chunk))
		}
		if limit > 0 && total >= limit {
			return errEnough
		}
		return nil
	})
	f.sampling = true
	for split, s := range spans {
		f.add(split, parts[split], stream.Position{Offset: s.from, ID: parts[split].id()}, s.to)
	}
	for err == nil && !f.finished() {
		f.launch(ctx)
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case reply := <-f.replies:
			err = f.receive(ctx, reply)
		case <-time.After(200 * time.Millisecond):
		}
		select {
		case <-s.watch.changed:
			err = cmp.Or(err, f.relocate(s.watch.latest()))
		default:
		}
	}
	if err == errEnough {
		err = nil
	}
	return chunks, err
}

// detached copies a chunk's records, so that a few of them do not keep a whole reply in memory.
func detached(chunk *stream.Chunk) *stream.Chunk {
	defer chunk.Release()
	kept := &stream.Chunk{Split: chunk.Split, Topic: chunk.Topic, Partition: chunk.Partition, Messages: slices.Clone(chunk.Messages)}
	for i, m := range kept.Messages {
		kept.Messages[i].Key, kept.Messages[i].Value = slices.Clone(m.Key), slices.Clone(m.Value)
	}
	return kept
}

// age describes the oldest first record of the longest few spans, or gives "" if that takes long.
func (s *Source) age(ctx context.Context, parts layout, spans map[string]span) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	splits := sortedKeys(spans)
	slices.SortStableFunc(splits, func(a, b string) int { return cmp.Compare(spans[b].to-spans[b].from, spans[a].to-spans[a].from) })
	for _, split := range splits[min(len(splits), 4):] {
		delete(spans, split)
	}
	chunks, _ := s.scan(ctx, parts, spans, 0)
	chunks = slices.DeleteFunc(chunks, func(c *stream.Chunk) bool { return c.Messages[0].Time < 0 })
	if len(chunks) == 0 {
		return ""
	}
	oldest := slices.MinFunc(chunks, func(a, b *stream.Chunk) int { return cmp.Compare(a.Messages[0].Time, b.Messages[0].Time) })
	age := humanize.Time(time.UnixMilli(oldest.Messages[0].Time))
	if age == "now" {
		age = "just now"
	}
	return ", the first record written " + age
}
