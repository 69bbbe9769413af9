package rig_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

func TestAnEnginesChangesPassTheAudit(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *rig.Lake{"local": rig.Local, "remote": rig.Remote} {
		t.Run(name, func(t *testing.T) {
			lake := open(t)
			spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1000, Name: "day", Transform: iceberg.DayTransform{}})
			lake.Create("db.t", rig.LinesSchema, icecat.WithPartitionSpec(&spec))
			first := lake.Append("db.t", rig.Lines(0, 20)).CurrentSnapshot().SnapshotID
			second := lake.Append("db.t", rig.Lines(20, 40)).CurrentSnapshot().SnapshotID
			lake.SetBranch("db.t", "fork", second)
			lake.Rollback("db.t", first)
			lake.Audit("db.t", rig.Want{IDs: rig.IDs(0, 20), Read: 20})
			lake.Append("db.t", rig.Lines(50, 60))
			lake.Delete("db.t", iceberg.LessThan(iceberg.Reference("id"), int64(20)))
			lake.Compact("db.t")
			lake.Expire("db.t", 1)
			if n := lake.Snapshots("db.t"); n != 2 {
				t.Errorf("%d snapshots, want the two heads", n)
			}
			lake.Audit("db.t", rig.Want{IDs: rig.IDs(50, 60)})
			lake.Audit("db.t", rig.Want{Branch: "fork", IDs: rig.IDs(0, 40)})
		})
	}
}

func TestRowsHoldPlainValues(t *testing.T) {
	lake := rig.Local(t)
	lake.Create("db.t", "i int, d double, day date, at timestamp, p decimal(5,2), l list<long>, s struct<a: string>, m map<string, int>")
	lake.Append("db.t", `{"i":1,"d":1.5,"day":"2024-03-01","at":"2024-03-01T10:00:00","p":"1.50","l":[1,2],"s":{"a":"x"},"m":[{"key":"k","value":2}]}`+"\n{}")
	lake.Audit("db.t", rig.Want{Rows: []rig.Row{{}, {
		"i": 1, "d": 1.5, "day": "2024-03-01", "at": time.Date(2024, 3, 1, 10, 0, 0, 0, time.UTC), "p": "1.50",
		"l": []any{1, 2}, "s": rig.Row{"a": "x"}, "m": rig.Row{"k": 2},
	}}})
}

func TestTheAuditFindsEachKindOfDamage(t *testing.T) {
	addAgain := func(lake *rig.Lake, file iceberg.DataFile) {
		lake.Change("db.t", func(_ *table.Table, tx *table.Transaction) error {
			return tx.AddDataFiles(t.Context(), []iceberg.DataFile{file}, nil, table.WithoutDuplicateCheck())
		})
	}
	for finding, damage := range map[string]func(*rig.Lake, iceberg.DataFile){
		"1 too many [{ id=3 }]": func(lake *rig.Lake, _ iceberg.DataFile) { lake.Append("db.t", rig.Lines(3, 4)) },
		"10 records were read":  func(lake *rig.Lake, _ iceberg.DataFile) { lake.Append("db.t", rig.Lines(10, 11)) },
		"no such file":          func(_ *rig.Lake, file iceberg.DataFile) { _ = os.Remove(storage.LocalPath(file.FilePath())) },
		"has 5 bytes":           func(_ *rig.Lake, file iceberg.DataFile) { _ = os.Truncate(storage.LocalPath(file.FilePath()), 5) },
		"live twice":            addAgain,
		"a full scan holds": func(lake *rig.Lake, file iceberg.DataFile) {
			copied := lake.WriteFile("copy.parquet", string(must.Get(os.ReadFile(storage.LocalPath(file.FilePath())))))
			builder := must.Get(iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, copied,
				iceberg.ParquetFile, nil, nil, nil, file.Count(), file.FileSizeBytes()))
			addAgain(lake, builder.LowerBoundValues(map[int][]byte{1: {5, 0, 0, 0, 0, 0, 0, 0}}).Build())
		},
	} {
		t.Run(finding, func(t *testing.T) {
			lake := rig.Local(t)
			lake.Create("db.t", rig.LinesSchema)
			damage(lake, must.Get(lake.Append("db.t", rig.Lines(0, 10)).Scan().PlanFiles(t.Context()))[0].File)
			if err := lake.Inspect("db.t", rig.Want{IDs: rig.IDs(0, 10), Read: 10}); err == nil || !strings.Contains(err.Error(), finding) {
				t.Errorf("found %v", err)
			}
		})
	}
}

