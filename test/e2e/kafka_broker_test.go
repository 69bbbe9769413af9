package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/test/rig"
)

// A kafkaBroker is a fake cluster on loopback.
type kafkaBroker struct {
	*kfake.Cluster
	t *testing.T
}

func newKafka(t *testing.T, partitions int32, topics ...string) *kafkaBroker {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topics...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return &kafkaBroker{cluster, t}
}

func (b *kafkaBroker) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *kafkaBroker) url(topics string) string {
	return "kafka://" + b.ListenAddrs()[0] + "/" + topics
}

// into gives the flags that read a topic into the table of that name, without long pauses.
func (b *kafkaBroker) into(topic string, more ...string) []string {
	return append([]string{
		"--from", b.url(topic), "--table", topic, "--schema", rig.LinesSchema, "--checkpoint", "100",
		"--kafka-property", "metadata.max.age.ms=200",
	}, more...)
}

func (b *kafkaBroker) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	b.check(err)
	b.t.Cleanup(client.Close)
	return client
}

// kafkaRecords deals lines out to the partitions.
func kafkaRecords(topic string, partitions int, lines string) (records []*kgo.Record) {
	for line := range strings.Lines(lines) {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(len(records) % partitions), Value: []byte(strings.TrimSpace(line))})
	}
	return records
}

func (b *kafkaBroker) send(records ...*kgo.Record) {
	b.t.Helper()
	b.check(b.client().ProduceSync(b.t.Context(), records...).FirstErr())
}

// produce sends the rows with the ids from first up to end to all of a topic's partitions.
func (b *kafkaBroker) produce(topic string, first, end int) {
	b.t.Helper()
	b.send(kafkaRecords(topic, len(b.PartitionInfos(topic)), rig.Lines(first, end))...)
}

// claimEnd makes a topic of one partition say from now on that its log ends earlier than it did.
func (b *kafkaBroker) claimEnd(topic string, end int64) {
	b.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		request := r.(*kmsg.ListOffsetsRequest)
		if request.Topics[0].Partitions[0].Timestamp != -1 {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}}}
		return response, nil, true
	})
}

func untilKafkaRows(p *rig.Process, lake *rig.Lake, table string, n int) {
	p.Until("the rows have arrived in "+table, func() bool { return len(lake.Rows("default."+table)) >= n })
}

// kafkaOffsets gives the stored offset of each partition.
func kafkaOffsets(t *testing.T, lake *rig.Lake, table string) map[string]int64 {
	t.Helper()
	offsets := map[string]int64{}
	loaded := lake.Table("default." + table)
	if loaded == nil || loaded.Properties()["ingest.positions.main.default"] == "" {
		return offsets
	}
	var stored struct {
		Positions map[string]struct{ Offset int64 }
	}
	if err := json.Unmarshal([]byte(loaded.Properties()["ingest.positions.main.default"]), &stored); err != nil {
		t.Fatal(err)
	}
	for split, position := range stored.Positions {
		offsets[split] = position.Offset
	}
	return offsets
}

// followKafkaAdvice runs, in a shell, the printed `ingest reset` command that has the flag.
func followKafkaAdvice(t *testing.T, lake *rig.Lake, stopped rig.Result, flag string) {
	t.Helper()
	advice := regexp.MustCompile(`ingest( reset .*` + flag + `.*)`).FindStringSubmatch(stopped.Stderr)
	if advice == nil {
		t.Fatalf("no `ingest reset %s` in:\n%s", flag, stopped.Stderr)
	}
	rig.Command{Dir: lake.Dir, Through: []string{"sh", "-c", `"$0"` + advice[1]}}.Run(t).Expect(0)
}
