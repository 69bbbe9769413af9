package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/test/rig"
)

const (
	readingSchema = "k string, v string, ts timestamptz"
	sumsByKey     = "SELECT k, count(*) AS n, sum(v::BIGINT) AS total, epoch(min(ts))::BIGINT AS first FROM input GROUP BY k"
)

// windowEpoch is where a window of any length that these tests use begins.
var windowEpoch = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

// A reading is sent to a partition, and happened some seconds after windowEpoch.
type reading struct {
	partition int32
	second    int
	k, v      string
}

func (r reading) time() time.Time { return windowEpoch.Add(time.Duration(r.second) * time.Second) }

func (r reading) String() string {
	return fmt.Sprintf(`{"k":%q,"v":%q,"ts":%q}`, r.k, r.v, r.time().Format(time.RFC3339))
}

// readingsOf is one reading a second.
func readingsOf(partition int32, first, end int) (all []reading) {
	for second := first; second < end; second++ {
		all = append(all, reading{partition, second, fmt.Sprint("k", second%2), fmt.Sprint(second)})
	}
	return all
}

// sumsOf is what sumsByKey gives for the ten-second windows that end by a second.
func sumsOf(readings []reading, slide, end int) (rows []rig.Row) {
	at := map[string]rig.Row{}
	for _, r := range readings {
		v, err := strconv.ParseInt(r.v, 10, 64)
		for start := r.second - r.second%slide; err == nil && start > r.second-10; start -= slide {
			key := fmt.Sprint(start, r.k)
			if at[key] == nil {
				at[key] = rig.Row{
					"window_start": reading{second: start}.time(), "window_end": reading{second: start + 10}.time(),
					"k": r.k, "n": int64(0), "total": int64(0), "first": r.time().Unix(),
				}
				if start+10 <= end {
					rows = append(rows, at[key])
				}
			}
			row := at[key]
			row["n"], row["total"], row["first"] = row["n"].(int64)+1, row["total"].(int64)+v, min(row["first"].(int64), r.time().Unix())
		}
	}
	return rows
}

// newWindowKafka has two brokers, the topic readings, and no long wait for a killed reader.
func newWindowKafka(t *testing.T, partitions int32) *kafkaBroker {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(partitions, "readings"), kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return &kafkaBroker{cluster, t}
}

func (b *kafkaBroker) windowed(more ...string) []string {
	return append([]string{
		"--from", b.url("readings"), "--schema", readingSchema, "--sql", sumsByKey, "--window", "10s", "--event-time", "ts",
		"--kafka-property", "session.timeout.ms=2000", "--kafka-property", "fetch.max.wait.ms=50",
	}, more...)
}

// sendReadings sends them in batches of a size.
func (b *kafkaBroker) sendReadings(size int, readings []reading) {
	b.t.Helper()
	client := b.client(kgo.ProducerLinger(0))
	for batch := range slices.Chunk(readings, size) {
		var records []*kgo.Record
		for _, r := range batch {
			records = append(records, &kgo.Record{Topic: "readings", Partition: r.partition, Value: []byte(r.String())})
		}
		b.check(client.ProduceSync(b.t.Context(), records...).FirstErr())
	}
}

// committedValues are what a read-committed consumer finds in a topic of one partition.
func (b *kafkaBroker) committedValues(topic string) (values [][]byte) {
	b.t.Helper()
	client := b.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ends, err := kadm.NewClient(client).ListCommittedOffsets(b.t.Context(), topic)
	b.check(err)
	ctx, cancel := context.WithTimeout(b.t.Context(), rig.Patience)
	defer cancel()
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		b.check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if next = r.Offset + 1; !r.Attrs.IsControl() {
				values = append(values, r.Value)
			}
		})
	}
	return values
}

func (b *kafkaBroker) committedSums(topic string) (rows []rig.Row) {
	for _, value := range b.committedValues(topic) {
		var row struct {
			Start           time.Time `json:"window_start"`
			End             time.Time `json:"window_end"`
			K               string
			N, Total, First int64
		}
		b.check(json.Unmarshal(value, &row))
		rows = append(rows, rig.Row{"window_start": row.Start, "window_end": row.End, "k": row.K, "n": row.N, "total": row.Total, "first": row.First})
	}
	return rows
}

func TestEachWindowIsWrittenOnceWhateverTheBatchesCheckpointsAndKills(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		toKafka, slide := seed%2 == 1, []int{10, 2}[seed/2%2]
		t.Run(fmt.Sprintf("seed %d, to Kafka %t, slide %ds", seed, toKafka, slide), func(t *testing.T) {
			t.Parallel()
			runWindowModel(t, rand.New(rand.NewPCG(seed, 5)), toKafka, slide)
		})
	}
}

func runWindowModel(t *testing.T, random *rand.Rand, toKafka bool, slide int) {
	const partitions, rounds, perRound = 3, 3, 400
	lake, broker := rig.Local(t), newWindowKafka(t, partitions)
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	output, written := []string{"--table", "sums"}, func() []rig.Row { return lake.Rows("default.sums") }
	if toKafka {
		output, written = []string{"--to", broker.url("sums")}, func() []rig.Row { return broker.committedSums("sums") }
		broker.check(broker.CreateTopic("sums", 1, nil))
	}
	flags := func(more ...string) []string {
		return broker.windowed(slices.Concat(output, more, []string{
			"--slide", fmt.Sprint(slide, "s"), "--max-delay", "4s", "--idle", "1h",
			"--checkpoint", pick("10", "70", "300"), "--write-parallelism", pick("1", "2", "5"),
			"--kafka-property", "max.partition.fetch.bytes=" + pick("200", "2000", "1000000"),
		})...)
	}
	var sent []reading
	bad := 0
	sendMore := func() {
		from := len(sent)
		for i := range perRound {
			r := reading{random.Int32N(partitions), 10 + (from+i)/8 - random.IntN(4), pick("a", "b", "c", "d"), fmt.Sprint(random.IntN(1000))}
			if random.IntN(100) == 0 {
				r.v, bad = "n/a", bad+1
			}
			sent = append(sent, r)
		}
		broker.sendReadings(1+random.IntN(60), sent[from:])
	}
	for range rounds {
		before := len(written())
		sendMore()
		run := lake.Start(flags()...)
		run.Until("it has written more windows", func() bool { return len(written()) > before })
		sendMore()
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		if result := run.Kill(); result.Code != rig.Killed {
			t.Fatalf("it ended by itself:\n%s", result.Stderr)
		}
	}
	lake.Run(flags("--until-end")...).Expect(0)

	if err := rig.Compare(written(), sumsOf(sent, slide, 1<<30)); err != nil {
		t.Error(err)
	}
	rejects := len(lake.Rows("default.sums_rejects"))
	if toKafka {
		rejects = len(broker.committedValues("sums_rejects"))
	}
	if rejects != bad {
		t.Errorf("%d rejects, want %d", rejects, bad)
	}
}
