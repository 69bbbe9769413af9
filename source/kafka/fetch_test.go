package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

// sealed is a batch of the records, which spans ten offsets and the times 100 to 900.
func sealed(first int64, flags int16, records ...kmsg.Record) []byte {
	header := kmsg.RecordBatch{
		FirstOffset: first, Magic: 2, Attributes: flags, LastOffsetDelta: 9, FirstTimestamp: 100, MaxTimestamp: 900, NumRecords: int32(len(records)),
	}
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		header.Records = r.AppendTo(header.Records)
	}
	header.Length = int32(headerSize - lengthEnd + len(header.Records))
	b := header.AppendTo(nil)
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[crcEnd:], castagnoli))
	return b
}

func TestBatchesWithGapsOldFormatsAndACutEndAreUnpacked(t *testing.T) {
	old := (&kmsg.MessageV1{Offset: 30, MessageSize: 25, Magic: 1, Timestamp: 7, Value: []byte("old")}).AppendTo(nil)
	binary.BigEndian.PutUint32(old[lengthEnd:], crc32.ChecksumIEEE(old[magicAt:]))
	data := slices.Concat(
		sealed(0, 0, kmsg.Record{Value: []byte("read before")},
			kmsg.Record{OffsetDelta: 4, TimestampDelta64: -5, Key: []byte("k"), Headers: []kmsg.Header{{Key: "h"}}}),
		sealed(10, 0),
		sealed(20, appendTimeFlag, kmsg.Record{OffsetDelta: 1, Value: []byte{}}),
		old,
		sealed(40, 0, kmsg.Record{Value: []byte("cut")})[:headerSize+2])
	var got []stream.Message
	u := unpacker{chunkSize: 1, send: func(chunk *stream.Chunk) error { got = append(got, chunk.Messages...); return nil }}
	c := &cursor{at: stream.Position{Offset: 2}, end: 100}
	check(t, u.unpack(answer{cursor: c, FetchResponseTopicPartition: &kmsg.FetchResponseTopicPartition{RecordBatches: data}}, time.Time{}))
	want := []stream.Message{{Key: []byte("k"), Offset: 4, Time: 95}, {Value: []byte{}, Offset: 21, Time: 900}, {Value: []byte("old"), Offset: 30, Time: 7}}
	if !reflect.DeepEqual(got, want) || c.at.Offset != 31 {
		t.Fatalf("got %+v, up to %d", got, c.at.Offset)
	}
}

// answerFetches answers in place of a log of 100 offsets, where fill returns true.
func (b *broker) answerFetches(fill func(offset int64, p *kmsg.FetchResponseTopicPartition) bool) {
	b.produce(numbered("a", 1, 0, 100))
	b.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		request := r.(*kmsg.FetchRequest)
		p, response := kmsg.NewFetchResponseTopicPartition(), request.ResponseKind().(*kmsg.FetchResponse)
		p.HighWatermark, p.LastStableOffset = 100, 100
		if !fill(request.Topics[0].Partitions[0].FetchOffset, &p) {
			return nil, nil, false
		}
		response.Topics = []kmsg.FetchResponseTopic{{TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return response, nil, true
	})
}

func TestATailWithoutBatchesHoldsUpNothingAndMovesNoPosition(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
	b.answerFetches(func(offset int64, p *kmsg.FetchResponseTopicPartition) bool {
		if offset == 0 {
			p.RecordBatches = sealed(0, 0, kmsg.Record{Value: []byte("0")})
		}
		return true
	})
	must.Get(b.source("a", Options{}).Sample(t.Context(), 1<<20, true))
	must.Get(b.load(table, "a", ""))
	f := table.feed(b.source("a", Options{}))
	f.run(t)
	eventually(t, "the partition is reported caught up", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return len(f.caughtUp) == 1
	})
	if table.expect(t, 0, 1); table.stored()["a/0"].Offset != 10 {
		t.Fatalf("stored %v", table.stored())
	}
}

