package monitor

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// summarize logs what each pipeline committed: as sentences, or in JSON as fields.
func (m *Monitor) summarize() {
	took := time.Since(m.started)
	for _, p := range m.all() {
		s := p.status()
		if s.Ready.IsZero() {
			continue
		}
		var first []stream.Reject
		if s.CommittedRejects > 0 {
			p.locked(func() { first = slices.Clone(p.firstRejects) })
		}
		for i := range first {
			first[i].Reason = m.excerpt(first[i].Reason)
		}
		if m.json {
			m.summaryFields(s, took, first)
		} else {
			m.summarySentences(s, took, first)
		}
	}
}

func (m *Monitor) summarySentences(s status, took time.Duration, first []stream.Reject) {
	m.log.Info(fmt.Sprintf("wrote %s to %s (%s, %s read, %s, %s)", count(s.CommittedRows, "row"), s.Sink, elapsed(took),
		size(s.Bytes), rate(float64(s.CommittedRows)/took.Seconds()), count(s.Checkpoints, "checkpoint")))
	if s.Tombstones > 0 {
		m.log.Info(fmt.Sprintf("passed over %s; with --upsert-key they delete their rows", count(s.Tombstones, "tombstone")))
	}
	if s.CommittedRejects == 0 {
		return
	}
	text := "rejected " + count(s.CommittedRejects, "record")
	if s.RejectsGoTo != "" {
		text += ", kept in " + s.RejectsGoTo
	}
	for _, r := range first {
		text += "\n" + r.String()
	}
	m.log.Warn(text)
}

func (m *Monitor) summaryFields(s status, took time.Duration, first []stream.Reject) {
	for _, r := range first {
		m.log.Warn("rejected", "sink", s.Sink, "split", r.Split, "offset", r.Offset, "line", r.Line, "reason", r.Reason)
	}
	m.log.Info("summary", "source", s.Source, "sink", s.Sink, "rows", s.CommittedRows, "bytes", s.Bytes,
		"seconds", float64(took.Milliseconds())/1000, "rows_per_second", math.Round(float64(s.CommittedRows)/took.Seconds()*100)/100,
		"checkpoints", s.Checkpoints, "tombstones", s.Tombstones, "rejects", s.CommittedRejects, "rejects_in", s.RejectsGoTo)
}
