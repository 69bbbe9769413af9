package files

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/stream"
)

// An index finds the stored positions whose bytes a file begins with.
type index struct {
	// offsets holds, for each checksum of a head, the offsets of its positions in rising order.
	offsets map[uint64][]int64
	splits  map[mark][]string
}

// key leaves out of a mark what does not identify bytes.
func (m mark) key() mark {
	if m.line, m.open = 0, 0; m.head == wholeFile {
		m.offset = 0
	}
	return m
}

func newIndex(positions stream.Positions) *index {
	x := &index{offsets: map[uint64][]int64{}, splits: map[mark][]string{}}
	for _, split := range slices.Sorted(maps.Keys(positions)) {
		if m, _ := identityOf(positions[split]); m.offset > 0 {
			x.offsets[m.head], x.splits[m.key()] = append(x.offsets[m.head], m.offset), append(x.splits[m.key()], split)
		}
	}
	for head, offsets := range x.offsets {
		slices.Sort(offsets)
		x.offsets[head] = slices.Compact(offsets)
	}
	return x
}

// A match is what a file has in common with the stored positions.
type match struct {
	// marks are the keys of those whose bytes it begins with, shortest first.
	marks []mark
	// alike says that it at least begins like one.
	alike bool
}

// match reads a file only as far as some position could lie in it.
func (x *index) match(ctx context.Context, s *Source, e *entry) (found match, err error) {
	f, err := s.open(ctx, e)
	if err != nil {
		return found, err
	}
	defer f.release()
	note := func(m mark) {
		if x.splits[m.key()] != nil {
			found.marks, found.alike = append(found.marks, m.key()), true
		}
	}
	if f.isParquet() {
		whole, _, err := f.edges()
		note(whole)
		return found, err
	}
	if err := f.seek(0); err != nil {
		if _, usage := errors.AsType[stream.UsageError](err); usage || errors.Is(err, decode.ErrCutOff) {
			err = nil // reading it will say so
		}
		return found, err
	}
	var m, short mark
	var head []byte
	whole, err := f.sumTo(ctx, &m, headSize, func(piece []byte) { head = append(head, piece...) })
	for _, offset := range x.offsets[0] {
		if offset > int64(len(head)) {
			break
		}
		short.advance(head[short.offset:offset])
		note(short)
	}
	if !whole {
		return found, err
	}
	for _, offset := range x.offsets[m.head] {
		found.alike = true
		if reached, err := f.sumTo(ctx, &m, offset, nil); !reached {
			return found, err
		}
		note(m)
	}
	return found, nil
}
