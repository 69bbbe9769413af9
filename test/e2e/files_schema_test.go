package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/rig"
)

func writeRecords(lake *rig.Lake, name string, records ...string) {
	lake.WriteFile(name, strings.Join(records, "\n")+"\n")
}

func TestKeysThatDifferInCaseShareAColumn(t *testing.T) {
	lake := rig.Local(t)
	writeRecords(lake, "in.jsonl", `{"id":0,"userId":"a"}`, `{"id":1,"USERID":"b"}`, `{"id":2,"userId":"c","USERID":"d"}`, `{"id":3,"userid":"a"}`)

	lake.Run("--from", "in.jsonl", "--table", "parted", "--partition-by", "USERID").Expect(0)
	lake.Run("--from", "in.jsonl", "--table", "keyed", "--upsert-key", "userid").Expect(0)

	expectFileColumns(t, lake.Table("default.parted").Schema(), "id long, userId string")
	lake.Audit("default.parted", rig.Want{Rows: []rig.Row{{"id": 0, "userId": "a"}, {"id": 1, "userId": "b"}, {"id": 3, "userId": "a"}}, Read: 4})
	lake.Audit("default.keyed", rig.Want{IDs: []int64{1, 3}, Read: 4, Absorbed: 1})
}

func TestOddNamesAreKeptOrRejectedAndCanPartition(t *testing.T) {
	lake := rig.Local(t)
	writeRecords(lake, "in.jsonl", `{"id":0,"a.b":1,"1x":2,"a-b":3,"🙂":4,"":5}`, `{"id":1,"a":{"b":6}}`, `{"id":2,"1x":7}`)

	lake.Run("--from", "in.jsonl", "--table", "t", "--partition-by", `"a.b", "1x", "a-b", "🙂", _empty`).Expect(0)

	lake.Audit("default.t", rig.Want{Read: 3, Rows: []rig.Row{
		{"id": 0, "a.b": 1, "1x": 2, "a-b": 3, "🙂": 4, "_empty": 5},
		{"id": 2, "a.b": nil, "1x": 7, "a-b": nil, "🙂": nil, "_empty": nil},
	}})
}

func TestValuesStayUnderTheirNamesWhileOthersChangeTheSchema(t *testing.T) {
	lake := rig.Remote(t)
	alter := func(change func(*table.UpdateSchema) *table.UpdateSchema) {
		lake.Change("default.t", func(_ *table.Table, tx *table.Transaction) error {
			return change(tx.UpdateSchema(true, false)).Commit()
		})
	}
	writeRecords(lake, "in/1.jsonl", `{"id":0,"user":{"tags":["a"],"name":"n"},"old":"dropped"}`)
	lake.Run("--from", "in", "--table", "t").Expect(0)
	alter(func(u *table.UpdateSchema) *table.UpdateSchema { return u.DeleteColumn([]string{"old"}) })

	writeRecords(lake, "in/2.jsonl", `{"id":1,"x":"new","user":{"age":3}}`)
	gate := rig.NewGate()
	held := lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits.With(`"add-schema"`), Times: 1, Fault: gate.Hold})
	load := lake.Start("--from", "in", "--table", "t")
	held.Wait(1)
	alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{"y"}, iceberg.PrimitiveTypes.String, "", false, nil)
	})
	gate.Release()
	load.Wait().Expect(0)

	// Audit scans columns one by one, which iceberg-go cannot do where a file lacks the column.
	err := rig.Compare(lake.Rows("default.t"), []rig.Row{
		{"id": 0, "x": nil, "y": nil, "user": rig.Row{"tags": []any{"a"}, "name": "n", "age": nil}},
		{"id": 1, "x": "new", "y": nil, "user": rig.Row{"tags": nil, "name": nil, "age": 3}},
	})
	if err != nil {
		t.Error(err)
	}
}

