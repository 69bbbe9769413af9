package monitor

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// count gives "1 row" or "3,000 rows".
func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

// rate gives "0.2 rows/s" or "1.4M rows/s".
func rate(perSecond float64) string {
	if perSecond < 1 {
		return humanize.FtoaWithDigits(perSecond, 2) + " rows/s"
	}
	return strings.ReplaceAll(humanize.SIWithDigits(perSecond, 1, ""), " ", "") + " rows/s"
}

// elapsed drops the digits that nobody reads.
func elapsed(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < time.Minute:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}
