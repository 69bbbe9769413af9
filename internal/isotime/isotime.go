// Package isotime reads the times that people type into flags.
package isotime

import (
	"strings"
	"time"
)

// Parse reads an ISO date or time, in UTC unless it has an offset.
func Parse(text string) (_ time.Time, ok bool) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, form := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(form+zone, text); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
