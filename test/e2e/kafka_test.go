package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/test/rig"
)

func TestKafkaOffsetsStandStillWhileCommitsAreRefused(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusConflict, http.StatusForbidden, http.StatusNotFound} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			lake, broker := rig.Remote(t), newKafka(t, 2, "events")
			broker.produce("events", 0, 100)
			run := lake.Start(broker.into("events")...)
			untilKafkaRows(run, lake, "events", 100)
			refused := lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits, Fault: rig.Fail(status)})
			broker.produce("events", 100, 200)
			rig.Eventually(t, "it has tried again, or given up", func() bool { return refused.Fired() >= 4 || !run.Running() })

			if offsets := kafkaOffsets(t, lake, "events"); !maps.Equal(offsets, map[string]int64{"events/0": 50, "events/1": 50}) {
				t.Fatalf("the positions moved to %v", offsets)
			}
			admin := kadm.NewClient(broker.client())
			groups, err := admin.ListGroups(t.Context())
			broker.check(err)
			committed, err := admin.FetchOffsets(t.Context(), groups.Groups()[0])
			broker.check(err)
			committed.Each(func(o kadm.OffsetResponse) {
				if o.At > 50 {
					t.Errorf("the group's offset of partition %d ran ahead to %d", o.Partition, o.At)
				}
			})
			if run.Running() {
				refused.Remove()
			} else {
				if result := run.Wait(); result.Code == 0 {
					t.Fatalf("it gave up, and exited 0:\n%s", result.Stderr)
				}
				refused.Remove()
				run = lake.Start(broker.into("events")...)
			}
			untilKafkaRows(run, lake, "events", 200)
			run.Stop().Expect(0)
			lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 200)})
		})
	}
}

func TestAFrozenKafkaReaderAddsNoRowTwiceWhenItWakes(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Remote(t), newKafka(t, 4, "events")
	broker.produce("events", 0, 100)
	zombie := lake.Start(broker.into("events")...)
	untilKafkaRows(zombie, lake, "events", 100)
	gate := rig.NewGate()
	lake.S3Proxy.Add(rig.Rule{Match: rig.Requests(http.MethodPut, ".parquet"), Times: 1, Fault: gate.Hold})
	broker.produce("events", 100, 200)
	zombie.Until("it is in the middle of a checkpoint", func() bool { return gate.Held() > 0 })
	zombie.Signal(syscall.SIGSTOP)

	heir := lake.Start(broker.into("events")...)
	for end := 300; end <= 700; end += 100 {
		broker.produce("events", end-100, end)
		untilKafkaRows(heir, lake, "events", end)
	}
	gate.Release()
	zombie.Signal(syscall.SIGCONT)
	zombie.UntilLogged("another writer")
	heir.Stop().Expect(0)
	broker.produce("events", 700, 800)
	untilKafkaRows(zombie, lake, "events", 800)
	zombie.Stop().Expect(0)
	lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 800)})
}

func TestKafkaReadersThatStartAtOnceShareOneTable(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Remote(t), newKafka(t, 4, "events")
	broker.produce("events", 0, 1000)
	one, other := lake.Start(broker.into("events")...), lake.Start(broker.into("events")...)
	one.UntilLogged("reading")
	other.UntilLogged("reading")
	broker.produce("events", 1000, 2000)
	untilKafkaRows(one, lake, "events", 2000)
	one.Stop().Expect(0)
	other.Stop().Expect(0)
	lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 2000)})
}

func TestARecreatedTopicStopsAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, flag string
		running    bool
		produced   int
	}{
		{"shorter, while stopped", "--read-again", false, 10},
		{"longer, while stopped", "--skip", false, 5000},
		{"shorter, while running", "--skip", true, 10},
		{"longer, while running", "--read-again", true, 5000},
		{"in a fresh cluster", "--read-again", false, 5000},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			lake, broker := rig.Local(t), newKafka(t, 2, "events")
			broker.produce("events", 0, 1000)
			lake.Run(broker.into("events", "--until-end")...).Expect(0)
			var run *rig.Process
			if c.running {
				run = lake.Start(broker.into("events")...)
				run.UntilLogged("resuming")
			}
			if strings.Contains(c.name, "cluster") {
				broker = newKafka(t, 2, "events")
			} else {
				broker.check(broker.DeleteTopic("events"))
				broker.check(broker.CreateTopic("events", 2, nil))
			}
			end := 1000 + c.produced
			broker.produce("events", 1000, end)
			if run == nil {
				run = lake.Start(broker.into("events")...)
			}
			stopped := run.Wait().Expect(3, "topic events was recreated")
			lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 1000)})

			followKafkaAdvice(t, lake, stopped, c.flag)
			lake.Run(broker.into("events", "--until-end")...).Expect(0)
			broker.produce("events", end, end+10)
			lake.Run(broker.into("events", "--until-end")...).Expect(0)
			want := rig.IDs(0, end+10)
			if c.flag == "--skip" {
				want = slices.Delete(want, 1000, end)
			}
			lake.Audit("default.events", rig.Want{IDs: want})
		})
	}
}

func TestOffsetsLostToRetentionStopAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("running ", running), func(t *testing.T) {
			t.Parallel()
			lake, broker := rig.Local(t), newKafka(t, 1, "events")
			broker.produce("events", 0, 100)
			// The fetch that is open when the process is frozen must not bring the new records.
			run := lake.Start(broker.into("events", "--kafka-property", "fetch.max.wait.ms=0")...)
			untilKafkaRows(run, lake, "events", 100)
			if run.Signal(syscall.SIGSTOP); !running {
				run.Kill()
			}
			broker.produce("events", 100, 300)
			broker.check(broker.DeleteRecords("events", 0, 250))
			if run.Signal(syscall.SIGCONT); !running {
				run = lake.Start(broker.into("events")...)
			}
			stopped := run.Wait().Expect(3, "events/0 lost offsets 100 to 249")

			followKafkaAdvice(t, lake, stopped, "--read-again")
			if summary := lake.Table("default.events").CurrentSnapshot().Summary; summary.Properties["ingest.reset"] == "" {
				t.Errorf("the table does not record the reset: %v", summary)
			}
			lake.Run(broker.into("events", "--until-end")...).Expect(0)
			lake.Audit("default.events", rig.Want{IDs: append(rig.IDs(0, 100), rig.IDs(250, 300)...)})
		})
	}
}

func TestATruncatedLogStopsAndThePrintedResetGoesOn(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newKafka(t, 1, "events")
	broker.produce("events", 0, 100)
	lake.Run(broker.into("events", "--until-end")...).Expect(0)
	broker.claimEnd("events", 80)
	stopped := lake.Run(broker.into("events")...).Expect(3, "events/0 was truncated: offsets 80 to 99")
	followKafkaAdvice(t, lake, stopped, "--skip")
	if offsets := kafkaOffsets(t, lake, "events"); offsets["events/0"] != -1 {
		t.Fatalf("the positions are %v", offsets)
	}
	lake.Run(broker.into("events", "--until-end")...).Expect(0)
	if offsets := kafkaOffsets(t, lake, "events"); offsets["events/0"] != 80 {
		t.Fatalf("the positions are %v", offsets)
	}
	lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 100)})
}

func TestEverythingSinceTheFirstStartFromLatestArrives(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newKafka(t, 2, "events")
	broker.produce("events", 9000, 9010)
	// No session ends within the test's patience, so the restart must not wait for one.
	flags := broker.into("events", "--start", "latest", "--kafka-property", "session.timeout.ms=240000")
	run := lake.Start(flags...)
	run.Until("the start is stored", func() bool { return len(kafkaOffsets(t, lake, "events")) == 2 })
	run.Kill()
	broker.produce("events", 0, 100)

	run = lake.Start(flags...)
	untilKafkaRows(run, lake, "events", 100)
	_, err := kadm.NewClient(broker.client()).UpdatePartitions(t.Context(), 6, "events")
	broker.check(err)
	broker.produce("events", 100, 400)
	untilKafkaRows(run, lake, "events", 400)
	run.Stop().Expect(0, "override --start latest")
	lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 400)})
}

func TestABoundedReadEndsOnOffsetsThatAreNeverDelivered(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newKafka(t, 1, "unused")
	broker.check(broker.CreateTopic("events", 6, map[string]string{"cleanup.policy": "compact"}))
	row := func(partition int32, key string, id int) *kgo.Record {
		return &kgo.Record{Topic: "events", Partition: partition, Key: []byte(key), Value: []byte(strings.TrimSpace(rig.Lines(id, id+1)))}
	}
	for _, r := range []*kgo.Record{row(0, "a", 0), row(0, "b", 100), row(0, "b", 101), row(0, "b", 1), row(0, "c", 2)} {
		broker.send(r)
	}
	broker.Compact()
	broker.send(&kgo.Record{Topic: "events", Partition: 1, Key: []byte("gone")}, &kgo.Record{Topic: "events", Partition: 2, Key: []byte("bad"), Value: []byte("{")})
	producer := broker.client(kgo.TransactionalID("producer"))
	begin := func(r *kgo.Record) {
		broker.check(producer.BeginTransaction())
		broker.check(producer.ProduceSync(t.Context(), r).FirstErr())
	}
	begin(row(3, "d", 3))
	broker.check(producer.EndTransaction(t.Context(), kgo.TryCommit))
	begin(row(4, "e", 102))
	broker.check(producer.EndTransaction(t.Context(), kgo.TryAbort))
	begin(row(5, "f", 103))

	want := map[string]int64{"events/0": 5, "events/1": 1, "events/2": 1, "events/3": 2, "events/4": 2, "events/5": 0}
	for range 2 {
		lake.Run(broker.into("events", "--until-end")...).Expect(0)
		lake.Audit("default.events", rig.Want{IDs: rig.IDs(0, 4), Read: 6, Absorbed: 1})
		if offsets := kafkaOffsets(t, lake, "events"); !maps.Equal(offsets, want) {
			t.Fatalf("the positions are %v, want %v", offsets, want)
		}
		// The second run has offsets to store, and no rows.
		broker.check(producer.EndTransaction(t.Context(), kgo.TryAbort))
		want["events/5"] = 2
	}
}

