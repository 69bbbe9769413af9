package transform

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

func counting(eventTime string) Options {
	return Options{SQL: "SELECT count(*) AS n FROM input", Window: 10 * time.Second, EventTime: eventTime, Idle: 30 * time.Second, Kafka: true}
}

func seconds(all ...int) (events []event) {
	for _, second := range all {
		events = append(events, event{ts: at(second)})
	}
	return events
}

func TestWindowsExcludeTheirEndAndRejectLateRows(t *testing.T) {
	opts := counting("ts")
	opts.MaxDelay = 2 * time.Second
	r := start(t, opts)
	r.send(0, append(seconds(0, 10, 11, 9, 12, 9), event{})...)
	r.cut(false)
	r.wantRows(window(0, `"n":2`))
	r.wantRejects("t/0 offset 5: late", "t/0 offset 6: the event time is missing")
	if !r.Watermark().Equal(at(10)) {
		t.Errorf("the watermark is %s", r.Watermark())
	}
	if moves := r.cut(false); len(moves) > 0 {
		t.Errorf("an idle checkpoint moves %v", moves)
	}
	r.cut(true)
	r.wantRows(window(0, `"n":2`), window(10, `"n":3`))
	r.crash(1)
	r.send(0, seconds(19, 20)...)
	r.cut(true)
	r.wantRows(window(0, `"n":2`), window(10, `"n":3`), window(20, `"n":1`))
}

func TestWindowsBeforeTheEpochAlignToIt(t *testing.T) {
	r := start(t, counting("ts"))
	before := -int(origin2024.Unix())
	r.send(0, seconds(before-11, before-10, before-1)...)
	r.cut(true)
	r.crash(1)
	r.send(0, seconds(before-1)...)
	r.cut(true)
	r.wantRows(window(before-20, `"n":1`), window(before-10, `"n":2`))
}

func TestEventTimeCanBeTextOrAnExpression(t *testing.T) {
	for eventTime, rejects := range map[string][]string{"v": {"t/0 offset 1: the event time is missing"}, "to_timestamp(k::INT)": {"t/0 offset 1: the event time is missing"}} {
		r := start(t, counting(eventTime))
		r.send(0, event{k: "1704067201", v: "2024-01-01T02:00:01+02:00"}, event{k: "soon", v: "soon"})
		r.cut(true)
		r.wantRows(window(0, `"n":1`))
		r.wantRejects(rejects...)
	}
}

func TestFilesHaveNoLateRowsWithinARun(t *testing.T) {
	opts := counting("ts")
	opts.Files = true
	r := start(t, opts)
	r.send(0, seconds(25, 1)...)
	r.cut(true)
	r.wantRows(window(0, `"n":1`), window(20, `"n":1`))
}

func TestOneFutureTimestampMakesNothingLate(t *testing.T) {
	r := start(t, counting("ts"))
	all := slices.Concat(seconds(1), []event{{ts: origin2024.AddDate(75, 0, 0)}}, seconds(2, 3, 11))
	r.send(0, all[:3]...)
	r.cut(false)
	r.crash(1)
	r.send(0, all[r.next[0]:]...)
	r.cut(false)
	r.wantRows(window(0, `"n":3`))
	r.wantRejects("t/0 offset 1: the event time 2099-01-01T00:00:00Z is in the future")
}

func TestAFastClockCannotPushTheWatermarkPastNow(t *testing.T) {
	r := start(t, counting("ts"))
	r.now = at(5)
	r.send(0, seconds(1, 600, 5)...)
	r.cut(true)
	r.wantRows(window(0, `"n":2`), window(600, `"n":1`))
}

func TestARowFromTheFutureStaysOutOnceItsTimeHasCome(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		r := start(t, counting("ts"))
		r.now = at(5)
		all := seconds(1, 7200, 7201)
		r.send(1) // Holds the windows open.
		r.send(0, all[:2]...)
		r.now = at(8000)
		if overtaken {
			r.send(0, all[2])
		}
		r.cut(false)
		r.crash(2)
		r.send(0, all...)
		r.cut(true)
		r.wantRows(window(0, `"n":1`), window(7200, `"n":1`))
		r.wantRejects("t/0 offset 1: the event time")
	}
}

