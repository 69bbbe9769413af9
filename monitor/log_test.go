package monitor

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

var orders = Info{Source: "orders.jsonl", Sink: "shop.orders", Interval: time.Second, Workers: 2}

// watched runs a test on a fake clock, which starts at midnight. logged takes what was written
// since it was last called.
func watched(t *testing.T, opts Options, test func(t *testing.T, m *Monitor, logged func() string)) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		opts.Stderr = &out
		m := New(opts)
		defer m.Close()
		test(t, m, func() string {
			synctest.Wait()
			defer out.Reset()
			return strings.ReplaceAll(out.String(), "2000-01-01T", "")
		})
	})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestRedactHidesSecretsAndEscapesControls(t *testing.T) {
	r := newRedactor([]string{"", "hunter", "hunter2/\"x\""})
	for text, want := range map[string]string{
		`token hunter2/"x" refused`:             "token *** refused",
		`token "hunter2/\"x\"" refused`:         `token "***" refused`,
		"body a=hunter2%2F%22x%22&b=1":          "body a=***&b=1",
		"get https://bob:p@ss@host/a@b failed":  "get https://bob:***@host/a@b failed",
		"https://bob:pa/ss@host/":               "https://bob:***@host/",
		"https://me@example.com:pass@host":      "https://me@example.com:***@host",
		"kafka://:pass@a:9092,b:9092/t":         "kafka://:***@a:9092,b:9092/t",
		"http://host:8181/a@b":                  "http://host:8181/a@b",
		"http://[::1]:8181/a@b":                 "http://[::1]:8181/a@b",
		"s3://b/k?X-Amz-Signature=abc&part=1":   "s3://b/k?X-Amz-Signature=***&part=1",
		"\x1b]0;title\a\r\u009b\u202e\xff\x7f!": `\x1b]0;title\a\r\u009b\u202e\xff\x7f!`,
		"Éowyn 指輪\n\tnext":                      "Éowyn 指輪\n\tnext",
	} {
		must.Equal(t, r.clean(text), want)
	}
}

func TestNoPartOfALogRecordShowsASecret(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		watched(t, Options{LogFormat: format, Secrets: []string{"hunter2"}}, func(t *testing.T, _ *Monitor, logged func() string) {
			slog.With("bound", "hunter2").WithGroup("g").Error("sent hunter2", "error", errors.New("bad hunter2"),
				"list", []string{"hunter2"}, "bytes", []byte("hunter2"), slog.Group("inner", "key", "hunter2"),
				"url", &url.URL{Scheme: "http", Host: "h", User: url.UserPassword("bob", "other")})
			must.Equal(t, strings.Count(logged(), hidden), 7)
		})
	}
}

func TestPlainLines(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, _ *Monitor, logged func() string) {
		slog.Debug("unseen")
		slog.Info("reading a")
		slog.Warn("failed\nerror: forged", "in", time.Second, "error", errors.New("no\nway"))
		must.Equal(t, logged(), "00:00:00Z reading a\n00:00:00Z warning: failed\n  error: forged in=1s error=\"no\\nway\"\n")
	})
	watched(t, Options{Verbose: true}, func(t *testing.T, _ *Monitor, logged func() string) {
		slog.Debug("seen")
		must.Equal(t, logged(), "00:00:00Z debug: seen\n")
	})
}

func TestProgressIsLoggedOnlyWhenThereIsSome(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, logged func() string) {
		p := m.Pipeline(orders)
		p.Written(600)
		p.Backlog(stream.Backlog{Left: 7, Unit: "records"})
		p.Rejected([]stream.Reject{{Reason: "old"}, {Reason: "new"}})
		time.Sleep(10 * progressEvery)
		must.Equal(t, logged(), "00:00:30Z progress sink=shop.orders rows=600 committed=0 rows_per_second=20 checkpoints=0 lag_records=7\n"+
			"00:00:30Z warning: records were rejected sink=shop.orders count=2 latest=new\n")
	})
}

