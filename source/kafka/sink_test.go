package kafka

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func (b *broker) sink(from *Source) *Sink {
	b.t.Helper()
	s, err := NewSink(b.t.Context(), b.config("out"), SinkOptions{Name: "default", From: from})
	check(b.t, err)
	b.t.Cleanup(s.Close)
	return s
}

func rowsOf(json string, fields ...arrow.Field) *stream.Batch {
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(json))
	return &stream.Batch{Rows: must.Get(rows, err)}
}

func column(name string, kind arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: kind, Nullable: true}
}

func valueRow(n int) *stream.Batch {
	return rowsOf(fmt.Sprintf(`[{"_value": %d}]`, n), column("_value", arrow.PrimitiveTypes.Int64))
}

func advance(from, to int64) stream.Checkpoint {
	return stream.Checkpoint{Moves: []stream.Move{{Split: "in/0", From: stream.Position{Offset: from}, To: stream.Position{Offset: to}}}}
}

func (b *broker) expectOutput(ranges ...int) {
	b.t.Helper()
	out := newStore()
	must.Get(b.load(out, "out", ""))
	out.expect(b.t, ranges...)
}

func TestOutputRejectsAndPositionsAreCommittedTogether(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(2, "in"))
	ctx, s := t.Context(), b.sink(b.source("in", Options{}))
	first, second, third := s.Begin(), s.Begin(), s.Begin()
	written := make(chan error)
	go func() { written <- second.Write(ctx, valueRow(1)) }()
	batch := valueRow(0)
	batch.Rejects = []stream.Reject{{Raw: []byte("{"), Split: "in/0", Offset: 1, Reason: "cut short"}}
	check(t, first.Write(ctx, batch))
	check(t, first.Commit(ctx, advance(0, 2)))
	check(t, <-written)
	check(t, s.producer.flush(ctx))
	second.Abort()
	if err := third.Write(ctx, valueRow(2)); !errors.Is(err, stream.ErrDisplaced) {
		t.Fatalf("a checkpoint behind a dropped one took rows: %v", err)
	}
	third.Abort()

	b.expectOutput(0, 1)
	if stored := must.Get(s.Stored(ctx)); !maps.Equal(stored, stream.Positions{"in/0": {Offset: 2}}) {
		t.Fatalf("stored %v", stored)
	}
	reject := b.client(kgo.ConsumeTopics("out_rejects"), kgo.FetchIsolationLevel(kgo.ReadCommitted())).PollFetches(ctx).Records()[0]
	wantText(t, fmt.Sprintf("%s %s", reject.Value, reject.Headers), "{ [{split in/0} {offset 1} {reason cut short}]")
}

func TestWholePositionsSurviveInOffsetMetadata(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(2, "in"))
	ctx, s := t.Context(), b.sink(b.source("in", Options{}))
	noise := make([]byte, 12_000)
	must.Get(rand.NewChaCha8([32]byte{}).Read(noise))
	want := stream.Positions{}
	for _, step := range []stream.Positions{
		{stream.InputSplit: {ID: hex.EncodeToString(noise)}},
		{"in/1": {Offset: 5, ID: "id", Time: 99, Read: 8, Fingerprint: "0@5"}, stream.WindowSplit: {ID: "10s", Time: 90}},
		{"in/0": {Offset: stream.End}, stream.InputSplit: {ID: "id long"}},
		{stream.WindowSplit: {}, stream.InputSplit: {}, "in/1": {}},
	} {
		var moves []stream.Move
		for split, to := range step {
			moves = append(moves, stream.Move{Split: split, From: want[split], To: to})
		}
		check(t, s.Begin().Commit(ctx, stream.Checkpoint{Moves: moves}))
		want.Apply(moves)
		if got := must.Get(b.sink(s.from).Stored(ctx)); !maps.Equal(got, want) {
			t.Fatalf("stored %.300s\nwant %.300s", fmt.Sprint(got), fmt.Sprint(want))
		}
		for split, o := range must.Get(s.kafka.groupOffsets(ctx, s.Group(), true)) {
			if len(o.metadata) > 4096 {
				t.Fatalf("%s has %d bytes of metadata", split, len(o.metadata))
			}
		}
	}
}

func TestAZombieIsFencedAndAStaleMoveRefused(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(1, "in"))
	ctx, zombie, heir := t.Context(), b.sink(b.source("in", Options{})), b.sink(b.source("in", Options{}))
	commit := func(s *Sink, n int, from, to int64) error {
		p := s.Begin()
		defer p.Abort()
		return errors.Join(p.Write(ctx, valueRow(n)), p.Commit(ctx, advance(from, to)))
	}
	check(t, commit(zombie, 0, 0, 1))
	frozen := zombie.Begin()
	check(t, frozen.Write(ctx, valueRow(101)))
	check(t, zombie.producer.flush(ctx))
	check(t, commit(heir, 1, 1, 2))
	if err := frozen.Commit(ctx, advance(1, 2)); !errors.Is(err, stream.ErrDisplaced) {
		t.Fatalf("the zombie's commit gave %v", err)
	}
	check(t, zombie.Begin().Commit(ctx, stream.Checkpoint{}))
	check(t, commit(heir, 2, 2, 3))
	if err := commit(zombie, 102, 1, 2); !errors.Is(err, stream.ErrDisplaced) {
		t.Fatalf("a stale move gave %v", err)
	}
	check(t, commit(zombie, 3, 3, 4))
	b.expectOutput(0, 4)
}