func TestThirtyTopicsGetATableEach(t *testing.T) {
	t.Parallel()
	var topics []string
	for n := range 30 {
		topics = append(topics, fmt.Sprint("shop", n))
	}
	lake, broker := rig.Local(t), newKafka(t, 2, topics[1:]...)
	for n, topic := range topics[1:] {
		broker.produce(topic, (n+1)*100, (n+2)*100)
	}
	run := lake.Start("--from", broker.url("shop*"), "--table", "{topic}", "--checkpoint", "500", "--kafka-property", "metadata.max.age.ms=1000")
	untilKafkaRows(run, lake, topics[1], 100)
	broker.check(broker.CreateTopic(topics[0], 2, nil))
	broker.produce(topics[0], 0, 100)
	for _, topic := range topics {
		untilKafkaRows(run, lake, topic, 100)
	}
	run.Stop().Expect(0)
	for n, topic := range topics {
		lake.Audit("default."+topic, rig.Want{IDs: rig.IDs(n*100, (n+1)*100)})
	}
}

func TestATopicIsCopiedOnceThroughKills(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newKafka(t, 3, "in")
	flags := []string{"--from", broker.url("in"), "--to", broker.url("out"), "--schema", rig.LinesSchema, "--checkpoint", "150"}
	for round := range 4 {
		run := lake.Start(flags...)
		run.UntilLogged("reading")
		for step := range 5 {
			broker.produce("in", (round*5+step)*100, (round*5+step+1)*100)
			time.Sleep(50 * time.Millisecond)
		}
		run.Kill()
	}
	broker.send(kafkaRecords("in", 1, "not JSON")...)
	lake.Run(append(flags, "--until-end")...).Expect(0)
	lake.Run(append(flags, "--until-end")...).Expect(0, "resuming", "nothing unread")

	lake.Run(broker.into("out", "--until-end")...).Expect(0)
	lake.Audit("default.out", rig.Want{IDs: rig.IDs(0, 2000)})
	var offsets int64
	for _, p := range broker.PartitionInfos("out_rejects") {
		offsets += p.HighWatermark
	}
	if offsets != 2 {
		t.Fatalf("out_rejects holds %d offsets, want one record and its commit", offsets)
	}
}

func TestWindowsCloseOnSilentPartitionsAndReachATopicOnceThroughAKill(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newKafka(t, 3, "in")
	// Partition 2 is never written, and partition 1 goes quiet after the first seconds.
	send := func(partition int32, first, end int) {
		var records []*kgo.Record
		for second := first; second < end; second++ {
			value := fmt.Appendf(nil, `{"ts": %q}`, time.Unix(1e9+int64(second), 0).UTC().Format(time.RFC3339))
			records = append(records, &kgo.Record{Topic: "in", Partition: partition, Value: value})
		}
		broker.send(records...)
	}
	flags := []string{
		"--from", broker.url("in"), "--to", broker.url("out"), "--checkpoint", "100", "--window", "10s", "--event-time", "ts", "--max-delay", "0", "--idle", "500ms",
		"--sql", "SELECT epoch(min(ts))::BIGINT - 1000000000 AS id, count(*) AS n FROM input",
	}
	send(0, 0, 35)
	send(1, 0, 15)
	run := lake.Start(flags...)
	run.UntilLogged("reading")
	copier := lake.Start("--from", broker.url("out"), "--table", "out", "--checkpoint", "100")
	untilKafkaRows(copier, lake, "out", 3)
	run.Kill()

	send(0, 35, 61)
	run = lake.Start(flags...)
	untilKafkaRows(copier, lake, "out", 6)
	run.Stop().Expect(0, "resuming")
	copier.Stop().Expect(0)
	var want []rig.Row
	for i, n := range []int64{20, 15, 10, 10, 10, 10} {
		want = append(want, rig.Row{"id": int64(i * 10), "n": n})
	}
	lake.Audit("default.out", rig.Want{Rows: want})
	if broker.TopicInfo("out_rejects") != nil {
		t.Fatal("some rows were called late")
	}
}
