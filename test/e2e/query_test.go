package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/test/rig"
)

// expectAnswer compares a query's CSV, without its header and with spaces for line ends.
func expectAnswer(t *testing.T, lake *rig.Lake, want string, args ...string) {
	t.Helper()
	_, rows, _ := strings.Cut(lake.Run(append([]string{"query", "--output", "csv"}, args...)...).Expect(0).Stdout, "\n")
	if got := strings.ReplaceAll(strings.TrimSpace(rows), "\n", " "); got != want {
		t.Errorf("%q gives %q, want %q", args, got, want)
	}
}

func TestAQueryLeavesNoWarehouseBehind(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	expectAnswer(t, lake, "", "SHOW TABLES")
	lake.Run("query", "FROM clicks").Expect(2, "there is no table clicks", "SHOW TABLES")
	lake.Run("query", "SELEC 1").Expect(2, "syntax error")
	if left, _ := os.ReadDir(lake.Dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAQueryFetchesOnlyTheObjectsThatItNeeds(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	lake.WriteFile("in.jsonl", rig.Lines(0, 700))
	lake.Run("--from", "in.jsonl", "--table", "shop.events", "--partition-by", "bucket(8, id)").Expect(0)
	fetched := map[string]bool{}
	reads := lake.S3Proxy.Add(rig.Rule{Match: func(x *rig.Exchange) bool {
		isNew := x.Method == http.MethodGet && strings.HasSuffix(x.URL.Path, ".parquet") && !fetched[x.URL.Path]
		fetched[x.URL.Path] = fetched[x.URL.Path] || isNew
		return isNew
	}})
	expectAnswer(t, lake, "id name ts", "SELECT column_name FROM (DESCRIBE shop.events)")
	expectAnswer(t, lake, "5", "--database", "shop", "SELECT id FROM events WHERE id = 5")
	if reads.Fired() != 1 {
		t.Errorf("%d data files were fetched", reads.Fired())
	}
	expectAnswer(t, lake, "3", "SELECT count(*) FROM (FROM shop.events LIMIT 3)")
	if reads.Fired() > 2 {
		t.Errorf("%d data files were fetched", reads.Fired())
	}
	expectAnswer(t, lake, "700,244650", "SELECT count(*), sum(id) FROM shop.events")
	expectAnswer(t, lake, "shop,events", "SHOW TABLES")
	explained := lake.Run("explain", "FROM shop.events WHERE id = 5").Expect(0).Stdout
	for _, want := range []string{"id long", "1 of 8 kept", "plan: parsed", "plan: optimized", "plan: physical"} {
		if !strings.Contains(explained, want) {
			t.Errorf("no %q in:\n%s", want, explained)
		}
	}

	lake.S3Proxy.Heal()
	lake.S3Proxy.Add(rig.Rule{Match: rig.Requests("", ".parquet"), Fault: rig.FailS3(http.StatusForbidden, "AccessDenied")})
	lake.Run("query", "SELECT sum(id) FROM shop.events").Expect(1, ".parquet")
}

func TestAQueryLeavesOutDeletedRows(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2", "3"} {
		lake := rig.Local(t)
		for i, lines := range []string{rig.Lines(0, 100), `{"id":0,"name":"new"}` + "\n" + `{"id":7,"name":"new"}`} {
			lake.Run("--from", lake.WriteFile(fmt.Sprint(i, ".jsonl"), lines), "--table", "t", "--upsert-key", "id", "--table-property", "format-version="+version).Expect(0)
		}
		expectAnswer(t, lake, "100,2,1", "SELECT count(*), count_if(name = 'new'), (SELECT count(*) FROM t WHERE id = 7) FROM t")
		expectAnswer(t, lake, "100", "SELECT count(*) FROM (FROM t LIMIT 100)")
	}
}

func TestAQueryTravelsToBranchesSnapshotsAndTimes(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	lake.Create("default.t", "id long")
	first := lake.Append("default.t", `{"id":1}`).CurrentSnapshot()
	lake.SetBranch("default.t", "audit", first.SnapshotID)
	lake.Change("default.t", func(_ *table.Table, tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).AddColumn([]string{"more"}, iceberg.StringType{}, "", false, nil).Commit()
	})
	lake.Append("default.t", `{"id":2,"more":"x"}`)
	then := time.UnixMilli(first.TimestampMs).In(time.FixedZone("", 2*3600)).Format(time.RFC3339Nano)

	expectAnswer(t, lake, "1, 2,x", "FROM default.t ORDER BY id")
	expectAnswer(t, lake, "1,", "--branch", "audit", "FROM t")
	expectAnswer(t, lake, "1", "--snapshot", fmt.Sprint(first.SnapshotID), "FROM t")
	expectAnswer(t, lake, "1", "--as-of", then, "FROM t")
	expectAnswer(t, lake, fmt.Sprint(first.SnapshotID, ",audit,1"), "SELECT snapshot_id, refs[1], summary['added-records'] FROM snapshots('t') LIMIT 1")
	lake.Run("query", "--branch", "typo", "FROM t").Expect(2, "no branch or tag typo")
	lake.Run("query", "--snapshot", "1", "FROM t").Expect(2, "no snapshot 1")
	lake.Run("query", "--as-of", "1d", "FROM t").Expect(2, "no snapshot as of")
}

func TestAQuerySaysThatItChangesNoTable(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	lake.Run("--from", lake.WriteFile("in.csv", "id\n1\n"), "--table", "t").Expect(0)
	for _, sql := range []string{"INSERT INTO t VALUES (2)", "UPDATE t SET id = 2", "DELETE FROM t", "DROP TABLE t", "ALTER TABLE t ADD x INT"} {
		lake.Run("query", sql).Expect(2, "only reads the catalog's tables")
	}
}

func TestRejectsLoadAgainAsTheManualSays(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join("..", "..", "docs", "files.md"))
	if err != nil {
		t.Fatal(err)
	}
	lake := rig.Local(t)
	lake.WriteFile("in.jsonl", `{"id":1,"price":2.5}`+"\n"+`{"id":2,"price":"n/a"}`+"\n"+`{"id":3,"price":1}`+"\n")
	lake.Run("--from", "in.jsonl", "--table", "clicks", "--schema", "id long, price double").Expect(0, "rejected 1 record")
	script := `ingest() { "$0" "$@"; }; ` + regexp.MustCompile(`ingest query .*_rejects.*\|\n.*`).FindString(string(manual))
	rig.Command{Dir: lake.Dir, Through: []string{"sh", "-c", script}}.Run(t).Expect(0)
	expectAnswer(t, lake, "1,2.5 2,0.0 3,1.0", "FROM clicks ORDER BY id")
}
