package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// labels are those of every pipeline's metric, and then more.
func labels(more ...string) []string { return append([]string{"source", "sink"}, more...) }

// eventMetrics are updated as things happen. All other metrics are read from a status.
type eventMetrics struct {
	commitTime                                          *prometheus.HistogramVec
	upkeepRuns, upkeepFailures, upkeepFiles, upkeepTime *prometheus.CounterVec
}

func newEventMetrics() eventMetrics {
	upkeep := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels("task"))
	}
	return eventMetrics{
		commitTime: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "ingest_commit_duration_seconds",
			Help:    "Time that a checkpoint took to commit, retries included.",
			Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300},
		}, labels()),
		upkeepRuns:     upkeep("ingest_upkeep_runs_total", "Runs of an upkeep task."),
		upkeepFailures: upkeep("ingest_upkeep_failures_total", "Runs of an upkeep task that failed."),
		upkeepFiles:    upkeep("ingest_upkeep_files_total", "Files that upkeep rewrote or removed."),
		upkeepTime:     upkeep("ingest_upkeep_seconds_total", "Time spent on upkeep."),
	}
}

func (e eventMetrics) countUpkeep(info Info, task string, files int, took time.Duration, err error) {
	values := []string{info.Source, info.Sink, task}
	e.upkeepRuns.WithLabelValues(values...).Inc()
	e.upkeepFailures.WithLabelValues(values...).Add(oneIf(err != nil))
	e.upkeepFiles.WithLabelValues(values...).Add(float64(files))
	e.upkeepTime.WithLabelValues(values...).Add(took.Seconds())
}

func (m *Monitor) registry(process prometheus.Collector) *prometheus.Registry {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "ingest_build_info", Help: "Always 1; the label gives the version.", ConstLabels: prometheus.Labels{"version": m.version},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	e := m.events
	registry.MustRegister(build, process, collectors.NewGoCollector(), statusCollector{m},
		e.commitTime, e.upkeepRuns, e.upkeepFailures, e.upkeepFiles, e.upkeepTime)
	return registry
}

type statusCollector struct{ monitor *Monitor }

// Describe describes nothing, since which metrics there are depends on the pipelines.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	for _, s := range c.monitor.statuses() {
		collectStatus(s, out)
	}
}

// collectStatus leaves out what a pipeline does not know, as a zero would be a wrong answer.
func collectStatus(s status, out chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, name, help string, value float64, more prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, labels(), more), kind, value, s.Source, s.Sink)
	}
	counter := func(name, help string, value int64) { send(prometheus.CounterValue, name, help, float64(value), nil) }
	gauge := func(name, help string, value float64) { send(prometheus.GaugeValue, name, help, value, nil) }
	moment := func(name, help string, t time.Time) {
		if !t.IsZero() {
			gauge(name, help, float64(t.UnixMilli())/1000)
		}
	}

	counter("ingest_read_bytes_total", "Bytes of input read, uncompressed.", s.Bytes)
	counter("ingest_decoded_rows_total", "Rows decoded.", s.Decoded)
	counter("ingest_written_rows_total", "Rows that the sink has taken, committed or not.", s.Written)
	counter("ingest_committed_rows_total", "Rows committed.", s.CommittedRows)
	counter("ingest_rejects_total", "Records rejected, committed or not.", s.Rejected)
	counter("ingest_tombstones_total", "Records without a value that were passed over.", s.Tombstones)
	counter("ingest_checkpoints_total", "Checkpoints committed.", s.Checkpoints)
	counter("ingest_commit_conflicts_total", "Commit attempts that lost to another writer.", s.Conflicts)
	send(prometheus.CounterValue, "ingest_blocked_seconds_total", "Time that the source waited for the pipeline.", s.busy[Blocked].Seconds(), nil)
	for stage := range Blocked {
		send(prometheus.CounterValue, "ingest_busy_seconds_total", "Time spent in a stage, summed over its workers.",
			s.busy[stage].Seconds(), prometheus.Labels{"stage": stageNames[stage]})
	}

	gauge("ingest_ready", "1 once the source and the sink are open.", oneIf(!s.Ready.IsZero()))
	gauge("ingest_stalled", "1 while data waits and commits are not landing.", oneIf(s.State == stalled))
	gauge("ingest_uncommitted_age_seconds", "Age of the oldest progress that is not committed.", s.WaitingSeconds)
	if !s.LastCommit.IsZero() {
		gauge("ingest_last_commit_age_seconds", "Time since this process last committed.", time.Since(s.LastCommit).Seconds())
	}
	switch s.Backlog.Unit {
	case "records":
		gauge("ingest_lag_records", "Records of input not yet read.", float64(s.Backlog.Left))
	case "bytes":
		gauge("ingest_lag_bytes", "Bytes of input not yet read.", float64(s.Backlog.Left))
	}
	moment("ingest_watermark_timestamp_seconds", "Event time up to which windows are closed.", s.Watermark)
	moment("ingest_valid_through_timestamp_seconds", "Record time up to which the sink is complete.", s.ValidThrough)

	if t := s.Table; t != nil {
		gauge("ingest_table_rows", "Rows in the table.", float64(t.Rows))
		gauge("ingest_table_bytes", "Size of the table's files.", float64(t.Bytes))
		gauge("ingest_table_data_files", "Data files in the table.", float64(t.DataFiles))
		gauge("ingest_table_delete_files", "Delete files in the table.", float64(t.DeleteFiles))
		gauge("ingest_table_snapshots", "Snapshots that the table keeps.", float64(t.Snapshots))
		gauge("ingest_table_needs_upkeep", "1 while the table needs compaction or expiry.", oneIf(t.NeedsUpkeep))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
