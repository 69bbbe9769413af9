package transform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func TestQueriesAreToldApart(t *testing.T) {
	const lookup = "(VALUES ('a', 1), ('b', 2)) l(k, n)"
	for kind, queries := range map[Kind][]string{
		PerRow: {
			"FROM input;",
			"SELECT id, unnest(tags) AS tag FROM input WHERE k IN (SELECT DISTINCT k FROM " + lookup + ")",
			"SELECT id, tag FROM input, unnest(tags) t(tag)",
			"SELECT (SELECT max(x) FROM unnest(tags) t(x)) AS top, list_transform(tags, lambda x: x + id) AS l, 'nan'::DOUBLE AS d FROM input",
			"WITH a AS (FROM input) SELECT id, n FROM a LEFT JOIN " + lookup + " USING (k)",
			"SELECT id FROM input UNION ALL SELECT -id FROM input",
			"CREATE TEMP MACRO twice(x) AS 2 * x; SELECT twice(id) AS n FROM input -- done; really",
		},
		WholeInput: {
			"SELECT count(*) AS n FROM input",
			"SELECT DISTINCT k FROM input",
			"FROM input LIMIT 5",
			"FROM input ORDER BY id",
			"FROM input USING SAMPLE 3",
			"SELECT row_number() OVER () AS n FROM input",
			"FROM input WHERE id = (SELECT max(id) FROM input)",
			"FROM input a WHERE EXISTS (FROM input b WHERE b.id = a.id + 1)",
			"SELECT a.id FROM input a JOIN input b USING (k)",
			"SELECT n FROM " + lookup + " LEFT JOIN input USING (k)",
			"SELECT n FROM " + lookup + " WHERE k IN (SELECT k FROM input)",
			"SELECT id FROM input UNION ALL SELECT 1",
			"SELECT geomean(id) AS g FROM input",
			"CREATE MACRO total(x) AS sum(x); SELECT total(id) AS n FROM input",
			"CREATE MACRO top() AS (SELECT max(id) FROM input); SELECT id / top() AS share FROM input",
		},
	} {
		for _, sql := range queries {
			if got := start(t, Options{SQL: sql, Bounded: true}).Kind(); got != kind {
				t.Errorf("%s: got %s, want %s", sql, got, kind)
			}
		}
	}
}

