package kafka

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func TestEveryCodecIsReadAndASecondRunAddsOnlyWhatIsNew(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(3, "a", "b")), newStore()
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		b.produce(numbered([]string{"a", "b"}[i%2], 3, i*3000, (i+1)*3000), kgo.ProducerBatchCompression(codec))
		f := must.Get(b.load(table, "a,b", ""))
		table.expect(t, 0, (i+1)*3000)
		if f.backlog != (stream.Backlog{Total: 3000, Unit: "records"}) {
			t.Fatalf("backlog %+v", f.backlog)
		}
	}
}

func TestBrokersWithoutTopicIDsAreRead(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(2, "a"), kfake.MaxVersions(kversion.V2_4_0())), newStore()
	b.produce(numbered("a", 2, 0, 100))
	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 100)
}

func TestChunksStaySmallHoweverWellAReplyIsCompressed(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(1, "a"))
	records := numbered("a", 1, 0, 2000)
	for _, r := range records {
		r.Value = []byte(strings.Repeat("x", 10_000))
	}
	b.produce(records, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(100_000))
	if f := must.Get(b.load(newStore(), "a", "")); f.records != 2000 || f.largest > 2*stream.ChunkSize {
		t.Fatalf("%d records, the largest chunk of %d bytes", f.records, f.largest)
	}
}

func TestUntilEndStopsAtTheEndsSeenAtTheStart(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(2, "a")), newStore()
	b.produce(numbered("a", 2, 0, 10))
	f := table.feed(b.source("a", Options{UntilEnd: true}))
	b.produce(numbered("a", 2, 10, 20))
	check(t, f.source.Read(t.Context(), f))
	table.expect(t, 0, 10)
	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 20)
}

func TestOffsetsWithoutRecordsMovePositions(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(3, "a")), newStore()
	producer := b.client(kgo.TransactionalID("one"))
	send := func(partition int32, first, end int) {
		check(t, producer.BeginTransaction())
		records := numbered("a", 1, first, end)
		for _, r := range records {
			r.Partition = partition
		}
		check(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	for _, txn := range []struct {
		partition  int32
		first, end int
		commit     kgo.TransactionEndTry
	}{{0, 100, 105, false}, {0, 0, 5, true}, {0, 105, 110, false}, {0, 5, 10, true}, {1, 110, 115, false}, {2, 10, 12, true}} {
		send(txn.partition, txn.first, txn.end)
		check(t, producer.EndTransaction(t.Context(), txn.commit))
	}
	send(2, 12, 15)

	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 12)
	for split, want := range map[string]int64{"a/0": 24, "a/1": 6, "a/2": 3} {
		if got := table.stored()[split].Offset; got != want {
			t.Errorf("%s is at %d, want %d", split, got, want)
		}
	}
	if lag := must.Get(Lag(t.Context(), b.config("a"), table.stored())); !maps.Equal(lag, map[string]int64{"a/0": 0, "a/1": 0, "a/2": 0}) {
		t.Errorf("lag %v", lag)
	}
	check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 15)
}

func TestStartChoosesTheFirstRecordOnce(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(2, "a"))
	records := numbered("a", 2, 0, 20)
	for i, r := range records {
		r.Timestamp = time.Now().Add(time.Duration(i-20)*24*time.Hour - time.Hour)
	}
	b.produce(records)
	var taken kadm.Offsets
	taken.AddOffset("a", 0, 2, -1)
	taken.AddOffset("a", 1, 2, -1)
	check(t, kadm.NewClient(b.client()).CommitAllOffsets(t.Context(), "Old", taken))

	for start, want := range map[string]struct {
		first int
		says  string
	}{
		"earliest":  {0, "starting from earliest in 2 partitions, 20 behind, the first record written 2 weeks ago"},
		"LATEST":    {20, "with nothing unread"},
		"6d":        {15, "5 behind, the first record written 5 days ago"},
		"2999-1-1":  {-1, "use earliest, latest"},
		"group:Old": {4, "16 behind"},
		"group:New": {-1, "that group has no offsets"},

		records[10].Timestamp.UTC().Add(-time.Minute).Format(time.DateTime): {10, "10 behind"},
	} {
		table := newStore()
		s, err := NewSource(t.Context(), b.config("a"), Options{Start: start, UntilEnd: true})
		f := table.feed(s)
		if err == nil {
			err = errors.Join(s.Read(t.Context(), f), s.Close())
		}
		if want.first < 0 {
			if !errors.As(err, new(stream.UsageError)) {
				t.Fatalf("--start %s: %v", start, err)
			}
			wantText(t, err, want.says)
			continue
		}
		check(t, err)
		wantText(t, f.started, want.says)
		wantText(t, must.Get(b.load(table, "a", "30d")).started, "resuming", "override --start 30d")
		table.expect(t, want.first, 20)
	}
}

