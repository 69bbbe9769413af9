package transform

import (
	"math"
	"time"
)

// staleAfter is the least time for which a source's word that a split is caught up is believed.
const staleAfter = 2 * time.Second

// A clock decides how far event time has come.
type clock struct {
	delay, idle time.Duration
	// arrival says that event time is the Kafka timestamp, which moves on while nothing arrives.
	kafka, arrival bool
	// swept is when a source of files last found nothing new in any of them.
	swept time.Time
	now   func() time.Time
}

// isIdle asks for evidence: a timer alone cannot tell a silent split from one whose records are
// held up on their way. Files are read one after another, so none is held up while others go on.
func (c *clock) isIdle(s *split, now time.Time) bool {
	if !c.kafka {
		return c.swept.Sub(s.heard) >= c.idle
	}
	return s.caughtUp.Sub(s.heard) >= c.idle && now.Sub(s.caughtUp) <= max(c.idle, staleAfter)
}

// limit is the event time that all splits but one have reached, and never lies in the future, so
// that one fast clock cannot make the other rows late. idle says that none of them is sending.
func (c *clock) limit(splits map[string]*split, except *split) (limit int64, idle bool) {
	now := c.now()
	limit, idle = now.UnixMicro(), true
	for _, s := range splits {
		switch {
		case !s.active || s == except:
		case !c.isIdle(s, now):
			limit, idle = min(limit, s.newest), false
		case c.arrival:
			limit = min(limit, s.caughtUp.UnixMicro())
		}
	}
	return limit, idle
}

// watermark is what the splits allow now.
func (c *clock) watermark(splits map[string]*split) int64 {
	limit, idle := c.limit(splits, nil)
	if idle {
		// Whichever split fell idle last, the outcome is the same.
		newest := int64(never)
		for _, s := range splits {
			if newest = max(newest, s.newest); c.arrival && s.active {
				newest = math.MaxInt64
			}
		}
		limit = min(limit, newest)
	}
	return limit - c.delay.Microseconds()
}
