package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/test/rig"
)

const (
	upsertTable = "default.t"
	unavailable = "__debezium_unavailable_value"
)

// An upsertLog is a growing file of change events, and the rows that they lead to.
type upsertLog struct {
	*rig.Lake
	t     *testing.T
	flags []string
	rows  map[int64]rig.Row
	marks int
}

func newUpsertLog(t *testing.T, lake *rig.Lake, flags ...string) *upsertLog {
	lake.WriteFile("changes.jsonl", "")
	return &upsertLog{Lake: lake, t: t, rows: map[int64]rig.Row{},
		flags: append([]string{"--from", "changes.jsonl", "--table", "t", "--upsert-key", "id", "--cdc", "debezium"}, flags...)}
}

func (l *upsertLog) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *upsertLog) write(events ...string) {
	file, err := os.OpenFile(filepath.Join(l.Dir, "changes.jsonl"), os.O_APPEND|os.O_WRONLY, 0)
	l.check(err)
	_, err = file.WriteString(strings.Join(events, ""))
	l.check(cmp.Or(err, file.Close()))
}

// put gives the event that sets a key's row; more is further members of the row.
func (l *upsertLog) put(id, part int64, status string, more ...string) string {
	row := rig.Row{"id": id, "part": part, "status": status}
	if status == unavailable {
		row["status"] = l.rows[id]["status"]
	}
	l.rows[id] = row
	return fmt.Sprintf(`{"op":"u","before":null,"after":{"id":%d,"part":%d,"status":%q%s}}`+"\n", id, part, status, strings.Join(more, ""))
}

func (l *upsertLog) putAll(first, end int64, status string) (events []string) {
	for id := first; id < end; id++ {
		events = append(events, l.put(id, id%3, status))
	}
	return events
}

func (l *upsertLog) remove(id int64) string {
	delete(l.rows, id)
	return fmt.Sprintf(`{"op":"d","before":{"id":%d},"after":null}`+"\n", id)
}

func (l *upsertLog) load(events ...string) {
	l.t.Helper()
	l.write(events...)
	l.Run(l.flags...).Expect(0)
}

func (l *upsertLog) follow() *rig.Process {
	return l.Start(append(slices.Clone(l.flags), "--follow", "--checkpoint", "20")...)
}

// settle waits until all events are committed.
func (l *upsertLog) settle(p *rig.Process) {
	l.t.Helper()
	l.marks++
	mark := fmt.Sprint("mark ", l.marks)
	l.write(l.put(-1, 0, mark))
	p.Until(mark+" is committed", func() bool {
		return len(l.Rows(upsertTable, table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("status"), mark)))) > 0
	})
}

func (l *upsertLog) want() (rows []rig.Row) {
	for _, row := range l.rows {
		rows = append(rows, row)
	}
	return rows
}

func (l *upsertLog) audit() {
	l.t.Helper()
	l.Audit(upsertTable, rig.Want{Rows: l.want()})
}

// liveFiles counts the table's files by their content.
func (l *upsertLog) liveFiles() map[iceberg.ManifestEntryContent]int {
	tbl, counts := l.Table(upsertTable), map[iceberg.ManifestEntryContent]int{}
	fs, err := tbl.FS(l.t.Context())
	l.check(err)
	manifests, err := tbl.CurrentSnapshot().Manifests(fs)
	l.check(err)
	for _, manifest := range manifests {
		for entry, err := range manifest.Entries(fs, true) {
			l.check(err)
			counts[entry.DataFile().ContentType()]++
		}
	}
	return counts
}

func onEachFormatVersion(t *testing.T, test func(t *testing.T, version ...string)) {
	for _, version := range []string{"format-version=2", "format-version=3"} {
		t.Run(version, func(t *testing.T) { test(t, "--table-property", version) })
	}
}

func TestAKeyMovesBetweenPartitionsAndATombstoneFindsIt(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newKafka(t, 1, "orders")
	send := func(value []byte) {
		broker.send(&kgo.Record{Topic: "orders", Key: []byte(`{"id":1}`), Value: value})
		lake.Run(broker.into("orders", "--until-end", "--upsert-key", "id", "--partition-by", "day(ts)")...).Expect(0)
	}
	send([]byte(`{"id":1,"name":"Monday","ts":"2026-03-02T10:00:00Z"}`))
	send([]byte(`{"id":1,"name":"Tuesday","ts":"2026-03-03T10:00:00Z"}`))
	lake.Audit("default.orders", rig.Want{Rows: []rig.Row{{"id": 1, "name": "Tuesday"}}})
	send(nil)
	if rows := lake.Rows("default.orders"); len(rows) > 0 {
		t.Fatalf("after the tombstone: %v", rows)
	}
}