func TestOnlySplitsKnownToBeSilentStopHoldingWindowsOpen(t *testing.T) {
	const unwritten, quiet, delayed, busy = 0, 1, 2, 3
	r := start(t, counting("ts"))
	r.crash(4)
	r.send(quiet, seconds(1)...)
	r.send(delayed, seconds(2)...)
	r.caughtUp(delayed)
	wait := func() {
		r.now = r.now.Add(time.Minute)
		r.caughtUp(unwritten)
		r.caughtUp(quiet)
	}
	wait()
	r.send(busy, seconds(3, 35)...)
	r.cut(false)
	r.wantRows()

	r.crash(4)
	r.send(quiet, seconds(1)...)
	r.send(busy, seconds(3, 35)...)
	wait()
	r.send(delayed, seconds(2, 4, 25)...)
	r.cut(false)
	r.wantRows(window(0, `"n":4`))
	r.wantRejects()
}

func TestWhenAllAreIdleOnlyKafkaTimestampsFollowTheClock(t *testing.T) {
	for eventTime, want := range map[string][]string{"": {window(0, `"n":1`)}, "ts": nil} {
		r := start(t, counting(eventTime))
		r.now = at(1)
		r.send(0, seconds(1)...)
		r.now = at(40)
		r.caughtUp(0)
		r.cut(false)
		r.wantRows(want...)
		r.now = at(80)
		r.caughtUp(0)
		if moves := r.cut(false); len(moves) > 0 {
			t.Errorf("an idle checkpoint moves %v", moves)
		}
	}
}

func TestChangedWindowFlagsStopUntilAReset(t *testing.T) {
	r := start(t, counting("ts"))
	r.send(0, seconds(1, 25)...)
	r.cut(false)
	other := start(t, counting(""))
	var stop *stream.StopError
	if err := other.Resume(t.Context(), r.stored); !errors.As(err, &stop) || stop.Splits[0] != stream.WindowSplit {
		t.Fatalf("got %v", err)
	}
	for reset, want := range map[stream.Position][]string{
		{Offset: stream.Start}: {window(0, `"n":1`), window(20, `"n":1`)},
		{Offset: stream.End, Time: r.stored[stream.WindowSplit].Time}: {window(20, `"n":1`)},
	} {
		other.stored, other.committed = stream.Positions{"t/0": r.stored["t/0"], stream.WindowSplit: reset}, output{}
		other.crash(1)
		other.send(0, seconds(1, 25)...)
		other.cut(true)
		other.wantRows(want...)
		other.wantRejects()
	}
}

func TestAWindowThatNoRowAloneFailsIsRejectedWhole(t *testing.T) {
	opts := counting("ts")
	opts.SQL = "SELECT sum(v::BIGINT) AS total FROM input"
	r := start(t, opts)
	const huge = "9000000000000000000"
	r.send(0, event{v: huge, ts: at(1)}, event{v: huge, ts: at(2)}, event{v: "x", ts: at(11)}, event{v: "1", ts: at(21)})
	r.cut(true)
	r.wantRows(window(20, `"total":1`))
	r.wantRejects("t/0 offset 0: --sql: Conversion", "t/0 offset 1: --sql: Conversion", "t/0 offset 2: --sql: Conversion")
}

// randomEvents are out of order by up to jitter seconds.
func randomEvents(random *rand.Rand, n, jitter int) []event {
	all := make([]event, n)
	for i := range all {
		all[i] = event{id: i, k: fmt.Sprint(random.IntN(6)), v: fmt.Sprint(random.IntN(1000)), ts: at(i/4 - random.IntN(jitter+1))}
	}
	return all
}

