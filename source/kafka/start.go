package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/ingest-dev/ingest/internal/isotime"
	"github.com/ingest-dev/ingest/stream"
)

// A start is --start: the oldest records, unless one of its other fields is set.
type start struct {
	text   string
	latest bool
	time   time.Time
	group  string
}

func (s start) earliest() bool { return !s.latest && s.time.IsZero() && s.group == "" }

func parseStart(text string, now time.Time) (start, error) {
	s := start{text: strings.TrimSpace(text)}
	word := strings.ToLower(s.text)
	switch {
	case word == "" || word == "earliest":
		return start{text: "earliest"}, nil
	case word == "latest":
		s.latest = true
	case strings.HasPrefix(word, "group:") && word != "group:":
		s.group = s.text[len("group:"):]
	default:
		if s.time = parseTime(word, now); s.time.IsZero() {
			return s, stream.Usagef("--start %q: use earliest, latest, group:NAME, a time such as 2026-03-01T12:00:00Z, or an age such as 2h or 3d", text)
		}
	}
	return s, nil
}

// parseTime gives the zero time for what it cannot read. A time without a zone is in UTC.
func parseTime(text string, now time.Time) time.Time {
	age := strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")
	if days, ok := strings.CutSuffix(age, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return now.Add(-time.Duration(n) * 24 * time.Hour)
		}
	}
	if d, err := time.ParseDuration(age); err == nil && age != "0" {
		return now.Add(-d)
	}
	// Shorter numbers are more likely seconds, or an offset.
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil && len(text) == 13 {
		return time.UnixMilli(millis)
	}
	t, _ := isotime.Parse(text)
	return t
}

// resolve finds the offsets that --start stands for, given the ends at this moment. Partitions
// that it leaves out start at their oldest record.
func (s start) resolve(ctx context.Context, k *cluster, parts layout, ends map[string]int64) (map[string]int64, error) {
	switch {
	case s.latest:
		return maps.Clone(ends), nil
	case !s.time.IsZero():
		offsets, err := k.offsets(ctx, parts, mark{max(s.time.UnixMilli(), 0), readCommitted})
		for split, offset := range offsets {
			if offset < 0 {
				offsets[split] = ends[split]
			}
		}
		return offsets, err
	case s.group != "":
		committed, err := k.groupOffsets(ctx, s.group, true)
		offsets := map[string]int64{}
		for split, c := range committed {
			if _, ok := parts[split]; ok {
				offsets[split] = c.offset
			}
		}
		return offsets, err
	}
	return nil, nil
}

// fresh reports whether --start applies: no partition of these topics has been stored.
func (s *Source) fresh(stored stream.Positions) bool {
	for split := range stored {
		if topic, _, ok := parseSplit(split); ok && s.kafka.reads(topic) {
			return false
		}
	}
	return true
}

// place gives the position at which reading goes on for each of the partitions, or a StopError
// if their logs no longer hold what the stored positions refer to.
func (s *Source) place(ctx context.Context, parts layout, stored stream.Positions) (stream.Positions, error) {
	if err := recreated(parts, stored); err != nil {
		return nil, err
	}
	starts, ends, err := s.kafka.bounds(ctx, parts, logEnd)
	if err != nil {
		return nil, err
	}
	fresh := s.fresh(stored)
	if fresh && s.start.group != "" && len(s.begins) == 0 {
		return nil, stream.Usagef("--start %s: that group has no offsets for %s; check its name", s.start.text, s.kafka.Config)
	}
	var stable map[string]int64
	placed := stream.Positions{}
	for split := range ends {
		at, known := stored[split]
		switch begin, chosen := s.begins[split]; {
		case fresh && chosen:
			at.Offset = begin
		case !known || at.Offset == stream.Start:
			at.Offset = starts[split]
		case at.Offset == stream.End:
			if stable == nil {
				if stable, err = s.kafka.offsets(ctx, parts, stableEnd); err != nil {
					return nil, err
				}
			}
			at.Offset = min(stable[split], ends[split])
		}
		at.ID = parts[split].id()
		placed[split] = at
	}
	// Offsets are listed by a topic's name, so they count only if it is still the same topic.
	if parts, err = s.watch.refresh(ctx); err != nil {
		return nil, err
	}
	err = cmp.Or(recreated(parts, placed), outOfRange(placed, starts, ends))
	if err != nil && fresh {
		return nil, stream.Stopf("--start %s: %v; choose another --start", s.start.text, err)
	}
	return placed, err
}

// announce says where reading begins, and how old the oldest unread record is.
func (s *Source) announce(ctx context.Context, parts layout, stored, placed stream.Positions) string {
	where := "starting from " + s.start.text
	if !s.fresh(stored) {
		where = "resuming"
	}
	var behind int64
	unread := map[string]span{}
	for split, at := range placed {
		if len(placed) == 1 {
			where += fmt.Sprintf(" at offset %d", at.Offset)
		}
		if end := s.ends[split]; end > at.Offset {
			behind += end - at.Offset
			unread[split] = span{at.Offset, end}
		}
	}
	if len(placed) != 1 {
		where += fmt.Sprintf(" in %d partitions", len(placed))
	}
	if behind == 0 {
		where += ", with nothing unread"
	} else {
		where += fmt.Sprintf(", %d behind", behind) + s.age(ctx, parts, unread)
	}
	if !s.fresh(stored) && !s.start.earliest() {
		where += "; the stored positions override --start " + s.start.text
	}
	return where
}
