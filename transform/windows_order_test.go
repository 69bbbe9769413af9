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
