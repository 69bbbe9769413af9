// Package monitor tells people and machines how a process is doing: the log, the status line, the
// closing summary, and under --http the metrics, the health checks and the status page.
//
// Stages report to a Pipeline. Every view is drawn from the status that a Pipeline gives back.
package monitor

import (
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	redrawEvery   = 200 * time.Millisecond
	sampleEvery   = time.Second
	progressEvery = 30 * time.Second
)

// Options configure a Monitor.
type Options struct {
	Stderr io.Writer
	// LogFormat is "json", or else text.
	LogFormat string
	// Verbose adds the debug records to the log.
	Verbose bool
	// Secrets are hidden wherever they occur.
	Secrets []string
	Version string
}

// A Monitor watches the pipelines of one process.
type Monitor struct {
	version  string
	json     bool
	started  time.Time
	redactor redactor
	console  *console
	log      *slog.Logger
	events   eventMetrics

	mu        sync.Mutex
	pipelines []*Pipeline

	closing       sync.Once
	stop, stopped chan struct{}
}

// New starts a Monitor, and makes its log the default of slog.
func New(opts Options) *Monitor {
	json := opts.LogFormat == "json"
	m := &Monitor{
		version:  opts.Version,
		json:     json,
		started:  time.Now(),
		redactor: newRedactor(opts.Secrets),
		console:  newConsole(opts.Stderr, json),
		events:   newEventMetrics(),
		stop:     make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	m.log = slog.New(m.logHandler(opts.Verbose))
	slog.SetDefault(m.log)
	go m.watch()
	return m
}

// Redact makes text safe to show: it hides secrets and the passwords of URLs, and escapes control
// characters other than newline and tab.
func (m *Monitor) Redact(text string) string { return m.redactor.clean(text) }

// Pause hides the status line while fn prints to standard output. fn may log.
func (m *Monitor) Pause(fn func()) {
	m.console.pause()
	defer m.console.resume()
	fn()
}

// Pipeline returns the pipeline with this source and sink, and adds it if it is new.
func (m *Monitor) Pipeline(info Info) *Pipeline {
	info.Source, info.Sink = m.Redact(info.Source), m.Redact(info.Sink)
	info.Workers = max(info.Workers, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.pipelines {
		if p.info.Source == info.Source && p.info.Sink == info.Sink {
			return p
		}
	}
	p := &Pipeline{monitor: m, info: info, samples: []sample{{at: time.Now()}}}
	m.pipelines = append(m.pipelines, p)
	return p
}

// Close removes the status line, and prints the summary if any pipeline became ready.
// The log goes on working.
func (m *Monitor) Close() {
	m.closing.Do(func() {
		close(m.stop)
		<-m.stopped
		m.console.show("")
		m.summarize()
	})
}

func (m *Monitor) all() []*Pipeline {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pipelines
}

func (m *Monitor) statuses() []status {
	statuses := []status{}
	for _, p := range m.all() {
		statuses = append(statuses, p.status())
	}
	return statuses
}

func (m *Monitor) watch() {
	defer close(m.stopped)
	var redraw, progress <-chan time.Time
	if m.console.live() {
		redraw = time.Tick(redrawEvery)
	} else {
		progress = time.Tick(progressEvery)
	}
	sample := time.Tick(sampleEvery)
	reporter := newReporter(m)
	for {
		select {
		case <-m.stop:
			return
		case <-sample:
			for _, p := range m.all() {
				p.sample()
				reporter.health(p)
			}
		case <-redraw:
			m.console.show(statusLine(m.statuses()))
		case <-progress:
			for _, p := range m.all() {
				reporter.progress(p)
			}
		}
	}
}
