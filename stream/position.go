// Package stream holds what the stages of a pipeline pass to each other. It imports none of them.
package stream

import (
	"strings"
	"time"
)

// A Position is how far one split has been read. A split is a Kafka partition, a file, the
// generator's sequence or one run's standard input. The zero Position is a split that is not stored.
// Positions are kept in tables as JSON, so the field tags are a stored format.
type Position struct {
	// Offset is where reading goes on: a byte of the uncompressed file, a Parquet row group, a Kafka
	// offset or a generated row. After `ingest reset` it is Start or End, and all else is zero.
	Offset int64 `json:"offset"`
	// ID tells this split from another of the same name: a topic's id, the generator's seed.
	ID string `json:"id,omitempty"`
	// Fingerprint identifies the bytes of a file before Offset or, if that is 0, before Read.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Line counts the lines of a text file before Offset.
	Line int64 `json:"line,omitempty"`
	// Time is the newest record time that was read, in Unix milliseconds.
	Time int64 `json:"time,omitempty"`
	// Done says that the split was read to its end.
	Done bool `json:"done,omitempty"`
	// Read is how far a windowed pipeline has read. Records from Offset up to it are read again
	// only to refill open windows.
	Read int64 `json:"read,omitempty"`
}

// The offsets that `ingest reset` stores. The source resolves them, under the split's present
// identity, when it next reads the split.
const (
	Start int64 = -2
	End   int64 = -1
)

// Positions maps a split's name to its position.
type Positions map[string]Position

// Names that begin with "@" are not splits of the source. They hold what belongs to a whole
// pipeline, and are compared and stored like any other position.
const (
	// TurnSplit counts the commits of a pipeline that has one active member at a time.
	TurnSplit = "@turn"
	// InputSplit holds in its ID the schema of the relation that --sql reads.
	InputSplit = "@input"
	// WindowSplit holds the window flags in its ID and the watermark in its Time.
	WindowSplit = "@window"
)

// GeneratorSplit is the name of the generator's sequence.
const GeneratorSplit = "faker"

// Reserved reports whether a name belongs to the pipeline and not to its source.
func Reserved(split string) bool { return strings.HasPrefix(split, "@") }

// Apply sets each moved split to where it went.
func (p Positions) Apply(moves []Move) {
	for _, m := range moves {
		if m.To == (Position{}) {
			delete(p, m.Split)
		} else {
			p[m.Split] = m.To
		}
	}
}

// A Move takes a split from one position to the next. From must equal the position that is stored,
// or that the split's previous Move led to; that comparison is what fences other writers.
// A zero To forgets the split. From equal to To stores nothing: it only says that the split is
// being read, and perhaps that it is caught up.
type Move struct {
	Split    string
	From, To Position
	// CaughtUp, if set, is a moment at which the split held nothing beyond To.
	CaughtUp time.Time
}

// A Checkpoint is the progress that one commit stores.
type Checkpoint struct {
	// Moves has one entry for each split that moved.
	Moves []Move
	// Final says that the source has ended by itself. A signal does not make a checkpoint final.
	Final bool
	// ValidThrough, if set, gives for all stored positions, those of other instances included, the
	// record time up to which every split is complete; or the zero time if it cannot tell.
	ValidThrough func(Positions) time.Time
}
