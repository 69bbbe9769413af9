package kafka

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// WatchTopics calls found once for each topic of c. With once, or with a list of names, it then
// returns nil. Otherwise it goes on to report the topics that appear, until ctx is done; a Source
// for c.Only(such a topic) starts at its beginning.
func WatchTopics(ctx context.Context, c Config, once bool, found func(topic string)) error {
	k, err := connect(ctx, c)
	if err != nil {
		return err
	}
	defer k.Close()
	seen := map[string]bool{}
	for first := true; ; first = false {
		parts, err := k.existing(ctx)
		if err != nil {
			return err
		}
		if first {
			if err := c.noteNoMatch(parts, once); err != nil {
				return err
			}
		}
		for _, split := range parts.splits() {
			if topic := parts[split].topic; !seen[topic] {
				seen[topic] = true
				if !first {
					c.newcomers.Store(topic, true)
				}
				found(topic)
			}
		}
		if once || c.pattern == nil {
			return nil
		}
		if err := retry.Sleep(ctx, c.metadataAge); err != nil {
			return err
		}
	}
}

// noteNoMatch keeps a mistyped pattern from passing for a quiet topic.
func (c Config) noteNoMatch(parts layout, bounded bool) error {
	if len(parts) > 0 {
		return nil
	}
	if bounded {
		return fmt.Errorf("no topic matches %s; check the pattern, which must match a whole name", c)
	}
	slog.Warn("no topic matches yet; waiting for one", "from", c.String())
	return nil
}

// Lag counts, for each partition, the offsets between its stored position and its end.
func Lag(ctx context.Context, c Config, stored stream.Positions) (map[string]int64, error) {
	k, err := connect(ctx, c)
	if err != nil {
		return nil, err
	}
	defer k.Close()
	parts, err := k.existing(ctx)
	if err != nil {
		return nil, err
	}
	starts, ends, err := k.bounds(ctx, parts, stableEnd)
	if err != nil {
		return nil, err
	}
	lag := make(map[string]int64, len(parts))
	for split, p := range parts {
		switch at := stored[split]; {
		case at.Offset == stream.End:
			lag[split] = 0
		case p.outlived(at):
			lag[split] = ends[split] - starts[split]
		default:
			lag[split] = max(ends[split]-max(at.Offset, at.Read, starts[split]), 0)
		}
	}
	return lag, nil
}
