package query

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func configOf(lake *rig.Lake, sql string) Config {
	return Config{SQL: sql, Catalog: lake.Config, Database: "default", Branch: "main", Memory: 256 << 20}
}

// answer is a query's rows, with spaces between their values and commas between them.
func answer(t *testing.T, lake *rig.Lake, sql string) string {
	t.Helper()
	var out strings.Builder
	if err := Run(t.Context(), configOf(lake, sql), "raw", &out); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return strings.NewReplacer("\t", " ", "\n", ",").Replace(strings.TrimSuffix(out.String(), "\n"))
}

func expect(t *testing.T, lake *rig.Lake, sql, want string) {
	t.Helper()
	if got := answer(t, lake, sql); got != want {
		t.Errorf("%s gives %q, want %q", sql, got, want)
	}
}

// mixed has four files of 25 rows, one for each day from 1969-12-30 on.
func mixed(t *testing.T, partitionBy string) *rig.Lake {
	lake := rig.Local(t)
	var lines strings.Builder
	for id := range 100 {
		x, s := fmt.Sprint(id), fmt.Sprintf(`"k%02d"`, id)
		if id == 3 {
			x = `"NaN"`
		}
		if id%2 == 1 && id < 25 {
			s = "null"
		}
		ts := time.Date(1969, 12, 30+id/25, id%24, 0, 0, 0, time.UTC).Format(time.RFC3339)
		fmt.Fprintf(&lines, `{"id":%d,"x":%s,"s":%s,"ts":%q,"price":%[1]d.25,"u":{"n":%[1]d},"big":%[5]d}`+"\n", id, x, s, ts, 1<<53+id/25)
	}
	lake.Run("--from", lake.WriteFile("in.jsonl", lines.String()), "--table", "t", "--partition-by", partitionBy,
		"--schema", "id long, x double, s string, ts timestamptz, price decimal(9, 2), u struct<n: int>, big long").Expect(0)
	return lake
}

// conditions gives the number of mixed's daily files that each one needs.
var conditions = map[string]int{
	"id = 30": 1, "30 > id": 2, "id >= 75": 1, "id > 74": 1, "id IN (1, 99)": 2, "id BETWEEN 24 AND 25": 2, "t.id = '30'": 1,
	"id < 24.5": 4, "id = NULL": 4, "id <> 3": 4, "id = u.n": 4, "id < 1 + random()/9e99": 4, "NOT id < 90": 4,
	"big = 9007199254740992::DOUBLE": 4, "x > 90": 2, "x < 2": 1, "x = 'NaN'": 4, "price = 30.25": 1, "price <= 24.251": 4,
	"s IS NULL": 1, "s IS NOT NULL": 4, "s LIKE 'k3_'": 1, "s = 'K30' COLLATE nocase": 4, "s >= 'k80'": 1, "u.n = 60": 1,
	"ts::DATE = '1969-12-31'": 1, "ts::DATE > DATE '1970-01-01'": 1, "ts::DATE <= '1969-12-30'": 1, "ts < '1970-01-01'": 2,
	"ts >= TIMESTAMP '1970-01-01 23:00:00'": 2, "ts > now() - INTERVAL 1 DAY": 0, "ts < 'infinity'": 4,
}

func TestOnlyFilesThatMayMatchAreKept(t *testing.T) {
	lake := mixed(t, "day(ts)")
	kept := map[string]int{
		"FROM t LIMIT 26": 2, "SELECT count(*) FROM t LIMIT 1": 4, "FROM t ORDER BY id DESC LIMIT 1": 4,
		"FROM t a JOIN t b ON a.id = b.id - 50 WHERE a.id = 1 AND b.id = 51": 2,
		"FROM t a LEFT JOIN t b ON a.id = b.id WHERE b.s IS NULL":            4,
		"FROM range(9) r(n) ASOF JOIN t ON n >= id WHERE id = 1":             4,
		"FROM range(9) r(id) ANTI JOIN t ON r.id = t.u.n - 50 WHERE id = 1":  4,
		"FROM t AS t(u, id) WHERE id = 1":                                    4,
		"WITH t AS (SELECT id - 50 AS id FROM t) FROM t WHERE id = 1":        4,
		"FROM t WHERE id = 1 UNION ALL FROM query_table('t')":                4,
	}
	for condition, files := range conditions {
		kept["FROM t WHERE "+condition] = files
	}
	for sql, want := range kept {
		text, err := Explain(t.Context(), configOf(lake, sql))
		if got := regexp.MustCompile(`\d+ of \d+ kept`).FindString(text); err != nil || got != fmt.Sprint(want, " of 4 kept") {
			t.Errorf("%s: %s, want %d (%v)", sql, got, want, err)
		}
	}
}

