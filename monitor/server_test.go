package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
	return w
}

func fetchReport(t *testing.T, h http.Handler, query string) (r report) {
	t.Helper()
	must.Equal(t, json.Unmarshal(get(h, "/status.json"+query).Body.Bytes(), &r), nil)
	return r
}

func TestReadyOnceEveryPipelineIs(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		h := m.handler(true)
		must.Equal(t, get(h, "/readyz").Code, 503)
		a, b := m.Pipeline(orders), m.Pipeline(Info{Sink: "other"})
		a.Ready()
		must.Equal(t, get(h, "/readyz").Body.String(), "other: starting\n")
		b.Ready()
		must.Equal(t, get(h, "/readyz").Code, 200)
	})
}

func TestUnhealthyOnlyWhileDataWaitsAndNothingLands(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, logged func() string) {
		h, p := m.handler(true), m.Pipeline(orders)
		p.Ready()
		time.Sleep(time.Hour)
		must.Equal(t, get(h, "/healthz").Code, 200)

		p.Waiting(time.Now())
		time.Sleep(leastPatience)
		must.Equal(t, get(h, "/healthz").Code, 200)
		time.Sleep(5 * time.Second)
		must.Equal(t, get(h, "/healthz").Code, 503)
		contains(t, get(h, "/healthz").Body.String(), "shop.orders", "35s")
		contains(t, statusLine(m.statuses()), "STALLED for 35s")
		must.Equal(t, strings.Count(logged(), "commits are not landing"), 1)

		p.Committed(Checkpoint{})
		must.Equal(t, get(h, "/healthz").Code, 200)
		time.Sleep(time.Second)
		contains(t, logged(), "commits are landing again")
	})
}

func TestALongIntervalIsNotAStall(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		m.Pipeline(Info{Interval: time.Hour}).Waiting(time.Now())
		time.Sleep(2 * time.Hour)
		must.Equal(t, get(m.handler(true), "/healthz").Code, 200)
		must.Equal(t, len(m.all()[0].history(false).Points), keptSamples)
	})
}

// busy reports one of everything.
func busy(m *Monitor) {
	p := m.Pipeline(Info{Source: "kafka://bob:pass@b/t\xff", Sink: "t", Workers: 4})
	p.Ready()
	p.Read(100)
	p.Decoded(10, 1)
	p.Written(10)
	p.Busy(Write, 2*time.Second)
	p.Busy(Blocked, time.Minute)
	p.Backlog(stream.Backlog{Left: 7, Unit: "records"})
	p.Watermark(time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC))
	p.ValidThrough(time.Unix(1500, 0))
	p.Committed(Checkpoint{Rows: 8, Took: time.Second})
	p.Conflict()
	p.Table(TableHealth{DataFiles: 3, NeedsUpkeep: true})
	p.Upkeep("compact", 5, time.Second, errors.New("no"))
	m.Pipeline(Info{Source: "f", Sink: "u"}).Backlog(stream.Backlog{Unit: "bytes"})
	time.Sleep(2 * time.Second)
}

func TestMetricsGiveWhatWasReportedAndOmitTheUnknown(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		busy(m)
		text := strings.ReplaceAll(get(m.handler(true), "/metrics").Body.String(), `sink="t",source="kafka://bob:***@b/t\\xff"`, "")
		contains(t, text, "ingest_read_bytes_total{} 100\n", "ingest_committed_rows_total{} 8\n", "ingest_lag_records{} 7\n",
			`ingest_busy_seconds_total{,stage="write"} 2`, "ingest_commit_conflicts_total{} 1\n", "ingest_last_commit_age_seconds{} 2\n",
			"ingest_commit_duration_seconds_sum{} 1\n", "ingest_valid_through_timestamp_seconds{} 1500\n",
			"ingest_table_needs_upkeep{} 1\n", `ingest_upkeep_failures_total{,task="compact"} 1`, `ingest_ready{sink="u",source="f"} 0`)
		for _, unknown := range []string{"lag_records", "last_commit_age_seconds", "watermark_timestamp_seconds", "table_rows"} {
			must.Equal(t, strings.Contains(text, unknown+`{sink="u"`), false)
		}
	})
}

