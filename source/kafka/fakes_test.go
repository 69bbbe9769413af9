package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantText(t *testing.T, got any, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(got), text) {
			t.Fatalf("%q lacks %q", fmt.Sprint(got), text)
		}
	}
}

type broker struct {
	*kfake.Cluster
	t *testing.T
}

func newBroker(t *testing.T, opts ...kfake.Opt) *broker {
	t.Parallel()
	c := must.Get(kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2)}, opts...)...))
	t.Cleanup(c.Close)
	return &broker{c, t}
}

func (b *broker) config(topics string, props ...string) Config {
	b.t.Helper()
	given := map[string]string{"metadata.max.age.ms": "100", "fetch.max.wait.ms": "50", "session.timeout.ms": "120000"}
	for _, prop := range props {
		name, value, _ := strings.Cut(prop, "=")
		given[name] = value
	}
	c, err := Parse("kafka://"+b.ListenAddrs()[0]+"/"+topics, given)
	check(b.t, err)
	return c
}

func (b *broker) source(topics string, opts Options, props ...string) *Source {
	b.t.Helper()
	s, err := NewSource(b.t.Context(), b.config(topics, props...), opts)
	check(b.t, err)
	b.t.Cleanup(func() { _ = s.Close() })
	return s
}

func (b *broker) client(opts ...kgo.Opt) *kgo.Client {
	client := must.Get(kgo.NewClient(append(opts, kgo.SeedBrokers(b.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...))
	b.t.Cleanup(client.Close)
	return client
}

// numbered is records whose values are the numbers from first up to end, spread over the partitions.
func numbered(topic string, partitions, first, end int) (records []*kgo.Record) {
	for n := first; n < end; n++ {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(n % partitions), Value: []byte(strconv.Itoa(n))})
	}
	return records
}

func (b *broker) produce(records []*kgo.Record, opts ...kgo.Opt) {
	b.t.Helper()
	check(b.t, b.client(opts...).ProduceSync(b.t.Context(), records...).FirstErr())
}

// A store stands for a table: it commits values and moves together, if the moves still hold.
type store struct {
	mu        sync.Mutex
	positions stream.Positions
	values    []string
	group     string
	exclusive bool
}

func newStore() *store { return &store{positions: stream.Positions{}} }

func (s *store) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.values)
}

func (s *store) stored() stream.Positions {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.positions)
}

// expect waits for the numbers in the ranges, each a first and an end, and fails on any other value.
func (s *store) expect(t *testing.T, ranges ...int) {
	t.Helper()
	var want []string
	for r := range slices.Chunk(ranges, 2) {
		for n := r[0]; n < r[1]; n++ {
			want = append(want, strconv.Itoa(n))
		}
	}
	eventually(t, fmt.Sprintf("%d values are stored", len(want)), func() bool { return s.count() >= len(want) })
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(want)
	if got := slices.Sorted(slices.Values(s.values)); !slices.Equal(got, want) {
		t.Fatalf("stored %d values, want %d: %.200s", len(got), len(want), fmt.Sprint(got))
	}
}

// A feed commits every chunk at once.
type feed struct {
	*store
	source   *Source
	started  string
	backlog  stream.Backlog
	records  int
	largest  int
	caughtUp map[string]time.Time
}

func (s *store) feed(source *Source) *feed {
	return &feed{store: s, source: source, caughtUp: map[string]time.Time{}}
}

func (f *feed) Stored(context.Context) (stream.Positions, error) { return f.stored(), nil }
func (f *feed) Flush(context.Context) error                      { return nil }
func (f *feed) Group() (string, bool)                            { return f.group, f.exclusive }
func (f *feed) Started(where string)                             { f.started = where }
func (f *feed) Remaining(backlog stream.Backlog)                 { f.backlog = backlog }

func (f *feed) Send(_ context.Context, chunk *stream.Chunk) error {
	if chunk.Release != nil {
		defer chunk.Release()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	moves := slices.DeleteFunc(slices.Clone(chunk.Moves), func(m stream.Move) bool { return m.From == m.To })
	if slices.ContainsFunc(moves, func(m stream.Move) bool { return f.positions[m.Split] != m.From }) {
		return stream.ErrDisplaced
	}
	f.positions.Apply(moves)
	f.source.Committed(moves)
	for _, m := range chunk.Moves {
		if !m.CaughtUp.IsZero() {
			f.caughtUp[m.Split] = m.CaughtUp
		}
	}
	for _, m := range chunk.Messages {
		f.values = append(f.values, string(m.Value))
	}
	f.records, f.largest = f.records+len(chunk.Messages), max(f.largest, chunk.Size())
	return nil
}

func (f *feed) read() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.records
}

// run reads as a pipeline does, until stop is called or Read fails. ended then gives Read's error.
func (f *feed) run(t *testing.T) (stop func(), ended <-chan error) {
	ctx, cancel := context.WithCancel(t.Context())
	result, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		err := f.source.Read(ctx, f)
		for errors.Is(err, stream.ErrDisplaced) {
			err = f.source.Read(ctx, f)
		}
		result <- err
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop, result
}

// load reads to the end.
func (b *broker) load(s *store, topics, start string) (*feed, error) {
	b.t.Helper()
	f := s.feed(b.source(topics, Options{Start: start, UntilEnd: true}))
	ctx, cancel := context.WithTimeout(b.t.Context(), 30*time.Second)
	defer cancel()
	return f, f.source.Read(ctx, f)
}

func wantStop(t *testing.T, err error, splits []string, texts ...string) {
	t.Helper()
	stop, ok := errors.AsType[*stream.StopError](err)
	if !ok || !slices.Equal(stop.Splits, splits) || stop.ReadAgain == "" || stop.Skip == "" {
		t.Fatalf("got %#v, want a stop with ways on for %v", err, splits)
	}
	wantText(t, err, texts...)
}