func TestDamageStopsARunAfterTheSoundBatchesAndNeverASample(t *testing.T) {
	hidden := sealed(10, 0, kmsg.Record{Value: []byte("1")})
	hidden[flagsAt] |= controlFlag
	for cause, damage := range map[string]kmsg.FetchResponseTopicPartition{
		"checksum":        {RecordBatches: hidden},
		"no whole batch":  {RecordBatches: make([]byte, 40)},
		"CORRUPT_MESSAGE": {ErrorCode: kerr.CorruptMessage.Code},
	} {
		t.Run(cause, func(t *testing.T) {
			b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
			b.answerFetches(func(offset int64, p *kmsg.FetchResponseTopicPartition) bool {
				if p.RecordBatches, p.ErrorCode = damage.RecordBatches, damage.ErrorCode; offset == 0 {
					p.RecordBatches, p.ErrorCode = append(sealed(0, 0, kmsg.Record{Value: []byte("0")}), damage.RecordBatches...), 0
				}
				return true
			})
			must.Get(b.source("a", Options{}).Sample(t.Context(), 1<<20, true))
			_, err := b.load(table, "a", "")
			if !errors.As(err, new(*stream.StopError)) {
				t.Fatalf("got %v, want a stop", err)
			}
			wantText(t, err, "offset 10", cause)
			table.expect(t, 0, 1)
		})
	}
}

func TestAnUnknownServerErrorIsWaitedOut(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
	var fetches atomic.Int32
	b.answerFetches(func(_ int64, p *kmsg.FetchResponseTopicPartition) bool {
		p.ErrorCode = kerr.UnknownServerError.Code
		return fetches.Add(1)%2 == 1
	})
	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 100)
}

func TestATopicDeletedBeforeItsEndFailsARunThatEnds(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
	b.answerFetches(func(_ int64, p *kmsg.FetchResponseTopicPartition) bool {
		p.ErrorCode = kerr.NotLeaderForPartition.Code
		return true
	})
	_, ended := table.feed(b.source("a", Options{UntilEnd: true})).run(t)
	eventually(t, "the start is stored", func() bool { return len(table.stored()) == 1 })
	check(t, b.DeleteTopic("a"))
	wantText(t, <-ended, "topic a was deleted")
}

func TestATopicWithABacklogStarvesNoOther(t *testing.T) {
	b, table := newBroker(t, kfake.NumBrokers(1), kfake.SeedTopics(2, "a", "b")), newStore()
	for _, topic := range []string{"a", "b"} {
		b.produce(numbered(topic, 1, 0, 5000), kgo.ProducerBatchMaxBytes(1000), kgo.ProducerBatchCompression(kgo.NoCompression()))
	}
	var apart atomic.Int64
	b.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		var offsets []int64
		for _, topic := range r.(*kmsg.FetchRequest).Topics {
			for _, p := range topic.Partitions {
				if p.Partition == 0 {
					offsets = append(offsets, p.FetchOffset)
				}
			}
		}
		apart.Store(max(apart.Load(), slices.Max(offsets)-slices.Min(offsets)))
		return nil, nil, false
	})
	f := table.feed(b.source("a,b", Options{}, "fetch.max.bytes=1000"))
	f.source.announced = true
	f.run(t)
	if table.expect(t, 0, 5000, 0, 5000); apart.Load() > 2000 {
		t.Fatalf("one topic got %d records ahead", apart.Load())
	}
}

func TestTopicsAreFetchedByNameWhereTheyHaveNoID(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(1, "a"))
	b.produce(numbered("a", 1, 0, 10))
	s := b.source("a", Options{})
	p, f := s.watch.latest()["a/0"], s.newFetcher(nil)
	p.topicID = [16]byte{}
	response := must.Get(f.ask(context.Background(), p.leader, f.request([]*cursor{f.add("a/0", p, stream.Position{}, 10)})))
	if answers := f.answers(reply{cursors: []*cursor{f.cursors["a/0"]}, response: response}); len(answers) != 1 || len(answers[0].RecordBatches) == 0 {
		t.Fatalf("got %+v", response)
	}
}

func TestEveryRunThatEndsRenewsAllOffsets(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(2, "in"))
	from, at := b.source("in", Options{UntilEnd: true}), stream.Position{Offset: 1}
	check(t, b.sink(from).Begin().Commit(t.Context(), stream.Checkpoint{Moves: []stream.Move{{Split: "in/0", To: at}, {Split: "in/1", To: at}}}))
	var renewed atomic.Int32
	b.ControlKey(kmsg.TxnOffsetCommit.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		renewed.Store(int32(len(r.(*kmsg.TxnOffsetCommitRequest).Topics[0].Partitions)))
		return nil, nil, false
	})
	check(t, b.sink(from).Begin().Commit(t.Context(), stream.Checkpoint{Final: true}))
	if renewed.Load() != 2 {
		t.Fatalf("renewed %d offsets of 2", renewed.Load())
	}
}