func TestPartitionsAndTopicsAddedLaterStartAtTheirBeginning(t *testing.T) {
	for _, group := range []string{"", "g"} {
		t.Run("group "+group, func(t *testing.T) {
			b, table := newBroker(t, kfake.SeedTopics(2, "in-a", "other")), newStore()
			table.group = group
			b.produce(numbered("in-a", 2, 100, 110))
			table.feed(b.source("in-*", Options{Start: "latest"})).run(t)
			eventually(t, "the start is stored", func() bool { return len(table.stored()) == 2 })
			must.Get(kadm.NewClient(b.client()).UpdatePartitions(t.Context(), 6, "in-a"))
			check(t, b.CreateTopic("in-b", 2, nil))
			b.produce(append(numbered("in-a", 6, 0, 30), numbered("in-b", 2, 30, 40)...))
			b.produce(numbered("other", 2, 200, 210))
			table.expect(t, 0, 40)
		})
	}
}

func TestWatchedTopicsThatAppearLaterStartAtTheirBeginning(t *testing.T) {
	b, found := newBroker(t, kfake.SeedTopics(1, "in.a")), make(chan string, 2)
	c := b.config(`in\..+`)
	go func() { _ = WatchTopics(t.Context(), c, false, func(topic string) { found <- topic }) }()
	wantText(t, <-found, "in.a")
	check(t, b.CreateTopic("in.b", 1, nil))
	b.produce(numbered("in.b", 1, 0, 5))
	table := newStore()
	s := must.Get(NewSource(t.Context(), c.Only(<-found), Options{Start: "latest", UntilEnd: true}))
	check(t, errors.Join(s.Read(t.Context(), table.feed(s)), s.Close()))
	table.expect(t, 0, 5)
}

func TestAMissingTopicIsAnError(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(1, "a"), kfake.AllowAutoTopicCreation())
	_, err := NewSource(t.Context(), b.config("a,typo"), Options{})
	wantText(t, err, "topic typo does not exist")
	_, err = NewSource(t.Context(), b.config("typo*"), Options{UntilEnd: true})
	wantText(t, err, "no topic matches")
}

func TestARecreatedTopicStopsUntilItIsReset(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
	b.produce(numbered("a", 1, 0, 10))
	_, ended := table.feed(b.source("a", Options{})).run(t)
	table.expect(t, 0, 10)
	check(t, errors.Join(b.DeleteTopic("a"), b.CreateTopic("a", 1, nil)))
	b.produce(numbered("a", 1, 10, 50))
	wantStop(t, <-ended, []string{"a/*"}, "topic a was recreated")
	_, err := b.load(table, "a", "")
	wantStop(t, err, []string{"a/*"}, "topic a was recreated", table.stored()["a/0"].ID)

	table.positions["a/0"] = stream.Position{Offset: stream.Start}
	must.Get(b.load(table, "a", "latest"))
	table.expect(t, 0, 50)
}

func TestOffsetsOutsideTheLogStopUntilTheyAreReset(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
	b.produce(numbered("a", 1, 0, 10))
	must.Get(b.load(table, "a", ""))
	b.produce(numbered("a", 1, 10, 30))
	check(t, b.DeleteRecords("a", 0, 20))
	_, err := b.load(table, "a", "")
	wantStop(t, err, []string{"a/0"}, "a/0 lost offsets 10 to 19")

	table.positions["a/0"] = stream.Position{Offset: 35}
	_, err = b.load(table, "a", "")
	wantStop(t, err, []string{"a/0"}, "a/0 was truncated: offsets 30 to 34")

	table.positions["a/0"] = stream.Position{Offset: stream.End}
	must.Get(b.load(table, "a", ""))
	b.produce(numbered("a", 1, 30, 40))
	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 10, 30, 40)
}

