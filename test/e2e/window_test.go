package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/test/rig"
)

func readingLines(readings ...reading) (lines string) {
	for _, r := range readings {
		lines += r.String() + "\n"
	}
	return lines
}

func untilSums(p *rig.Process, lake *rig.Lake, want []rig.Row) {
	p.Until("the windows have closed", func() bool { return len(lake.Rows("default.sums")) >= len(want) })
}

// expectRejectReasons takes a part of each reject's reason, in the reasons' alphabetical order.
func expectRejectReasons(t *testing.T, lake *rig.Lake, table string, want ...string) {
	t.Helper()
	var reasons []string
	for _, row := range lake.Rows("default." + table + "_rejects") {
		reasons = append(reasons, fmt.Sprint(row["reason"]))
	}
	if slices.Sort(reasons); !slices.EqualFunc(reasons, want, strings.Contains) {
		t.Errorf("the rejects' reasons are %q, want %q", reasons, want)
	}
}

func TestOneTimestampFromTheFutureMakesNothingLate(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newWindowKafka(t, 1)
	flags := broker.windowed("--table", "sums", "--checkpoint", "50", "--max-delay", "0")
	future := reading{0, int(time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC).Sub(windowEpoch).Seconds()), "k0", "1"}
	broker.sendReadings(7, slices.Concat(readingsOf(0, 0, 22), []reading{future}, readingsOf(0, 22, 25)))
	run := lake.Start(flags...)
	untilSums(run, lake, sumsOf(readingsOf(0, 0, 25), 10, 20))
	run.Until("the outlier is kept", func() bool { return len(lake.Rows("default.sums_rejects")) > 0 })
	run.Kill()

	broker.sendReadings(7, append(readingsOf(0, 25, 55), reading{0, 3, "k0", "1"}))
	run = lake.Start(flags...)
	want := sumsOf(readingsOf(0, 0, 55), 10, 50)
	untilSums(run, lake, want)
	run.Until("the late row is kept", func() bool { return len(lake.Rows("default.sums_rejects")) > 1 })
	run.Stop().Expect(0, "rejected 1 record")
	lake.Audit("default.sums", rig.Want{Rows: want})
	expectRejectReasons(t, lake, "sums", "late: the event time 2024-01-01T00:00:03Z", "2099-01-01T00:00:00Z is in the future")
}

func TestSilentPartitionsLetWindowsCloseButADelayedBacklogDoesNot(t *testing.T) {
	t.Parallel()
	const busy, quiet, unused, delayed = 0, 1, 2, 3
	lake, broker := rig.Local(t), newWindowKafka(t, 4)
	for partition, node := range map[int32]int32{busy: 0, quiet: 0, unused: 0, delayed: 1} {
		broker.check(broker.MoveTopicPartition("readings", partition, node))
	}
	sent := slices.Concat(readingsOf(busy, 0, 65), readingsOf(quiet, 0, 12), readingsOf(delayed, 0, 65))
	broker.sendReadings(5, sent)
	// The delay begins once the reader has taken its sample and joins its group.
	release, joined := make(chan struct{}), false
	broker.Control(func(r kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		if joined = joined || r.Key() == kmsg.JoinGroup.Int16(); joined && r.Key() == kmsg.Fetch.Int16() && broker.CurrentNode() == 1 {
			broker.SleepControl(func() {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			})
		}
		return nil, nil, false
	})
	flags := broker.windowed("--table", "sums", "--checkpoint", "50", "--max-delay", "1s", "--idle", "300ms")
	run := lake.Start(flags...)
	run.Until("it has read the busy partition", func() bool {
		sums := lake.Table("default.sums")
		return sums != nil && strings.Contains(sums.Properties()["ingest.positions.main.default"], `"read":65`)
	})
	time.Sleep(2 * time.Second)
	if rows := lake.Rows("default.sums"); len(rows) > 0 {
		t.Fatalf("windows closed without the backlog: %v", rows)
	}
	close(release)
	untilSums(run, lake, sumsOf(sent, 10, 60))
	run.Kill()

	more := readingsOf(busy, 65, 85)
	broker.sendReadings(20, more)
	run = lake.Start(flags...)
	want := sumsOf(append(sent, more...), 10, 80)
	untilSums(run, lake, want)
	run.Stop().Expect(0)
	lake.Audit("default.sums", rig.Want{Rows: want})
	expectRejectReasons(t, lake, "sums")
}