func load(m *Monitor) {
	p := m.Pipeline(orders)
	p.Ready()
	p.RejectsGoTo("shop.orders_rejects")
	p.Read(5_000_000)
	p.Written(9000)
	p.Rejected([]stream.Reject{{Split: "a", Line: 3, Reason: "no id"}, {Split: "a", Line: 4, Reason: "no id"}, {Split: "b", Offset: 9, Reason: "\x1b[2J"}})
	p.Committed(Checkpoint{Rows: 3000, Rejects: 3})
	time.Sleep(2 * time.Second)
	m.Close()
}

func TestSummaryGivesWhatWasCommittedAndTheFirstReasons(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, logged func() string) {
		load(m)
		must.Equal(t, logged(), "00:00:02Z wrote 3,000 rows to shop.orders (2s, 5.0 MB read, 1.5k rows/s, 1 checkpoint)\n"+
			"00:00:02Z warning: rejected 3 records, kept in shop.orders_rejects\n  a line 3: no id\n  b offset 9: \\x1b[2J\n")
	})
}

func TestSummaryInJSONHasFields(t *testing.T) {
	watched(t, Options{LogFormat: "json"}, func(t *testing.T, m *Monitor, logged func() string) {
		load(m)
		var last struct {
			Level, Msg           string
			Rows, Bytes, Rejects int
		}
		for line := range strings.Lines(logged()) {
			must.Equal(t, json.Unmarshal([]byte(line), &last), nil)
		}
		must.Equal(t, last.Level+" "+last.Msg, "INFO summary")
		must.Equal(t, [3]int{last.Rows, last.Bytes, last.Rejects}, [3]int{3000, 5_000_000, 3})
	})
}

func TestNoSummaryOfARunThatNeverStarted(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, logged func() string) {
		m.Pipeline(orders)
		m.Close()
		must.Equal(t, logged(), "")
	})
}

func TestStatusLineSumsThePipelines(t *testing.T) {
	watched(t, Options{}, func(t *testing.T, m *Monitor, _ func() string) {
		a, b := m.Pipeline(orders), m.Pipeline(Info{Sink: "other"})
		must.Equal(t, statusLine(m.statuses()), "")
		for _, p := range []*Pipeline{a, b} {
			p.Ready()
			p.Written(1500)
			p.Backlog(stream.Backlog{Left: 25, Unit: "records"})
		}
		time.Sleep(2 * time.Second)
		must.Equal(t, statusLine(m.statuses()), "3,000 rows · 1.5k rows/s · 50 records behind · no commit yet")

		a.Backlog(stream.Backlog{Left: 25, Total: 200, Unit: "records"})
		a.Committed(Checkpoint{})
		time.Sleep(20 * time.Second)
		must.Equal(t, statusLine(m.statuses()), "████████████░░░░ 75% · 3,000 rows · 0 rows/s · last commit 20s ago")
	})
}

// screen is what a terminal shows after the output.
func screen(output string) string {
	lines := strings.Split(output, "\n")
	for i, line := range lines {
		pieces := strings.Split(line, eraseLine)
		lines[i] = pieces[len(pieces)-1]
	}
	return strings.Join(lines, "\n")
}

func TestStatusLineStaysBelowLogsAndOutput(t *testing.T) {
	var out bytes.Buffer
	m := &Monitor{console: &console{out: &out, width: func() int { return 10 }}, redactor: newRedactor(nil)}
	log := slog.New(m.logHandler(false))

	m.console.show("████ 12 rows")
	log.Info("one")
	must.Equal(t, screen(out.String()), "one\n████ 12")

	m.Pause(func() {
		m.console.show("ignored")
		log.Info("two")
		out.WriteString("data\n")
	})
	m.console.show("again")
	must.Equal(t, screen(out.String()), "one\ntwo\ndata\nagain")

	m.console.show("")
	must.Equal(t, screen(out.String()), "one\ntwo\ndata\n")
}
