package monitor

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ingest-dev/ingest/internal/loopback"
)

//go:embed page
var page embed.FS

// The page may load its own files and nothing else, and its script cannot turn text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Serve answers on l until ctx ends, and then returns nil. It closes l.
func (m *Monitor) Serve(ctx context.Context, l net.Listener) error {
	address, _ := l.Addr().(*net.TCPAddr)
	server := &http.Server{
		Handler:      m.handler(address != nil && address.IP.IsLoopback()),
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 30 * time.Second,
		IdleTimeout:  2 * time.Minute,
		ErrorLog:     slog.NewLogLogger(m.log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve --http on %s: %w", l.Addr(), err)
	}
	return nil
}

// handler has no login, so only on loopback does it show the bytes of rejected records.
func (m *Monitor) handler(local bool) http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry(process), promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", m.healthz)
	mux.HandleFunc("GET /readyz", m.readyz)
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, r *http.Request) {
		chosen, _ := strconv.Atoi(r.FormValue("pipeline"))
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(m.report(chosen, local, process)); err != nil {
			m.log.Debug("send the status", "error", err)
		}
	})
	files, _ := fs.Sub(page, "page") // It fails only on a malformed name.
	mux.Handle("GET /", http.FileServerFS(files))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// A web site can point its own name at 127.0.0.1, and then read this server from a browser.
		if local && !loopback.Names(r.Host) {
			http.Error(w, "this server listens on loopback: ask for it as localhost, or give --http another address", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (m *Monitor) healthz(w http.ResponseWriter, _ *http.Request) {
	var problems []string
	for _, s := range m.statuses() {
		if s.State == stalled {
			problems = append(problems, fmt.Sprintf("%s: data has waited %s and commits are not landing; the log says why", s.Sink, s.waited()))
		}
	}
	answerCheck(w, problems)
}

func (m *Monitor) readyz(w http.ResponseWriter, _ *http.Request) {
	var problems []string
	statuses := m.statuses()
	if len(statuses) == 0 {
		problems = append(problems, "starting")
	}
	for _, s := range statuses {
		if s.Ready.IsZero() {
			problems = append(problems, s.Sink+": starting")
		}
	}
	answerCheck(w, problems)
}

func answerCheck(w http.ResponseWriter, problems []string) {
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// A report is what the status page shows: every pipeline's status, and more of the chosen one.
type report struct {
	Version, Host string
	Now, Started  time.Time
	// Memory is the resident size, or 0 where the system does not tell.
	Memory    float64
	Pipelines []status
	Chosen    int
	History   history
	// Watermark and ValidThrough are in UTC. They come from the data, so their years may be too
	// large for the JSON of a time.Time.
	Watermark, ValidThrough string
}

func (m *Monitor) report(chosen int, records bool, process prometheus.Gatherer) report {
	r := report{Version: m.version, Started: m.started, Pipelines: m.statuses(), Now: time.Now()}
	r.Host, _ = os.Hostname()
	families, _ := process.Gather()
	for _, family := range families {
		if family.GetName() == "process_resident_memory_bytes" {
			r.Memory = family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	if len(r.Pipelines) > 0 {
		r.Chosen = min(max(chosen, 0), len(r.Pipelines)-1)
		r.History = m.all()[r.Chosen].history(records)
		r.Watermark, r.ValidThrough = eventTime(r.Pipelines[r.Chosen].Watermark), eventTime(r.Pipelines[r.Chosen].ValidThrough)
	}
	return r
}

func eventTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime)
}