func followedSums(more ...string) []string {
	return append([]string{
		"--from", "app.jsonl", "--follow", "--schema", readingSchema, "--sql", sumsByKey, "--event-time", "ts", "--max-delay", "0",
		"--table", "sums", "--checkpoint", "50",
	}, more...)
}

func TestChangedWindowFlagsStopUntilThePrintedResetIsRun(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"--read-again", "--skip"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			lake, broker := rig.Local(t), newWindowKafka(t, 1)
			flags := broker.windowed("--table", "sums", "--until-end")
			broker.sendReadings(20, readingsOf(0, 0, 30))
			lake.Run(flags...).Expect(0)
			broker.sendReadings(20, readingsOf(0, 40, 60))
			flags = append(flags, "--slide", "5s")

			stopped := lake.Run(flags...).Expect(3, "--slide 10s", "--slide 5s")
			want := sumsOf(readingsOf(0, 0, 30), 10, 100)
			lake.Audit("default.sums", rig.Want{Rows: want})
			followKafkaAdvice(t, lake, stopped, way)
			lake.Run(flags...).Expect(0)
			lake.Audit("default.sums", rig.Want{Rows: append(want, sumsOf(readingsOf(0, 40, 60), 5, 100)...)})
		})
	}
}

// stopWithWindowsOpen follows app.jsonl until all of it is read, while its first window is open.
func stopWithWindowsOpen(t *testing.T) (lake *rig.Lake, path string) {
	lake = rig.Local(t)
	path = lake.WriteFile("app.jsonl", readingLines(readingsOf(0, 0, 5)...)+"not JSON\n")
	run := lake.Start(followedSums("--window", "10s")...)
	run.Until("it has read the file", func() bool { return len(lake.Rows("default.sums_rejects")) == 1 })
	run.Stop().Expect(0)
	return lake, path
}

func TestAnOpenWindowIsRefilledFromAFileThatWasRotatedMeanwhile(t *testing.T) {
	t.Parallel()
	lake, path := stopWithWindowsOpen(t)
	appendToFile(t, path, readingLines(readingsOf(0, 5, 7)...))
	renameFile(t, path, filepath.Join(lake.Dir, "app.jsonl.1"))
	lake.WriteFile("app.jsonl", "no JSON either\n"+readingLines(readingsOf(0, 7, 25)...))

	run := lake.Start(followedSums("--window", "10s", "--idle", "300ms")...)
	want := sumsOf(readingsOf(0, 0, 25), 10, 20)
	untilSums(run, lake, want)
	run.Stop().Expect(0)
	lake.Audit("default.sums", rig.Want{Rows: want})
	expectRejectReasons(t, lake, "sums", "JSON", "JSON")
}

func TestAFileThatLostTheRowsOfAnOpenWindowStopsTheRun(t *testing.T) {
	t.Parallel()
	lake, _ := stopWithWindowsOpen(t)
	lake.WriteFile("app.jsonl", readingLines(readingsOf(0, 7, 25)...))
	stopped := lake.Run(followedSums("--window", "10s")...).Expect(3, "app.jsonl has changed")

	followKafkaAdvice(t, lake, stopped, "--read-again")
	run := lake.Start(followedSums("--window", "10s")...)
	want := sumsOf(readingsOf(0, 7, 25), 10, 20)
	untilSums(run, lake, want)
	run.Stop().Expect(0)
	lake.Audit("default.sums", rig.Want{Rows: want})
}