func TestOnlyTheLastVersionInOneSnapshotIsSeen(t *testing.T) {
	t.Parallel()
	onEachFormatVersion(t, func(t *testing.T, version ...string) {
		log := newUpsertLog(t, rig.Remote(t), append(version, "--memory", "64MiB", "--maintain", "off", "--checkpoint", "1h",
			"--table-property", "write.target-file-size-bytes=20000", "--table-property", "write.parquet.row-group-size-bytes=20000")...)
		log.load(log.put(0, 0, "first"))
		before := log.Snapshots(upsertTable)
		refused := log.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: rig.Fail(409)})
		lost := log.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: rig.FailAfter(503)})

		log.write(log.put(1, 0, "inserted"), log.remove(1), log.remove(0))
		log.write(log.putAll(2, 20_000, "old")...)
		log.write(log.put(2, 1, "wide", `,"note":"a new column"`), log.put(0, 2, "back"), log.put(3, 1, unavailable))
		log.load(log.putAll(10, 15_000, "new")...)

		refused.Wait(1)
		lost.Wait(1)
		log.audit()
		if added, files := log.Snapshots(upsertTable)-before, log.liveFiles()[iceberg.EntryContentData]; added != 1 || files < 2 {
			t.Errorf("%d snapshots and %d data files", added, files)
		}
	})
}

func TestTheLastFileInPathOrderWins(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	var want []rig.Row
	for file := range 30 {
		var lines strings.Builder
		for id := file; id < 30; id++ {
			fmt.Fprintf(&lines, `{"id":%d,"file":%d}`+"\n", id, file)
		}
		lake.WriteFile(fmt.Sprintf("in/%02d.jsonl", file), lines.String())
		want = append(want, rig.Row{"id": file, "file": file})
	}
	lake.Run("--from", "in", "--table", "t", "--upsert-key", "id", "--write-parallelism", "8").Expect(0)
	lake.Audit(upsertTable, rig.Want{Rows: want})
}

func TestAForgottenKeyIsRefused(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	lake.Run("--from", lake.WriteFile("a.csv", "id,v\n1,old\n"), "--table", "t", "--upsert-key", "id").Expect(0)
	lake.Run("--from", lake.WriteFile("b.csv", "id,v\n1,new\n"), "--table", "t").Expect(2, "give --upsert-key id")
	lake.Audit(upsertTable, rig.Want{Rows: []rig.Row{{"id": 1, "v": "old"}}})
}

func TestAFilterNeverFindsASupersededRow(t *testing.T) {
	t.Parallel()
	onEachFormatVersion(t, func(t *testing.T, version ...string) {
		log := newUpsertLog(t, rig.Local(t), version...)
		log.load(log.put(1, 0, "open"), log.put(2, 0, "pending"))
		log.load(log.put(1, 0, "closed"))
		if rows := log.Rows(upsertTable, table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("status"), "open"))); len(rows) > 0 {
			t.Fatalf("found %v", rows)
		}
		log.audit()
	})
}

func TestUpsertsReachRowsUnderAnEarlierPartitionSpec(t *testing.T) {
	t.Parallel()
	onEachFormatVersion(t, func(t *testing.T, version ...string) {
		log := newUpsertLog(t, rig.Local(t), append(version, "--maintain", "off")...)
		log.write(log.putAll(0, 200, "old")...)
		log.Run(append(slices.Clone(log.flags), "--partition-by", "bucket(4, id)")...).Expect(0)
		log.Change(upsertTable, func(tbl *table.Table, tx *table.Transaction) error {
			spec := tbl.Spec()
			return tx.UpdateSpec(true).RemoveField(spec.Field(0).Name).AddField("id", iceberg.BucketTransform{NumBuckets: 16}, "sixteen").Commit()
		})
		log.load(log.putAll(0, 100, "new")...)
		log.audit()
		log.load(log.putAll(50, 200, "newer")...)
		log.audit()
	})
}

func TestUpsertsWriteNoEqualityDeletesAndAppendsNoDeletesAtAll(t *testing.T) {
	t.Parallel()
	log := newUpsertLog(t, rig.Local(t), "--maintain", "off")
	log.load(log.putAll(0, 10, "old")...)
	log.load(log.put(1, 0, "new"), log.remove(2))
	if files := log.liveFiles(); files[iceberg.EntryContentEqDeletes] > 0 || files[iceberg.EntryContentPosDeletes] != 1 {
		t.Errorf("the upserts left %v", files)
	}

	appended := newUpsertLog(t, rig.Local(t))
	appended.WriteFile("twice.jsonl", rig.Lines(0, 5)+rig.Lines(0, 5))
	appended.Run("--from", "twice.jsonl", "--table", "t").Expect(0)
	if files := appended.liveFiles(); len(files) != 1 || len(appended.Rows(upsertTable)) != 10 {
		t.Errorf("the appends left %v", files)
	}
}