func TestManyWindowsAtOnceEqualEachAlone(t *testing.T) {
	for sql, together := range map[string]bool{
		"SELECT count(*) AS n, sum(v::INT / 7) AS s FROM input WHERE id % 100 < 20":                                         true,
		"SELECT first(v) AS open, last(v) AS close, list(id) AS ids, string_agg(k) AS ks FROM input":                        true,
		"SELECT k, count(*) AS n, last(v) AS v FROM input GROUP BY 1 ORDER BY n DESC LIMIT 2":                               true,
		"SELECT k FROM input GROUP BY ALL ORDER BY max(v) DESC NULLS FIRST LIMIT 3 OFFSET 1":                                true,
		"SELECT DISTINCT k, id % 2 AS odd FROM input ORDER BY ALL DESC":                                                     true,
		"SELECT id, lag(v) OVER (PARTITION BY k ORDER BY _partition, id) AS p, count(*) OVER () AS n FROM input ORDER BY v": true,
		"CREATE MACRO top() AS (SELECT max(v) FROM input); SELECT id FROM input WHERE v = top() ORDER BY id":                true,
		"WITH c AS (SELECT k, count(*) AS n FROM input GROUP BY k) SELECT max(n) AS most, count(DISTINCT n) AS d FROM c":    true,
		"SELECT id FROM input LIMIT 2":                       false,
		"SELECT id, row_number() OVER () AS n FROM input":    false,
		"FROM (SELECT id FROM input ORDER BY v, id LIMIT 2)": false,
	} {
		opts := Options{SQL: sql, Window: 10 * time.Second, Slide: 5 * time.Second, EventTime: "ts", MaxDelay: time.Hour, Kafka: true}
		r := start(t, opts)
		if r.windows.together != together {
			t.Errorf("%s: runs many windows at once: %t", sql, !together)
		}
		var results [2][]string
		for i := range results {
			r.stored, r.committed = stream.Positions{}, output{}
			r.crash(2)
			r.send(1-i, randomEvents(rand.New(rand.NewPCG(1, uint64(1-i))), 120, 3)...)
			r.send(i, randomEvents(rand.New(rand.NewPCG(1, uint64(i))), 120, 3)...)
			if r.windows.together {
				r.check(r.windows.flush())
				r.check(errors.Join(r.windows.deliver(t.Context(), r.windows.many(r.windows.low, r.windows.high), r.emit)))
				results[i] = r.pending.rows
			} else {
				r.cut(true)
				results[i] = r.committed.rows
			}
			r.windows.together = false
		}
		if len(results[0]) == 0 || !slices.Equal(results[0], results[1]) {
			t.Errorf("%s: at once\n%s\neach alone\n%s", sql, strings.Join(results[0], "\n"), strings.Join(results[1], "\n"))
		}
	}
}

// expected works out the windows of "k, count(*), sum(v)" and the rejects, one row at a time.
func expected(partitions [][]event, slide, delay int) (rows, rejects []string) {
	type key struct {
		start int
		k     string
	}
	counts, sums := map[key]int{}, map[key]int{}
	for p, all := range partitions {
		watermark := -1000
		for offset, e := range all {
			second, placed := int(e.ts.Sub(origin2024)/time.Second), false
			for start := -100; start <= second && e.ts.Year() < 2099; start += slide {
				var v int
				if _, err := fmt.Sscan(e.v, &v); err == nil && second < start+10 && start+10 > watermark {
					counts[key{start, e.k}]++
					sums[key{start, e.k}] += v
					placed = true
				}
			}
			if e.ts.Year() < 2099 {
				watermark = max(watermark, second-delay)
			}
			if !placed {
				rejects = append(rejects, fmt.Sprintf("t/%d offset %d:", p, offset))
			}
		}
	}
	for key, n := range counts {
		rows = append(rows, window(key.start, fmt.Sprintf(`"k":%q,"n":%d,"total":%d`, key.k, n, sums[key])))
	}
	return slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(rejects))
}