func TestTheManualAndTheAlertsNameRealMetrics(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		busy(m)
		metrics := get(m.handler(true), "/metrics").Body.String()
		manual, err := os.ReadFile("../docs/monitoring.md")
		must.Equal(t, err, nil)
		alerts, err := os.ReadFile("../docker/alerts.yml")
		must.Equal(t, err, nil)
		contains(t, metrics, regexp.MustCompile(`\bingest_\w+`).FindAllString(string(manual)+string(alerts), -1)...)
		for _, match := range regexp.MustCompile(`# TYPE (ingest_\w+)`).FindAllStringSubmatch(metrics, -1) {
			contains(t, string(manual), "`"+match[1]+"`")
		}
	})
}

func TestReportGivesRatesAndTheLoadOfEachStage(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		h := m.handler(true)
		must.Equal(t, len(fetchReport(t, h, "").Pipelines), 0)
		busy(m)
		r := fetchReport(t, h, "?pipeline=nonsense")
		s := r.Pipelines[0]
		must.Equal(t, [4]float64{s.ByteRate, s.WriteRate, s.Load["write"], s.Load["blocked"]}, [4]float64{50, 5, 0.25, 1})
		must.Equal(t, r.Watermark, "12000-01-01 00:00:00")
		must.Equal(t, r.History.Checkpoints[0].Rows, 8)
		must.Equal(t, fetchReport(t, h, "?pipeline=99").Chosen, 1)
	})
}

func TestRejectedRecordsAreRedactedCutAndShownOnlyOnLoopback(t *testing.T) {
	watched(t, Options{Secrets: []string{"hunter2"}}, func(t *testing.T, m *Monitor, _ func() string) {
		start := strings.Repeat("é", excerptLength-4)
		raw := []byte(start + "hunter2" + strings.Repeat("x", 1<<20))
		for offset := range int64(100) {
			m.Pipeline(orders).Rejected([]stream.Reject{{Raw: raw, Offset: offset, Reason: "not hunter2"}})
		}
		clear(raw)
		rejects := fetchReport(t, m.handler(true), "").History.Rejects
		must.Equal(t, len(rejects), keptEvents)
		latest := rejects[keptEvents-1]
		must.Equal(t, latest, rejectEvent{At: latest.At, Offset: 99, Reason: "not ***", Record: start + "***x…"})
		must.Equal(t, fetchReport(t, m.handler(false), "").History.Rejects[0].Record, "")
	})
}

func TestServeOnLoopbackRefusesForeignNamesAndWrites(t *testing.T) {
	m := New(Options{Stderr: io.Discard})
	defer m.Close()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- m.Serve(ctx, l) }()

	ask := func(method, host string) (int, string) {
		request := httptest.NewRequest(method, "http://"+l.Addr().String()+"/", nil)
		request.RequestURI, request.Host = "", host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		must.Equal(t, response.Body.Close(), nil)
		return response.StatusCode, response.Header.Get("Content-Security-Policy")
	}
	for host, want := range map[string]int{
		"localhost": 200, "LocalHost:1": 200, "127.0.0.1:1": 200, "[::1]:1": 200,
		"site.example": 403, "localhost.site.example:1": 403, "127.0.0.1.site.example": 403,
	} {
		code, policy := ask(http.MethodGet, host)
		must.Equal(t, code, want)
		contains(t, policy, "default-src 'none'")
	}
	code, _ := ask(http.MethodPost, "localhost")
	must.Equal(t, code, 405)

	cancel()
	must.Equal(t, <-served, nil)
}

func TestAnyNameReachesAServerOnAnotherAddress(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		must.Equal(t, get(m.handler(false), ".site.example/healthz").Code, 200)
	})
}
