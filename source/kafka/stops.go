package kafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// outlived reports whether the position belongs to an earlier topic of the same name. Nothing can
// be told from a position without an id, or one stored while the brokers gave none.
func (p partition) outlived(at stream.Position) bool {
	return at.ID != "" && at.ID != p.id() && at.ID != (partition{}).id()
}

// recreated stops a run whose positions belong to earlier topics.
func recreated(parts layout, positions stream.Positions) error {
	var causes, splits []string
	for _, split := range parts.splits() {
		p, at := parts[split], positions[split]
		if p.outlived(at) && !slices.Contains(splits, p.topic+"/*") {
			causes = append(causes, fmt.Sprintf("topic %s was recreated, or this is another cluster: its id was %s and is now %s", p.topic, at.ID, p.id()))
			splits = append(splits, p.topic+"/*")
		}
	}
	if splits == nil {
		return nil
	}
	return &stream.StopError{
		Cause:     summary(causes),
		ReadAgain: "read the new topic from its beginning",
		Skip:      "pass over what the new topic holds now",
		Splits:    splits,
	}
}

// outOfRange stops a run whose positions lie outside their logs.
func outOfRange(positions stream.Positions, starts, ends map[string]int64) error {
	var causes, splits []string
	readAgain := "go on from the oldest record that is left"
	for _, split := range sortedKeys(ends) {
		switch at, start, end := positions[split].Offset, starts[split], ends[split]; {
		case at < start:
			causes = append(causes, fmt.Sprintf("%s lost offsets %d to %d to retention or deletion before they were read", split, at, start-1))
		case at > end:
			causes = append(causes, truncation(split, end, at))
			readAgain = rereadTruncated
		default:
			continue
		}
		splits = append(splits, split)
	}
	if splits == nil {
		return nil
	}
	return &stream.StopError{Cause: summary(causes), ReadAgain: readAgain, Skip: skipToEnd, Splits: splits}
}

const (
	rereadTruncated = "go on from the oldest record that is left, which repeats rows that are already stored"
	skipToEnd       = "go on from the end, and pass over all records before it"
)

func truncation(split string, end, at int64) string {
	return fmt.Sprintf("%s was truncated: offsets %d to %d were read, and its log no longer holds those records", split, end, at-1)
}

func summary(causes []string) string {
	const shown = 5
	if len(causes) > shown {
		causes = append(causes[:shown], fmt.Sprintf("and %d more", len(causes)-shown))
	}
	return strings.Join(causes, "; ")
}