func TestANewFieldLosesNoRowWhicheverCommitIsKilled(t *testing.T) {
	var want []rig.Row
	var records []string
	for id := range 20 {
		records, want = append(records, fmt.Sprintf(`{"id":%d,"o":{"a":1}}`, id)), append(want, rig.Row{"id": id, "o": rig.Row{"a": 1, "b": nil}})
		if id >= 10 {
			records[id], want[id]["o"] = fmt.Sprintf(`{"id":%d,"o":{"b":[2]}}`, id), rig.Row{"a": nil, "b": []any{2}}
		}
	}
	for skip, killed := 0, true; killed; skip++ {
		for _, lands := range []bool{false, true} {
			lake := rig.Remote(t)
			lake.Create("default.t", "id long, o struct<a: long>")
			writeRecords(lake, "in.jsonl", records...)
			gate := rig.NewGate()
			fault := gate.HoldReply
			if !lands {
				fault = func(x *rig.Exchange) *rig.Reply {
					<-x.Context().Done()
					return nil
				}
			}
			trap := lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits, Skip: skip, Times: 1, Fault: fault})
			load := lake.Start("--from", "in.jsonl", "--table", "t")
			rig.Eventually(t, "a commit or the end", func() bool { return !load.Running() || trap.Fired() > 0 && (!lands || gate.Held() > 0) })
			killed = load.Kill().Code == rig.Killed
			gate.Release()
			trap.Remove()
			if rows := len(lake.Rows("default.t")); rows != 0 && rows != len(records) || !killed && skip < 2 {
				t.Fatalf("%d rows after a kill (%t) at commit %d", rows, killed, skip)
			}

			lake.Run("--from", "in.jsonl", "--table", "t").Expect(0)
			lake.Audit("default.t", rig.Want{Rows: want, Read: len(records)})
		}
	}
}

func TestValuesThatDoNotFitAreRejectedOnceAndNeverNarrowed(t *testing.T) {
	var records []string
	for id, value := range []string{"null", "[]", "{}", "1", "1.5", `"x"`, "true", "[1]", "3000000000", "2", "3", "4", "5", "6"} {
		records = append(records, fmt.Sprintf(`{"id":%d,"v":%s}`, id, value))
	}
	lake := rig.Remote(t)
	writeRecords(lake, "whole.jsonl", records...)
	for id, record := range records {
		writeRecords(lake, fmt.Sprintf("apart/%02d.jsonl", id), record)
	}
	for name, from := range map[string]string{"whole": "whole.jsonl", "apart": "apart"} {
		lake.Create("default."+name, "id long, v int")
		gate := rig.NewGate()
		lake.CatalogProxy.Add(rig.Rule{Match: rig.Appends, Times: 1, Fault: gate.HoldReply})
		load := lake.Start("--from", from, "--table", name)
		load.Until("a commit", func() bool { return gate.Held() > 0 })
		load.Kill()
		gate.Release()
		lake.Run("--from", from, "--table", name).Expect(0)
		lake.Run("--from", from, "--table", name+"_inferred").Expect(0)

		lake.Audit("default."+name, rig.Want{IDs: []int64{0, 3, 9, 10, 11, 12, 13}, Read: len(records)})
		lake.Audit("default."+name+"_inferred", rig.Want{IDs: rig.IDs(0, len(records))})
		expectFileColumns(t, lake.Table("default."+name+"_inferred").Schema(), "id long, v string")
	}
	var rejects []rig.Row
	for _, id := range []int{1, 2, 4, 5, 6, 7, 8} {
		rejects = append(rejects, rig.Row{"raw": []byte(records[id]), "line": id + 1, "offset": len(strings.Join(records[:id], "\n")) + 1})
	}
	if err := rig.Compare(lake.Rows("default.whole_rejects"), rejects); err != nil {
		t.Error(err)
	}
}

func TestEverNewKeysStopAtTheColumnLimitAndTheLoadGoesOn(t *testing.T) {
	const keys = stream.MaxColumns + 100
	var records []string
	for id := range keys {
		records = append(records, fmt.Sprintf(`{"id":%d,"key%d":1}`, id, id))
	}
	lake := rig.Local(t)
	writeRecords(lake, "in.jsonl", append(records, `{"id":-1}`)...)

	lake.Run("--from", "in.jsonl", "--table", "t").Expect(0, "limit of 2000 columns")

	rows, rejects := lake.Rows("default.t", table.WithSelectedFields("id")), lake.Rows("default.t_rejects")
	if columns := lake.Table("default.t").Schema().NumFields(); columns != stream.MaxColumns || len(rows) != stream.MaxColumns || len(rows)+len(rejects) != keys+1 {
		t.Errorf("%d columns, %d rows, %d rejects", columns, len(rows), len(rejects))
	}
}
