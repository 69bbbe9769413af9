package monitor

import (
	"slices"
	"sync"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// How much a pipeline remembers. Its memory does not grow with the run.
const (
	keptEvents  = 8
	keptReasons = 5
	keptSamples = int(10 * time.Minute / sampleEvery)
	// keptRecord is far more than is shown, so that a secret is still whole when it is looked for.
	keptRecord = 16 << 10
)

// Info describes a pipeline.
type Info struct {
	Source, Sink string
	// Interval is the time between checkpoints.
	Interval time.Duration
	// Workers is how many goroutines decode, transform and write.
	Workers int
	// SQL says that there is a Transform stage.
	SQL bool
}

// A Stage is something that a pipeline spends time on.
type Stage int

// Blocked is the time that the source waited for the rest of the pipeline.
const (
	Decode Stage = iota
	Transform
	Write
	Commit
	Blocked
	stageCount
)

var stageNames = [stageCount]string{"decode", "transform", "write", "commit", "blocked"}

// A Checkpoint is what one commit stored.
type Checkpoint struct {
	Rows, Rejects int64
	Took          time.Duration
}

// TableHealth is the size and shape of the table that a pipeline fills.
type TableHealth struct {
	Rows, Bytes, DataFiles, DeleteFiles, Snapshots int64
	NeedsUpkeep                                    bool
}

// counts only grow.
type counts struct {
	Bytes, Decoded, Tombstones, Written, Rejected int64
	CommittedRows, CommittedRejects               int64
	Checkpoints, Conflicts                        int64

	busy [stageCount]time.Duration
}

// A Pipeline takes the reports of one pipeline's stages. Its methods may be called concurrently,
// and are meant to be called per chunk, not per row.
type Pipeline struct {
	monitor *Monitor
	info    Info

	mu                      sync.Mutex
	counts                  counts
	ready                   time.Time
	waiting, lastCommit     time.Time
	watermark, validThrough time.Time
	backlog                 stream.Backlog
	table                   *TableHealth
	rejectsGoTo             string
	firstRejects            []stream.Reject
	samples                 []sample
	checkpoints             []checkpointEvent
	rejects                 []rejectEvent
	upkeep                  []upkeepEvent
}

func (p *Pipeline) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// Ready says that the source and the sink are open.
func (p *Pipeline) Ready() {
	p.locked(func() {
		if p.ready.IsZero() {
			p.ready = time.Now()
		}
	})
}

// Read counts bytes of input.
func (p *Pipeline) Read(bytes int) { p.locked(func() { p.counts.Bytes += int64(bytes) }) }

// Decoded counts rows, and the tombstones that were passed over.
func (p *Pipeline) Decoded(rows, tombstones int) {
	p.locked(func() {
		p.counts.Decoded += int64(rows)
		p.counts.Tombstones += int64(tombstones)
	})
}

// Written counts rows that the sink has taken, committed or not.
func (p *Pipeline) Written(rows int) { p.locked(func() { p.counts.Written += int64(rows) }) }

// Rejected counts rejects, and copies the first and the latest few.
func (p *Pipeline) Rejected(rejects []stream.Reject) {
	if len(rejects) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Rejected += int64(len(rejects))
	for _, r := range rejects {
		if len(p.firstRejects) == keptReasons {
			break
		}
		if !slices.ContainsFunc(p.firstRejects, func(seen stream.Reject) bool { return seen.Reason == r.Reason }) {
			r.Raw = nil
			p.firstRejects = append(p.firstRejects, r)
		}
	}
	for _, r := range rejects[max(0, len(rejects)-keptEvents):] {
		p.rejects = keep(p.rejects, keptEvents, rejectEvent{
			At: time.Now(), Split: r.Split, Offset: r.Offset, Line: r.Line, Reason: r.Reason,
			Record: string(r.Raw[:min(len(r.Raw), keptRecord)]),
		})
	}
}

// RejectsGoTo names the table or topic that keeps the rejects.
func (p *Pipeline) RejectsGoTo(where string) {
	p.locked(func() { p.rejectsGoTo = p.monitor.Redact(where) })
}

// Backlog says how much input is unread.
func (p *Pipeline) Backlog(backlog stream.Backlog) { p.locked(func() { p.backlog = backlog }) }

// Watermark gives the event time up to which windows are closed.
func (p *Pipeline) Watermark(t time.Time) { p.locked(func() { p.watermark = t }) }

// ValidThrough gives the record time up to which the sink is complete.
func (p *Pipeline) ValidThrough(t time.Time) { p.locked(func() { p.validThrough = t }) }

// Busy adds time spent in a stage, less that of the stages that it called.
func (p *Pipeline) Busy(stage Stage, d time.Duration) {
	p.locked(func() { p.counts.busy[stage] += max(d, 0) })
}

// Waiting gives the time of the oldest progress that is not committed. It is zero when there is
// none, and in a run that commits only at its end.
func (p *Pipeline) Waiting(since time.Time) { p.locked(func() { p.waiting = since }) }

// Committed records a checkpoint that has landed.
func (p *Pipeline) Committed(c Checkpoint) {
	p.monitor.events.commitTime.WithLabelValues(p.info.Source, p.info.Sink).Observe(c.Took.Seconds())
	p.monitor.log.Debug("committed a checkpoint", "to", p.info.Sink, "rows", c.Rows, "rejects", c.Rejects, "took", c.Took.Round(time.Millisecond))
	p.locked(func() {
		p.lastCommit = time.Now()
		p.counts.Checkpoints++
		p.counts.CommittedRows += c.Rows
		p.counts.CommittedRejects += c.Rejects
		p.checkpoints = keep(p.checkpoints, keptEvents, checkpointEvent{
			At: p.lastCommit, Number: p.counts.Checkpoints, Rows: c.Rows, Rejects: c.Rejects, Seconds: c.Took.Seconds(),
		})
	})
}

// Conflict counts a commit attempt that lost to another writer's.
func (p *Pipeline) Conflict() { p.locked(func() { p.counts.Conflicts++ }) }

// Table gives the table's present health.
func (p *Pipeline) Table(health TableHealth) { p.locked(func() { p.table = &health }) }

// Upkeep records a run of an upkeep task, and how many files it rewrote or removed.
func (p *Pipeline) Upkeep(task string, files int, took time.Duration, err error) {
	p.monitor.events.countUpkeep(p.info, task, files, took, err)
	event := upkeepEvent{At: time.Now(), Task: task, Files: files, Seconds: took.Seconds()}
	if err != nil {
		event.Error = p.monitor.excerpt(err.Error())
	}
	p.locked(func() { p.upkeep = keep(p.upkeep, keptEvents, event) })
}

// keep appends an item, and drops the oldest beyond limit.
func keep[T any](items []T, limit int, item T) []T {
	return append(items[max(0, len(items)+1-limit):], item)
}