func TestResultsDoNotDependOnBatchesCutsOrCrashes(t *testing.T) {
	const delay = 3
	for _, slide := range []int{10, 5} {
		r := start(t, Options{
			SQL: "SELECT k, count(*) AS n, sum(v::INT) AS total FROM input GROUP BY k", EventTime: "ts", Kafka: true,
			Window: 10 * time.Second, Slide: time.Duration(slide) * time.Second, MaxDelay: delay * time.Second, Idle: time.Minute,
		})
		for seed := range uint64(8) {
			random := rand.New(rand.NewPCG(seed, uint64(slide)))
			// Which of several partitions' stragglers are late depends on how they interleave.
			partitions, jitter := make([][]event, 3), delay
			if seed%2 == 0 {
				partitions, jitter = partitions[:1], 16
			}
			for p := range partitions {
				partitions[p] = randomEvents(random, 300, jitter)
				partitions[p][random.IntN(300)].v = "bad"
				partitions[p][random.IntN(300)].ts = origin2024.AddDate(75, 0, 0)
			}
			r.stored, r.committed = stream.Positions{}, output{}
			r.crash(len(partitions))
			for done := 0; done < len(partitions); {
				p := random.IntN(len(partitions))
				left := partitions[p][r.next[p]:]
				r.send(p, left[:min(len(left), 1+random.IntN(40))]...)
				switch random.IntN(12) {
				case 0, 1, 2, 3:
					r.cut(false)
				case 4:
					r.crash(len(partitions))
				}
				for done = 0; done < len(partitions) && r.next[done] == 300; {
					done++
				}
			}
			r.cut(true)
			rows, rejects := expected(partitions, slide, delay)
			slices.Sort(r.committed.rows)
			slices.SortFunc(r.committed.rejects, func(a, b stream.Reject) int { return strings.Compare(a.String(), b.String()) })
			r.wantRows(rows...)
			r.wantRejects(rejects...)
		}
	}
}

func TestAFollowedFileKeepsItsOpenWindowsThroughARenameAndARestart(t *testing.T) {
	opts := counting("ts")
	opts.Kafka = false
	r := start(t, opts)
	file := func(name string, all ...event) stream.Position {
		batch := batchOf(0, 0, all)
		to := stream.Position{Offset: int64(len(all)), Fingerprint: name}
		batch.Chunk.Split, batch.Chunk.Moves = name, []stream.Move{{Split: name, To: to}}
		r.feed(batch)
		return to
	}
	moves := func(all ...stream.Move) { r.feed(&stream.Batch{Chunk: &stream.Chunk{Moves: all}}) }
	slow := file("slow.log", seconds(1)...)
	fast := file("fast.log", seconds(2, 50)...)
	moves(stream.Move{Split: "slow.log", From: slow}, stream.Move{Split: "slow.log.1", To: slow})
	r.cut(false)
	if got := r.stored["slow.log.1"]; got != (stream.Position{Read: 1, Fingerprint: "slow.log"}) {
		t.Fatalf("the renamed file is stored as %+v", got)
	}

	r.crash(0)
	file("fast.log", seconds(2, 50)...)
	file("slow.log.1", seconds(1)...)
	r.cut(false)
	r.wantRows()
	r.now = r.now.Add(time.Minute)
	moves(stream.Move{Split: "fast.log", From: fast, To: fast, CaughtUp: r.now})
	r.cut(false)
	r.wantRows(window(0, `"n":2`))
}

func TestAFilterThatFailsOnOneRowSparesTheOthersAndTheirWindows(t *testing.T) {
	for _, sql := range []string{
		"SELECT count(*) AS n FROM input WHERE v::INT > 0",
		"SELECT count(*) AS n FROM (SELECT v::INT AS x FROM input) WHERE x = 1 OR x = 2",
		"SELECT count(*) AS n FROM input JOIN (VALUES (1)) l(x) ON v::INT = x",
	} {
		opts := counting("ts")
		opts.SQL = sql
		r := start(t, opts)
		r.send(0, event{v: "1", ts: at(1)}, event{v: "x", ts: at(11)}, event{v: "late", ts: at(2)}, event{v: "1", ts: at(12)})
		r.cut(false)
		r.cut(true)
		r.wantRows(window(0, `"n":1`), window(10, `"n":1`))
		r.wantRejects("t/0 offset 2: late", "t/0 offset 1: --sql")
	}
}
