package transform

import (
	"encoding/json"
	"slices"
	"testing"
	"time"
)

func TestRowsReachAWindowInSourceOrder(t *testing.T) {
	all := make([]event, 20_000)
	for i := range all {
		all[i] = event{id: i, k: "a", ts: at(i / 1000)}
	}
	batch := batchOf(0, 0, all)
	// About 64 rows of 2,048 pass, which is where DuckDB begins to put batches aside.
	const few = " FROM input WHERE hash(id) % 32 = 0"
	for _, sql := range []string{"SELECT list(id) AS ids" + few + " GROUP BY k", "SELECT [id] AS ids" + few} {
		r := start(t, Options{SQL: sql, Window: 10 * time.Second, EventTime: "ts", Files: true})
		r.feed(batch)
		r.cut(true)
		var ids []int
		for _, line := range r.committed.rows {
			var row struct{ IDs []int }
			r.check(json.Unmarshal([]byte(line), &row))
			ids = append(ids, row.IDs...)
		}
		if len(ids) < 500 || !slices.IsSorted(ids) {
			t.Errorf("%s gives %v", sql, ids)
		}
	}
}

func TestRowsGoUnsortedOnlyWhereTheirOrderCannotShow(t *testing.T) {
	for sql, anyOrder := range map[string]bool{
		"SELECT k, count(DISTINCT v) AS n, sum(id) AS s, avg(id) AS a, max(id / 7) AS m FROM input WHERE id > 3 GROUP BY k": true,
		"SELECT k, count(*) AS n FROM input GROUP BY k HAVING n > 1 ORDER BY n DESC LIMIT 5":                                true,
		"SELECT sum(id / 7) AS s FROM input":                               false,
		"SELECT avg(id::FLOAT) AS a FROM input":                            false,
		"SELECT count(*) AS n, last(v) AS v FROM input":                    false,
		"SELECT sum(id) AS s FROM (FROM input ORDER BY k LIMIT 3)":         false,
		"SELECT sum(p) AS s FROM (SELECT lag(id) OVER () AS p FROM input)": false,
		"SELECT id FROM input WHERE id > 3":                                false,
	} {
		if r := start(t, Options{SQL: sql, Window: time.Minute, EventTime: "ts", Kafka: true}); r.windows.anyOrder != anyOrder {
			t.Errorf("%s: takes rows in any order: %t", sql, !anyOrder)
		}
	}
}