func TestACommitWhoseReplyIsLostCountsOnce(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(1, "in"))
	ctx, s := t.Context(), b.sink(b.source("in", Options{}))
	other := b.client(kgo.MaxVersions(kversion.V3_7_0()))
	// The first request is applied through another connection, and then its own is closed.
	var relaying atomic.Bool
	b.ControlKey(kmsg.EndTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		if relaying.Swap(true) {
			return nil, nil, false
		}
		b.SleepControl(func() { _, _ = other.Request(ctx, r) })
		return nil, errors.New("lost"), true
	})
	for at := int64(0); at < 3; at = must.Get(s.Stored(ctx))["in/0"].Offset {
		p := s.Begin()
		if err := errors.Join(p.Write(ctx, valueRow(int(at))), p.Commit(ctx, advance(at, at+1))); !errors.Is(err, stream.ErrDisplaced) {
			check(t, err)
		}
	}
	if !relaying.Load() {
		t.Fatal("no reply was lost")
	}
	b.expectOutput(0, 3)
}

func TestRowsBecomeRecords(t *testing.T) {
	s := &Sink{kafka: &cluster{Config: must.Get(Parse("kafka://b/out", nil))}, topic: "out", rejects: "out_rejects"}
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	long := strings.Repeat("x", 5000)
	for _, c := range []struct {
		batch *stream.Batch
		want  []string
	}{
		{rowsOf(`[{"id": 1, "name": "É\"w"}]`, column("id", number), column("name", text)), []string{`out nil {"id":1,"name":"É\"w"}`}},
		{rowsOf(`[{"_key": 7, "n": 1}, {"n": 2}]`, column("_key", number), column("n", number)), []string{`out 7 {"n":1}`, `out nil {"n":2}`}},
		{
			rowsOf(`[{"_KEY": "YQ==", "_value": "[1,2]"}, {"_KEY": "", "_value": "`+long+`"}, {"_KEY": "Yg=="}]`, column("_KEY", arrow.BinaryTypes.Binary), column("_value", text)),
			[]string{"out a [1,2]", "out  " + long, "out b nil"},
		},
		{rowsOf(`[{"_key": "2026-03-01", "_value": [1, 2]}]`, column("_key", arrow.FixedWidthTypes.Date32), column("_value", arrow.ListOf(number))), []string{"out 2026-03-01 [1,2]"}},
	} {
		var got []string
		records, _ := s.encode(c.batch)
		show := func(b []byte) string {
			if b == nil {
				return "nil"
			}
			return string(b)
		}
		for _, r := range records {
			got = append(got, r.Topic+" "+show(r.Key)+" "+show(r.Value))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got %.100q, want %.100q", got, c.want)
		}
	}
}

func TestOtherSourcesSendAtOnceAndARowTooLargeIsRejected(t *testing.T) {
	b := newBroker(t)
	ctx, s := t.Context(), b.sink(nil)
	p := s.Begin()
	check(t, p.Write(ctx, rowsOf(`[{"_value": "0"}, {"_value": "`+strings.Repeat("x", 2<<20)+`"}, {"_value": "1"}]`, column("_value", arrow.BinaryTypes.String))))
	check(t, p.Commit(ctx, advance(0, 3)))
	b.expectOutput(0, 2)
	if stored := must.Get(s.Stored(ctx)); stored["in/0"].Offset != 3 || s.Group() != "" {
		t.Fatalf("stored %v in group %q", stored, s.Group())
	}
	reject := b.client(kgo.ConsumeTopics("out_rejects")).PollFetches(ctx).Records()[0]
	wantText(t, fmt.Sprintf("%s", reject.Headers), "max.request.size", "cut-from 2097152")
}

func TestASinkRefusesWhatCannotWork(t *testing.T) {
	b := newBroker(t, kfake.SeedTopics(1, "in"))
	far := &broker{must.Get(kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("far"), kfake.SeedTopics(1, "in"))), t}
	t.Cleanup(far.Close)
	for says, opts := range map[string]SinkOptions{
		"another cluster":        {From: far.source("in", Options{})},
		"takes in what --to":     {From: b.source("*", Options{})},
		"transaction.timeout.ms": {From: b.source("in", Options{}), Checkpoint: time.Hour},
	} {
		_, err := NewSink(t.Context(), b.config("out"), opts)
		wantText(t, err, says)
	}
}
