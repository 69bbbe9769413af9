package transform

import (
	"slices"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// A split is what windows know of one of the source's splits.
type split struct {
	// stored is what the last checkpoint left, and at how far the source has come in this run.
	stored, at stream.Position
	// read is how far earlier runs had come. What lies before it only refills open windows.
	read int64
	// known is the fingerprint of those bytes, if reading began again at the start of a file.
	known string
	// marks say where to read again from, by rising position and window.
	marks []mark
	// refused are the rows from the future that reading again would meet.
	refused []refusal

	// active says that the source reads the split in this run.
	active bool
	newest int64
	// heard is when the last record came, and caughtUp the latest moment since then at which the
	// source knew of no more.
	heard, caughtUp time.Time
}

// A mark is the position before the first chunk that had a row in the window last, or a later one.
type mark struct {
	at   stream.Position
	last int64
}

type refusal struct{ offset, time int64 }

func newSplit(stored stream.Position) *split {
	s := &split{stored: stored, at: stored, read: stored.Read, newest: never}
	s.at.Read = 0
	if stored.Offset == 0 {
		s.known = stored.Fingerprint
	}
	return s
}

// hold notes that a chunk, which is not yet advanced over, has rows in windows up to last.
func (s *split) hold(chunk *stream.Chunk, last int64) {
	if len(s.marks) > 0 && s.marks[len(s.marks)-1].last >= last {
		return
	}
	before := s.at
	for _, move := range chunk.Moves {
		// The first chunk of a split may also be the one that gives it an identity.
		if move.Split == chunk.Split && (before.Offset < 0 || before.ID != move.To.ID) {
			before = stream.Position{ID: move.To.ID}
			if chunk.Messages != nil || chunk.Split == stream.GeneratorSplit {
				before.Offset = chunk.OffsetOf(stream.Span{})
			}
		}
	}
	s.marks = append(s.marks, mark{before, last})
}

// refills reports whether an earlier run has dealt with a record. The rows of a binary file have
// no offsets of their own, and are read in the same chunks every time.
func (s *split) refills(chunk *stream.Chunk, r stream.Reject) bool {
	switch {
	case s.at.Offset >= s.read:
		return false
	case chunk.Split == stream.GeneratorSplit:
		return r.Line <= s.read
	}
	return r.Offset < s.read || r.Line == 0 && chunk.Messages == nil
}

// position is what to store while the windows from open on are open.
func (s *split) position(open int64) stream.Position {
	for len(s.marks) > 0 && s.marks[0].last < open {
		s.marks = s.marks[1:]
	}
	to := s.at
	if len(s.marks) > 0 {
		to = s.marks[0].at
	}
	s.refused = slices.DeleteFunc(s.refused, func(r refusal) bool { return r.offset < to.Offset })
	to.Read = max(s.read, s.at.Offset, 0)
	// No bytes lie before the start of a file, so it is known by those that were read.
	if to.Offset == 0 {
		if to.Fingerprint = s.at.Fingerprint; s.at.Offset < s.read {
			to.Fingerprint = s.known
		}
	}
	return to
}

// move follows the source. A split that is forgotten or begins anew leaves its past behind.
func (s *split) move(m stream.Move) {
	if m.To == (stream.Position{}) && m.From != m.To || m.To.Offset < s.at.Offset {
		s.read, s.known, s.marks, s.refused = 0, "", nil, nil
	}
	s.at = m.To
	s.at.Read = 0
}
