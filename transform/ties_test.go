package transform

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func tiedEvents() []event {
	random := rand.New(rand.NewPCG(1, 2))
	all := make([]event, 3000)
	for i := range all {
		all[i] = event{id: i, k: fmt.Sprint("k", random.IntN(60)), v: fmt.Sprint(random.IntN(3)), ts: at(i / 500 * 10)}
	}
	return all
}

func TestTiesDoNotDependOnCheckpoints(t *testing.T) {
	for sql, together := range map[string]bool{
		"SELECT id, lag(id) OVER (ORDER BY v) AS before FROM input":                                                        true,
		"SELECT * FROM input QUALIFY row_number() OVER (PARTITION BY k ORDER BY v) = 1":                                    true,
		"SELECT i.id, sum(i.id) OVER (ORDER BY v ROWS 2 PRECEDING) AS s, rank() OVER (ORDER BY v) AS r FROM input i":       true,
		"SELECT k, count(*) AS n, row_number() OVER (ORDER BY count(*) DESC) AS r FROM input GROUP BY 1":                   true,
		"FROM (SELECT *, row_number() OVER (ORDER BY n) AS r FROM (SELECT k, count(*) n FROM input GROUP BY k)) WHERE r<9": true,
		"FROM (SELECT k, count(*) n FROM input GROUP BY k) QUALIFY row_number() OVER (ORDER BY n) < 9":                     true,
		"SELECT sum(id) AS s FROM (SELECT id FROM input ORDER BY v LIMIT 7)":                                               true,
		"SELECT sum(id) AS s FROM (FROM input ORDER BY v LIMIT 7)":                                                         true,
		"SELECT list(id ORDER BY v) AS ids FROM input":                                                                     true,
		"SELECT id, last_value(id) OVER (ORDER BY v) AS l FROM input":                                                      false,
		"SELECT input AS whole, lag(id) OVER (ORDER BY v) AS before FROM input":                                            false,
	} {
		var results [][]string
		for _, size := range []int{3000, 700} {
			r := start(t, Options{SQL: sql, Window: 10 * time.Second, EventTime: "ts", Kafka: true})
			if r.windows.together != together {
				t.Errorf("%s: windows run together: %t", sql, r.windows.together)
			}
			for part := range slices.Chunk(tiedEvents(), size) {
				r.send(0, part...)
				r.cut(false)
			}
			r.cut(true)
			results = append(results, slices.Sorted(slices.Values(r.committed.rows)))
		}
		if len(results[0]) == 0 || !slices.Equal(results[0], results[1]) {
			t.Errorf("%s depends on the checkpoints", sql)
		}
	}
}

func TestTiedRowsOfInputKeepTheSourcesOrder(t *testing.T) {
	r := start(t, Options{SQL: "SELECT id - lag(id, 1, id - 1) OVER (ORDER BY ts) AS step FROM input", Window: 10 * time.Second, EventTime: "ts", Kafka: true})
	r.send(0, tiedEvents()...)
	r.cut(true)
	if i := slices.IndexFunc(r.committed.rows, func(row string) bool { return !strings.HasSuffix(row, `"step":1}`) }); i >= 0 || len(r.committed.rows) != 3000 {
		t.Errorf("row %d of %d is out of order", i, len(r.committed.rows))
	}
}