func TestMistakesAreRefusedWithTheFix(t *testing.T) {
	for want, opts := range map[string]Options{
		"add --window":              {SQL: "SELECT k, count(*) FROM input GROUP BY k", Kafka: true},
		`column "gap": a table`:     {SQL: "SELECT ts - ts AS gap FROM input"},
		`"nope" not found`:          {SQL: "SELECT nope FROM input"},
		"are named input":           {SQL: "FROM clicks"},
		"syntax error":              {SQL: "SELECT FROM WHERE"},
		"only macros":               {SQL: "CREATE TABLE x(a INT); FROM input"},
		"must end in one SELECT":    {SQL: "DELETE FROM input"},
		"FROM input":                {SQL: "SELECT 1"},
		"has a parameter":           {SQL: "FROM input WHERE id = $1"},
		"two columns named":         {SQL: "SELECT *, 1 AS K FROM input"},
		"timestamps are ts":         {Window: time.Second},
		"epoch_ms(id)":              {Window: time.Second, EventTime: "id"},
		"--event-time tz is not":    {Window: time.Second, EventTime: "tz"},
		"shorten --slide":           {Window: time.Second, Slide: time.Minute},
		"describe windows":          {SQL: "FROM input", Slide: time.Minute},
		"leave them out":            {SQL: "SELECT window_start FROM input", Window: time.Second, Kafka: true},
		"each change stays one row": {SQL: "SELECT unnest(tags) AS t FROM input", Changes: true},
	} {
		opts.Input = events
		if _, err := New(t.Context(), opts); !errors.As(err, new(stream.UsageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want a usage error with %q", opts, err, want)
		}
	}
}

func TestOnlyTheColumnsInUseAreAskedFor(t *testing.T) {
	for sql, want := range map[string][]string{
		"FROM input": nil,
		"SELECT v FROM (FROM input) WHERE id > 1": {"id", "v"},
		"SELECT _offset FROM input":               {"id"},
	} {
		if got := start(t, Options{SQL: sql}).Columns(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", sql, got, want)
		}
	}
	r := start(t, Options{SQL: "SELECT k, count(*) FROM input GROUP BY k", Window: time.Second, EventTime: "ts"})
	if got := r.Columns(); !slices.Equal(got, []string{"k", "ts"}) {
		t.Errorf("got %q", got)
	}
	plans := must.Get(r.Plans(t.Context()))
	if len(plans) != 3 || plans[0].Name != "parsed" || !strings.Contains(plans[2].Text, "count_star") {
		t.Errorf("got plans %v", plans)
	}
}

func TestMetadataIsThereOnlyWhereItIsNamed(t *testing.T) {
	const rest = "EXCLUDE (k, v, ts, tags)"
	for sql, want := range map[string]string{
		"SELECT _source, _partition, _offset, epoch(_timestamp)::INT AS s, decode(_key) AS k FROM input": `{"_source":"t","_partition":2,"_offset":0,"s":1704067203,"k":"a"}`,
		"SELECT * " + rest + ", _offset FROM input":                                                      `{"id":1,"_offset":0}`,
		"SELECT v AS _key, * " + rest + " FROM input":                                                    `{"_key":"b","id":1}`,
	} {
		r := start(t, Options{SQL: sql})
		r.send(2, event{1, "a", "b", at(3)})
		r.cut(false)
		r.wantRows(want)
	}
}

func TestRowsThatFailAreRejectedAndTheRestGoOnInOrder(t *testing.T) {
	r := start(t, Options{SQL: "SELECT id, v::INT AS n FROM input WHERE k = 'ok'"})
	for _, every := range []int{1, 2, 37, 2500} {
		var all []event
		var rows, rejects []string
		for i := range min(40*every, 5000) {
			all = append(all, event{id: i, k: "ok", v: "5"})
			if i%every == every-1 {
				all[i].v = "five"
				reason := "Conversion Error: Could not convert string 'five'"
				if len(rejects) >= fewBad {
					reason = "the row's values make CAST(v AS INTEGER) fail"
				}
				rejects = append(rejects, fmt.Sprintf("t/0 offset %d: --sql: %s", i, reason))
			} else {
				rows = append(rows, fmt.Sprintf(`{"id":%d,"n":5}`, i))
			}
		}
		batch := batchOf(0, 0, append(all, event{k: "filtered out", v: "five"}))
		r.committed = output{}
		r.feed(batch)
		r.cut(false)
		r.wantRows(rows...)
		r.wantRejects(rejects...)
		if raw := r.committed.rejects[0].Raw; !slices.Equal(raw, batch.Chunk.Messages[every-1].Value) {
			t.Errorf("the reject holds %s", raw)
		}
	}
}

func TestManyBadRowsFareAsEachWouldAlone(t *testing.T) {
	var all []event
	for i := range 40 {
		all = append(all, event{id: i, k: []string{"1", "2", "x"}[i%3], v: []string{"1", "x", "200", "y"}[i%4]})
	}
	for _, sql := range []string{
		"SELECT id, i.v::TINYINT AS n, tags FROM input i WHERE k <> 'x' AND k::INT = 1",
		"SELECT id FROM input WHERE id % 5 > 0 AND v::INT > 1",
		"SELECT id, CASE WHEN k = 'x' THEN error('no') ELSE if(k = '1', v::INT, 0) END AS n FROM input",
		"SELECT * REPLACE (v::INT AS v), unnest([k::INT, 1]) AS u FROM input",
		"SELECT id, n FROM (SELECT id, v::INT AS n FROM input)",
	} {
		r := start(t, Options{SQL: sql})
		r.feed(batchOf(0, 0, all))
		together := r.pending
		r.pending = output{}
		for _, e := range all {
			r.send(0, e)
		}
		slices.SortFunc(together.rejects, func(a, b stream.Reject) int { return int(a.Offset - b.Offset) })
		sameRow := func(a, b stream.Reject) bool { return a.Offset == b.Offset }
		if len(together.rejects) <= fewBad || !slices.Equal(together.rows, r.pending.rows) || !slices.EqualFunc(together.rejects, r.pending.rejects, sameRow) {
			t.Errorf("%s: together %v, alone %v", sql, together, r.pending)
		}
	}
}

func TestAPlainFilterPicksRowsAndColumns(t *testing.T) {
	r := start(t, Options{SQL: "SELECT k AS key, _offset, id FROM input WHERE nullif(k, 'x') <> 'no' AND v::INT > 1"})
	if r.stage.(*perRow).filter.text == "" {
		t.Error("its columns go through DuckDB")
	}
	r.send(0, event{id: 7, k: "no", v: "?"}, event{id: 8, k: "a", v: "2"}, event{id: 9, k: "x", v: "2"})
	r.send(0, event{k: "no"})
	r.send(0, event{id: 1, k: "a", v: "?"}, event{id: 2, k: "b", v: "3"})
	r.cut(false)
	r.wantRows(`{"key":"a","_offset":1,"id":8}`, `{"key":"b","_offset":5,"id":2}`)
	r.wantRejects("t/0 offset 4")
}

func TestALookupFileIsReadOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "names.csv")
	for _, sql := range []string{
		"SELECT id, names.name FROM input LEFT JOIN '%s' USING (k)",
		"SELECT id, n.name FROM input JOIN read_csv('%s') n(key, name) ON k = key",
	} {
		if err := os.WriteFile(file, []byte("k,name\na,Ann\nb,Bo\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		r := start(t, Options{SQL: fmt.Sprintf(sql, file)})
		r.check(os.Remove(file))
		r.send(0, event{id: 1, k: "b"}, event{id: 2, k: "a"})
		r.cut(false)
		r.wantRows(`{"id":1,"name":"Bo"}`, `{"id":2,"name":"Ann"}`)
	}
}

func TestConcurrentBatchesKeepToThemselves(t *testing.T) {
	r := start(t, Options{SQL: "SELECT id + 1 AS n FROM input"})
	var want []string
	var group sync.WaitGroup
	for worker := range 4 {
		for i := range 50 {
			want = append(want, fmt.Sprintf(`{"n":%d}`, worker*50+i+1))
		}
		group.Go(func() {
			for i := range 50 {
				if err := r.Apply(t.Context(), batchOf(0, 0, []event{{id: worker*50 + i}}), r.emit); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	r.cut(false)
	slices.Sort(r.committed.rows)
	r.wantRows(slices.Sorted(slices.Values(want))...)
}

func TestChangesGoThroughAQuery(t *testing.T) {
	const sql = "SELECT v AS text, id, upper(k) AS big FROM input WHERE k <> 'no'"
	batch := batchOf(0, 0, []event{{id: 1, k: "a"}, {id: 2, k: "no"}, {id: 3, k: "no"}, {id: 4, k: "b"}, {id: 5, k: "c"}})
	batch.Deletes = []bool{false, true, false, false, false}

	r := start(t, Options{SQL: sql})
	r.feed(batch)
	r.cut(false)
	r.wantRows(`{"text":"","id":1,"big":"A"}`, `delete {"text":"","id":2,"big":"NO"}`, `{"text":"","id":4,"big":"B"}`, `{"text":"","id":5,"big":"C"}`)

	batch.Unchanged = []stream.Cell{{Row: 3, Column: 1}, {Row: 4, Column: 2}}
	r = start(t, Options{SQL: sql, Changes: true})
	r.feed(batch)
	r.cut(false)
	r.wantRows(`{"text":"","id":1,"big":"A"}`, `delete {"text":"","id":2,"big":"NO"}`, `delete {"text":"","id":3,"big":"NO"}`, `{"text":"","id":5,"big":"C"} keeps text`)
	r.wantRejects("t/0 offset 3: --sql computes with the column k")
}

func TestTheWholeInputIsAnsweredWithoutItsBadRows(t *testing.T) {
	r := start(t, Options{SQL: "SELECT sum(v::INT) AS total, list(id) AS ids FROM input", Bounded: true, Kafka: true})
	r.send(1, event{id: 3, v: "10"})
	r.send(0, event{id: 1, v: "1"}, event{id: 9, v: "x"}, event{id: 2, v: "2"})
	r.cut(true)
	r.wantRows(`{"total":13,"ids":[1,2,3]}`)
	r.wantRejects("t/0 offset 1: --sql: Conversion Error")
}

func TestALargeResultComesBackFromDiskInOrder(t *testing.T) {
	r := start(t, Options{SQL: "SELECT i, repeat('x', 2000) AS pad, uuid() AS u FROM input, range(10000) r(i) ORDER BY i", Bounded: true})
	r.send(0, event{})
	r.cut(true)
	if rows := r.committed.rows; len(rows) != 10000 || !strings.HasPrefix(rows[9999], `{"i":9999,`) {
		t.Errorf("got %d rows", len(rows))
	}
}
