package monitor

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const barWidth = 16

// statusLine sums up the pipelines that are ready, the most urgent part first, as a narrow
// terminal cuts off the end. It holds no text of the user's.
func statusLine(statuses []status) string {
	var sum status
	for _, s := range statuses {
		if s.Ready.IsZero() {
			continue
		}
		sum.Ready = s.Ready
		sum.Written += s.Written
		sum.Rejected += s.Rejected
		sum.WriteRate += s.WriteRate
		sum.Backlog.Left += s.Backlog.Left
		sum.Backlog.Total += s.Backlog.Total
		if s.Backlog.Unit != "" {
			sum.Backlog.Unit = s.Backlog.Unit
		}
		if s.LastCommit.After(sum.LastCommit) {
			sum.LastCommit = s.LastCommit
		}
		if s.State == stalled {
			sum.State, sum.WaitingSeconds = stalled, max(sum.WaitingSeconds, s.WaitingSeconds)
		}
	}
	if sum.Ready.IsZero() {
		return ""
	}

	var parts []string
	if sum.State == stalled {
		parts = append(parts, fmt.Sprintf("STALLED for %s", sum.waited()))
	}
	if sum.Backlog.Total > 0 {
		done := sum.done()
		filled := int(done * barWidth)
		parts = append(parts, fmt.Sprintf("%s%s %d%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), int(done*100)))
	}
	parts = append(parts, count(sum.Written, "row"), rate(sum.WriteRate))
	if sum.Rejected > 0 {
		parts = append(parts, count(sum.Rejected, "reject"))
	}
	if lag := sum.lag(); lag != "" {
		parts = append(parts, lag)
	}
	if sum.LastCommit.IsZero() {
		parts = append(parts, "no commit yet")
	} else {
		parts = append(parts, fmt.Sprintf("last commit %s ago", time.Since(sum.LastCommit).Truncate(time.Second)))
	}
	return strings.Join(parts, " · ")
}

// done is the share of an input with an end that has been read.
func (s status) done() float64 {
	return min(max(1-float64(s.Backlog.Left)/float64(s.Backlog.Total), 0), 1)
}

// lag says how far an endless input is ahead, or nothing.
func (s status) lag() string {
	switch {
	case s.Backlog.Total > 0 || s.Backlog.Left <= 0:
		return ""
	case s.Backlog.Unit == "bytes":
		return size(s.Backlog.Left) + " behind"
	}
	return count(s.Backlog.Left, "record") + " behind"
}

// A reporter logs what has changed since it last spoke.
type reporter struct {
	*Monitor
	stalled map[*Pipeline]bool
	said    map[*Pipeline]counts
}

func newReporter(m *Monitor) reporter {
	return reporter{m, map[*Pipeline]bool{}, map[*Pipeline]counts{}}
}

func (r reporter) health(p *Pipeline) {
	s := p.status()
	now, before := s.State == stalled, r.stalled[p]
	r.stalled[p] = now
	switch {
	case now && !before:
		r.log.Warn("data is waiting and commits are not landing", "sink", s.Sink, "for", s.waited())
	case before && !now:
		r.log.Info("commits are landing again", "sink", s.Sink)
	}
}

// progress is silent about an idle pipeline.
func (r reporter) progress(p *Pipeline) {
	s, before := p.status(), r.said[p]
	r.said[p] = s.counts
	if s.Bytes == before.Bytes && s.Written == before.Written && s.Checkpoints == before.Checkpoints && s.Rejected == before.Rejected {
		return
	}
	perSecond := float64(s.Written-before.Written) / progressEvery.Seconds()
	attrs := []any{
		"sink", s.Sink, "rows", s.Written, "committed", s.CommittedRows,
		"rows_per_second", math.Round(perSecond*100) / 100, "checkpoints", s.Checkpoints,
	}
	if s.Backlog.Total > 0 {
		attrs = append(attrs, "percent", int(s.done()*100))
	} else if s.Backlog.Unit != "" {
		attrs = append(attrs, "lag_"+s.Backlog.Unit, s.Backlog.Left)
	}
	r.log.Info("progress", attrs...)
	if s.Rejected > before.Rejected {
		recent := p.history(false).Rejects
		r.log.Warn("records were rejected", "sink", s.Sink, "count", s.Rejected-before.Rejected, "latest", recent[len(recent)-1].Reason)
	}
}