func TestLeavingOutFilesLosesNoRow(t *testing.T) {
	var all []string
	for condition := range conditions {
		all = append(all, condition)
	}
	slices.Sort(all)
	random := rand.New(rand.NewPCG(1, 1))
	for _, partitionBy := range []string{"day(ts)", "bucket(3, id), truncate(2, s)", "big, truncate(2000, price), month(ts)"} {
		lake := mixed(t, partitionBy)
		expect(t, lake, "SELECT id FROM t WHERE x > 98 ORDER BY id", "3,99")
		for range 12 {
			pick := func() string { return all[random.IntN(len(all))] }
			where := "(" + pick() + []string{") OR (", ") AND ("}[random.IntN(2)] + pick() + ")"
			expect(t, lake, "SELECT sum(id) FROM t WHERE "+where, answer(t, lake, "SELECT sum(id) FILTER ("+where+") FROM t"))
		}
	}
}

func TestColumnsAreFoundByIDAfterTheSchemaHasChanged(t *testing.T) {
	lake := rig.Local(t)
	load := func(name, line string) {
		lake.Run("--from", lake.WriteFile(name, line), "--table", "t").Expect(0)
	}
	change := func(edit func(*table.UpdateSchema) *table.UpdateSchema) {
		lake.Change("default.t", func(_ *table.Table, tx *table.Transaction) error { return edit(tx.UpdateSchema(true, false)).Commit() })
	}
	lake.Create("default.t", "id int, old string, gone string, u struct<a: int>")
	load("1.jsonl", `{"id":1,"old":"kept","gone":"lost","u":{"a":5}}`)
	change(func(s *table.UpdateSchema) *table.UpdateSchema {
		return s.RenameColumn([]string{"old"}, "new").DeleteColumn([]string{"gone"}).
			UpdateColumn([]string{"id"}, table.ColumnUpdate{FieldType: iceberg.Optional[iceberg.Type]{Val: iceberg.Int64Type{}, Valid: true}})
	})
	load("2.jsonl", `{"id":5000000000,"gone":"back"}`)
	expect(t, lake, "SELECT id, new, gone, u.a FROM t WHERE id > 0 ORDER BY id", "1 kept  5,5000000000  back ")
	change(func(s *table.UpdateSchema) *table.UpdateSchema { return s.RenameColumn([]string{"u", "a"}, "b") })
	expect(t, lake, "SELECT id, new, gone, u.b FROM t WHERE id > 0 ORDER BY id", "1 kept  5,5000000000  back ")
}

func TestBothReadersGiveTheSameValues(t *testing.T) {
	const schema = "b boolean, f float, d decimal(30, 3), day date, at time, ts timestamp, id uuid, bin binary, fix fixed(2), l list<struct<a: int>>, m map<string, long>"
	const row = `{"b":true,"f":1.5,"d":12.345,"day":"1960-01-02","at":"01:02:03.5","ts":"2020-01-02T03:04:05","id":"f79c3e09-677c-4bbd-a479-3f349cb785e7","bin":"AAE=","fix":"AAE=","l":[{"a":1},null],"m":{"k":2}}`
	var answers []string
	// DuckDB would take the second folder's name for a pattern.
	for _, folder := range []string{"it's a=1", "[x]"} {
		lake := rig.Local(t)
		lake.Config.Warehouse = filepath.Join(lake.Dir, folder)
		rig.Command{Args: []string{"--warehouse", lake.Config.Warehouse, "--from", lake.WriteFile("in.jsonl", row+"\n{}\n"), "--table", "t", "--schema", schema}}.Run(t).Expect(0)
		answers = append(answers, answer(t, lake, "FROM t"))
		if plans, _ := Explain(t.Context(), configOf(lake, "FROM t")); strings.Contains(plans, "READ_PARQUET") == (folder == "[x]") {
			t.Errorf("in %s, the plans are:\n%s", folder, plans)
		}
	}
	if answers[0] != answers[1] || !strings.Contains(answers[0], "12.345 1960-01-02 01:02:03.5") {
		t.Errorf("the readers give\n%s\n%s", answers[0], answers[1])
	}
}

func TestStatementsOfOtherKindsFindTheirTables(t *testing.T) {
	lake := rig.Local(t)
	lake.Create("default.Empty", "id long")
	lake.Create("shop.orders", "k string, n long")
	lake.Append("shop.orders", `{"k":"a","n":1}`+"\n"+`{"k":"b","n":2}`)
	expect(t, lake, "SELECT 'é default.x', count(*) FROM default.empty", "é default.x 0")
	expect(t, lake, "SHOW TABLES FROM shop", "shop orders")
	expect(t, lake, "PIVOT shop.orders ON k USING sum(n)", "1 2")
	expect(t, lake, "CREATE MACRO twice(x) AS 2 * x; SELECT twice(sum(n)) FROM shop.orders;", "6")
	expect(t, lake, "SELECT a.n FROM shop.orders a JOIN SHOP.Orders b USING (k) WHERE k = 'b'", "2")
}