func TestAnUnchangedValueKeepsTheRealOne(t *testing.T) {
	t.Parallel()
	log := newUpsertLog(t, rig.Remote(t), "--partition-by", "part")
	log.load(log.put(1, 0, "in the table"), log.put(9, 0, "deleted"))

	gate := rig.NewGate()
	held := log.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: gate.Hold})
	log.write(log.put(2, 0, "being committed"))
	p := log.follow()
	held.Wait(1)
	log.write(log.put(3, 0, "in the same checkpoint"), log.remove(9))
	for _, id := range []int64{1, 2, 3, 3, 4, 9} {
		log.write(log.put(id, 1, unavailable))
	}
	gate.Release()
	log.settle(p)
	p.Stop().Expect(0, "the value is null")
	log.audit()
}

func TestAnUnchangedValueOfARequiredColumnWithoutARowIsAReject(t *testing.T) {
	t.Parallel()
	log := newUpsertLog(t, rig.Local(t), "--schema", "id long, part long, status string not null")
	log.write(log.put(1, 0, "kept"), log.put(1, 1, unavailable), log.put(2, 1, unavailable))
	delete(log.rows, 2)
	log.Run(append(slices.Clone(log.flags), "--max-rejects", "0")...).Expect(3, "required column status")
	log.load()
	log.Audit(upsertTable, rig.Want{Rows: log.want(), Read: 3, Absorbed: 1})
}

func TestAnOverwriteKeepsTheLastRecordOfEachKey(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	for _, name := range []string{"a", "b"} {
		lake.WriteFile("in.csv", fmt.Sprintf("region,id,name\neu,1,x\nus,1,%[1]s\n%[1]s,2,y\neu,1,%[1]s\n", name))
		lake.Run("--from", "in.csv", "--table", "t", "--upsert-key", "region,id", "--overwrite").Expect(0)
		lake.Audit(upsertTable, rig.Want{Rows: []rig.Row{{"region": "eu", "name": name}, {"region": "us", "name": name}, {"region": name, "name": "y"}}})
	}
}

func TestAnotherEnginesCompactionDuringACommitBringsNothingBack(t *testing.T) {
	t.Parallel()
	onEachFormatVersion(t, func(t *testing.T, version ...string) {
		log := newUpsertLog(t, rig.Remote(t), append(version, "--maintain", "off")...)
		log.load(log.putAll(0, 50, "old")...)
		log.load(log.putAll(40, 90, "old")...)
		gate := rig.NewGate()
		held := log.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: gate.Hold})
		log.write(append(log.putAll(20, 60, "new"), log.remove(3), log.put(70, 0, unavailable))...)
		p := log.Start(log.flags...)
		held.Wait(1)
		log.Compact(upsertTable)
		if statuses := gate.Release(); !slices.Equal(statuses, []int{409}) {
			t.Fatalf("the commit on the old files got %v", statuses)
		}
		p.Wait().Expect(0)
		log.audit()
	})
}

func TestUpsertsDuringACompactionAreNotUndone(t *testing.T) {
	t.Parallel()
	onEachFormatVersion(t, func(t *testing.T, version ...string) {
		log := newUpsertLog(t, rig.Remote(t), append(version, "--maintain", "off", "--table-property", "write.delete.mode=merge-on-read")...)
		for first := range int64(12) {
			log.load(log.putAll(10*first, 10*first+12, "old")...)
		}
		gate := rig.NewGate()
		held := log.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: gate.Hold})
		compaction := log.Start("maintain", "--table", "t")
		held.Wait(1)
		log.load(append(log.putAll(5, 35, "new"), log.remove(50))...)
		log.Delete(upsertTable, iceberg.EqualTo(iceberg.Reference("id"), int64(75)))
		delete(log.rows, 75)
		gate.Release()
		compaction.Wait().Expect(0)
		log.audit()
		if files := log.liveFiles()[iceberg.EntryContentData]; files > 4 {
			t.Errorf("the compaction left %d data files", files)
		}
	})
}

func TestDeleteFilesDoNotPileUp(t *testing.T) {
	t.Parallel()
	log := newUpsertLog(t, rig.Local(t), "--partition-by", "part")
	for id := range int64(2000) {
		log.write(log.put(1000+id, 9, "cold"))
	}
	p := log.follow()
	most := 0
	for round := range int64(40) {
		log.write(log.put(1000+round, 0, "warm"), log.put(round%7, 0, fmt.Sprint(round)), log.put(round%11, 0, fmt.Sprint(round)))
		log.settle(p)
		files := log.liveFiles()
		if most = max(most, files[iceberg.EntryContentPosDeletes]); files[iceberg.EntryContentPosDeletes] > files[iceberg.EntryContentData] {
			t.Fatalf("round %d leaves %v", round, files)
		}
	}
	p.Stop().Expect(0)
	log.audit()
	if most > 25 {
		t.Errorf("there were up to %d delete files", most)
	}
}