func TestS3RecordsOverwritesAndDeletes(t *testing.T) {
	s3 := rig.NewS3(t)
	same, other := s3.Put("same", "a"), s3.Put("other", "a")
	s3.Put("same", "a")
	s3.Put("other", "b")
	if err := s3.FS().Remove(same); err != nil || !slices.Equal(s3.Overwritten(), []string{other}) || !slices.Equal(s3.Deleted(), []string{same}) {
		t.Errorf("overwritten %v, deleted %v, %v", s3.Overwritten(), s3.Deleted(), err)
	}
}

func counter(t *testing.T) (string, *atomic.Int64) {
	var applied atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		applied.Add(1)
		_, _ = io.WriteString(w, "done")
	}))
	t.Cleanup(server.Close)
	return server.URL, &applied
}

func post(url string) string {
	response, err := (&http.Client{Timeout: time.Second}).Post(url, "", strings.NewReader("x"))
	if err != nil {
		return "no reply"
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "cut at " + string(body)
	}
	return response.Status[:3] + string(body)
}

func TestFaultsApplyAndAnswerAsNamed(t *testing.T) {
	for _, c := range []struct {
		fault   rig.Fault
		applied int64
		reply   string
	}{
		{rig.Drop, 0, "no reply"}, {rig.Fail(503), 0, "503"}, {rig.LoseReply, 1, "no reply"}, {rig.FailAfter(409), 1, "409"},
		{rig.Repeat, 2, "200done"}, {rig.CutHalf, 1, "cut at do"}, {rig.Delay(time.Millisecond), 1, "200done"},
	} {
		url, applied := counter(t)
		proxy := rig.NewProxy(t, url)
		proxy.Add(rig.Rule{Skip: 1, Times: 1, Fault: c.fault})
		replies := []string{post(proxy.URL), post(proxy.URL), post(proxy.URL)}
		if !slices.Equal(replies, []string{"200done", c.reply, "200done"}) || applied.Load() != c.applied+2 || proxy.Fired() != 1 {
			t.Errorf("want %q: got %q, applied %d, fired %d", c.reply, replies, applied.Load(), proxy.Fired())
		}
	}
}

func TestAHeldRequestLandsAfterItsClientHasGone(t *testing.T) {
	url, applied := counter(t)
	proxy, gate := rig.NewProxy(t, url), rig.NewGate()
	proxy.Add(rig.Rule{Fault: gate.Hold})
	if reply := post(proxy.URL); reply != "no reply" || applied.Load() != 0 || gate.Held() != 1 {
		t.Fatalf("%s, applied %d, held %d", reply, applied.Load(), gate.Held())
	}
	if statuses := gate.Release(); !slices.Equal(statuses, []int{200}) || applied.Load() != 1 {
		t.Errorf("statuses %v, applied %d", statuses, applied.Load())
	}
}

func TestALinkLosesRepliesUntilHealed(t *testing.T) {
	url, applied := counter(t)
	link := rig.NewLink(t, strings.TrimPrefix(url, "http://"))
	link.LoseReplies()
	conn := must.Get(net.Dial("tcp", link.Addr))
	defer func() { _ = conn.Close() }()
	must.Get(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n"))
	rig.Eventually(t, "the reply to be lost", func() bool { return link.Fired() > 0 })
	link.Heal()
	if got, _ := io.ReadAll(conn); len(got) > 0 || applied.Load() != 1 {
		t.Errorf("got %q, applied %d", got, applied.Load())
	}
	if reply := post("http://" + link.Addr); reply != "200done" {
		t.Error(reply)
	}
}

func TestProcessesGetACleanEnvironmentAndSignals(t *testing.T) {
	t.Setenv("STACK_BINARY", must.Get(exec.LookPath("sh")))
	t.Setenv("INGEST_TABLE", "leaked")
	script := rig.Command{Args: []string{"-c", `cat; echo "$INGEST_TABLE$OWN"; echo bad >&2; exit 3`}, Env: []string{"OWN=own"}, Stdin: strings.NewReader("in ")}
	if out := script.Run(t).Expect(3, "bad").Stdout; out != "in own\n" {
		t.Errorf("printed %q", out)
	}
	endless, w := io.Pipe()
	defer func() { _ = w.Close() }()
	waiting := rig.Command{Args: []string{"-c", `trap 'exit 7' INT; echo ready >&2; while :; do sleep 0.01; done`}, Stdin: endless}
	stopped, killed := waiting.Start(t), waiting.Start(t)
	stopped.UntilLogged("ready")
	stopped.Stop().Expect(7)
	killed.Kill().Expect(rig.Killed)
}
