package monitor

import (
	"slices"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

const (
	// rateSamples is how many samples back rates are measured from.
	rateSamples = 10
	// Data may wait for this many checkpoint intervals, and at least this long, with no commit landing.
	patientIntervals = 3
	leastPatience    = 30 * time.Second
)

type state string

const (
	starting state = "starting"
	running  state = "running"
	stalled  state = "stalled"
)

// A sample is a pipeline's counts at one moment.
type sample struct {
	at      time.Time
	counts  counts
	backlog int64
}

// A status is a pipeline at one moment. The status page reads it as JSON.
type status struct {
	Source, Sink string
	State        state
	counts

	// Rates are per second, over the last few seconds.
	ByteRate, DecodeRate, WriteRate float64
	// Load is the share of its capacity that each stage used in that time, from 0 to 1.
	Load map[string]float64

	IntervalSeconds float64
	// WaitingSeconds is the age of the oldest progress that is not committed.
	WaitingSeconds float64
	Ready          time.Time `json:",omitzero"`
	LastCommit     time.Time `json:",omitzero"`
	Watermark      time.Time `json:"-"`
	ValidThrough   time.Time `json:"-"`
	Backlog        stream.Backlog
	Table          *TableHealth
	RejectsGoTo    string
}

func (p *Pipeline) sample() {
	p.locked(func() { p.samples = keep(p.samples, keptSamples, sample{time.Now(), p.counts, p.backlog.Left}) })
}

func (p *Pipeline) status() status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := status{
		Source: p.info.Source, Sink: p.info.Sink, State: p.state(), counts: p.counts,
		IntervalSeconds: p.info.Interval.Seconds(), Ready: p.ready, LastCommit: p.lastCommit,
		Watermark: p.watermark, ValidThrough: p.validThrough,
		Backlog: p.backlog, Table: p.table, RejectsGoTo: p.rejectsGoTo,
	}
	if !p.waiting.IsZero() {
		s.WaitingSeconds = time.Since(p.waiting).Seconds()
	}

	base := p.samples[max(0, len(p.samples)-1-rateSamples)]
	seconds := max(time.Since(base.at), redrawEvery).Seconds()
	s.ByteRate = float64(s.Bytes-base.counts.Bytes) / seconds
	s.DecodeRate = float64(s.Decoded-base.counts.Decoded) / seconds
	s.WriteRate = float64(s.Written-base.counts.Written) / seconds
	s.Load = map[string]float64{}
	for stage := range stageCount {
		if stage == Transform && !p.info.SQL {
			continue
		}
		load := (s.busy[stage] - base.counts.busy[stage]).Seconds() / seconds
		if stage != Commit && stage != Blocked {
			load /= float64(p.info.Workers)
		}
		// Time is reported when work ends, so a long piece of work may overfill the window.
		s.Load[stageNames[stage]] = min(load, 1)
	}
	return s
}

// state is stalled only if data waits and no commit lands. An idle pipeline is running, and so is
// one that commits its way through a queue of old checkpoints.
func (p *Pipeline) state() state {
	patience := max(patientIntervals*p.info.Interval, leastPatience)
	switch {
	case !p.waiting.IsZero() && time.Since(p.waiting) > patience && time.Since(p.lastCommit) > patience:
		return stalled
	case p.ready.IsZero():
		return starting
	}
	return running
}

func (s status) waited() time.Duration {
	return time.Duration(s.WaitingSeconds) * time.Second
}

type checkpointEvent struct {
	At                    time.Time
	Number, Rows, Rejects int64
	Seconds               float64
}

type rejectEvent struct {
	At                    time.Time
	Split, Reason, Record string
	Offset, Line          int64
}

type upkeepEvent struct {
	At          time.Time
	Task, Error string
	Files       int
	Seconds     float64
}

// A point is a sample as the charts need it. Time is in Unix milliseconds.
type point struct{ Time, Written, Backlog int64 }

// A history is a pipeline's recent past, oldest first.
type history struct {
	Points      []point
	Checkpoints []checkpointEvent
	Rejects     []rejectEvent
	Upkeep      []upkeepEvent
}

// history gives the rejects' own bytes only with records.
func (p *Pipeline) history(records bool) history {
	var h history
	p.locked(func() {
		h.Checkpoints, h.Rejects, h.Upkeep = slices.Clone(p.checkpoints), slices.Clone(p.rejects), slices.Clone(p.upkeep)
		for _, s := range p.samples {
			h.Points = append(h.Points, point{s.at.UnixMilli(), s.counts.Written, s.backlog})
		}
	})
	for i := range h.Rejects {
		r := &h.Rejects[i]
		if !records {
			r.Record = ""
		}
		r.Split, r.Reason, r.Record = p.monitor.excerpt(r.Split), p.monitor.excerpt(r.Reason), p.monitor.excerpt(r.Record)
	}
	return h
}