func TestALogThatWasTruncatedAndHasGrownAgainStops(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1, "a")), newStore()
	b.produce(numbered("a", 1, 0, 10))
	must.Get(b.load(table, "a", ""))
	b.produce(numbered("a", 1, 10, 30))
	b.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		request := r.(*kmsg.FetchRequest)
		if request.Topics[0].Partitions[0].LastFetchedEpoch < 0 {
			return nil, nil, false
		}
		p, response := kmsg.NewFetchResponseTopicPartition(), request.ResponseKind().(*kmsg.FetchResponse)
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = 0, 7
		response.Topics = []kmsg.FetchResponseTopic{{TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return response, nil, true
	})
	_, err := b.load(table, "a", "")
	wantStop(t, err, []string{"a/0"}, "a/0 was truncated: offsets 7 to 9")
}

func TestReadingFollowsLeadersAndNearerReplicas(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(8, "a")), newStore()
	b.SetFollowers("a", 0, []int32{1 - b.LeaderFor("a", 0)})
	table.feed(b.source("a", Options{}, "client.rack=near")).run(t)
	for round := range 4 {
		b.produce(numbered("a", 8, round*100, (round+1)*100))
		table.expect(t, 0, (round+1)*100)
		b.ShufflePartitionLeaders()
	}
}

func TestReadingOutlastsAnOutage(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(4, "a")), newStore()
	table.group = "g"
	b.produce(numbered("a", 4, 0, 100))
	b.instance(table)
	table.expect(t, 0, 100)
	var refused atomic.Int32
	b.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		if refused.Add(1) > 30 {
			return nil, nil, false
		}
		b.KeepControl()
		return nil, errors.New("the broker is down"), true
	})
	eventually(t, "the outage is over", func() bool { return refused.Load() >= 30 })
	b.produce(numbered("a", 4, 100, 200))
	table.expect(t, 0, 200)
}

func TestAThousandPartitionsAreAllRead(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(1000, "a")), newStore()
	b.produce(numbered("a", 1000, 0, 5000))
	must.Get(b.load(table, "a", ""))
	table.expect(t, 0, 5000)
}

func TestASilentPartitionDoesNotHoldBackValidThrough(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(2, "a")), newStore()
	old := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	b.produce([]*kgo.Record{{Topic: "a", Timestamp: old}, {Topic: "a", Timestamp: old.AddDate(70, 0, 0)}})
	must.Get(b.load(table, "a", ""))
	b.produce(numbered("a", 1, 0, 1))

	began := time.Now()
	f := table.feed(b.source("a", Options{}))
	if through := f.source.ValidThrough(table.stored()); !through.Equal(old.Add(-time.Millisecond)) {
		t.Fatalf("with a record unread, valid through %v, want just before %v", through, old)
	}
	f.run(t)
	eventually(t, "all is complete", func() bool { return f.source.ValidThrough(table.stored()).After(began) })
	eventually(t, "both partitions are reported caught up", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return len(f.caughtUp) == 2
	})
	if through := f.source.ValidThrough(nil); through.Before(began) {
		t.Fatalf("went back to %v", through)
	}
}

func TestASampleIsSpreadAndConsumesNothing(t *testing.T) {
	b, table := newBroker(t, kfake.SeedTopics(4, "a", "empty")), newStore()
	b.produce(numbered("a", 4, 1000, 9000))
	for _, start := range []string{"earliest", "latest"} {
		size, splits := 0, map[string]bool{}
		for _, chunk := range must.Get(b.source("a", Options{Start: start}).Sample(t.Context(), 2000, true)) {
			size, splits[chunk.Split] = size+chunk.Size(), true
		}
		if len(splits) != 4 || size < 1000 || size > 2000 {
			t.Fatalf("from %s, sampled %d bytes of %v", start, size, splits)
		}
	}

	s := b.source("empty", Options{Start: "latest"})
	if chunks := must.Get(s.Sample(t.Context(), 100, false)); len(chunks) != 0 {
		t.Fatalf("sampled %d chunks of nothing", len(chunks))
	}
	producer := b.client()
	time.AfterFunc(100*time.Millisecond, func() { producer.Produce(t.Context(), numbered("empty", 1, 0, 1)[0], nil) })
	wantText(t, fmt.Sprintf("%q", must.Get(s.Sample(t.Context(), 100, true))[0].Messages[0].Value), `"0"`)
	table.feed(s).run(t)
	table.expect(t, 0, 1)
}
