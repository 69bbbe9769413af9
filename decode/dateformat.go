package decode

import (
	"math/bits"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// A dateFormat is --date-format. The spellings that need no format are read beside it.
type dateFormat struct {
	// layout holds strftime directives, and order is that of its day and month.
	layout string
	order  dateOrder
	// epoch, if not 0, reads numbers as times since 1970, and is the digits from their unit
	// down to a nanosecond, plus 1.
	epoch int
}

const directives = "YymdebBhaAjHIMSfpzZ%"

func parseDateFormat(text string) (*dateFormat, error) {
	if epoch := map[string]int{"epoch": 10, "epoch_ms": 7, "epoch_us": 4, "epoch_ns": 1}[text]; epoch != 0 || text == "" {
		return &dateFormat{epoch: epoch}, nil
	}
	layout := strings.NewReplacer("%%", "%%", "%-", "%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y").Replace(text)
	var used string
	for i := 0; i < len(layout); i++ {
		if layout[i] != '%' {
			continue
		}
		if i++; i == len(layout) || !strings.Contains(directives, layout[i:i+1]) {
			return nil, stream.Usagef("--date-format %q: unknown directive %q; use %%Y %%y %%m %%b %%d %%j %%a %%H %%I %%p %%M %%S %%f %%z",
				text, layout[i-1:min(i+1, len(layout))])
		}
		used += layout[i : i+1]
	}
	has := func(letters string) bool { return strings.ContainsAny(used, letters) }
	if !has("Yy") && (has("mbBhdej") || !has("HI")) || has("I") != has("p") && !has("H") {
		return nil, stream.Usagef("--date-format %q does not spell a whole date or time; write it as in '%%d/%%m/%%Y %%H:%%M:%%S' "+
			"(%%I needs %%p), or give epoch, epoch_ms, epoch_us or epoch_ns", text)
	}
	f := &dateFormat{layout: layout}
	if day, month := strings.IndexAny(used, "de"), strings.IndexByte(used, 'm'); day >= 0 && month >= 0 && strings.IndexAny(used, "Yy") > max(day, month) {
		if f.order = monthFirst; day < month {
			f.order = dayFirst
		}
	}
	return f, nil
}

// read reads a value for a date, time or timestamp column.
func (f *dateFormat) read(text []byte, order dateOrder, day *dayCache) (moment, string) {
	if f.layout != "" {
		if m, ok := f.readLayout(text); ok {
			return m, ""
		}
	}
	m, cause := f.readSpelled(text, order, day)
	if cause != causeDate {
		return m, cause
	}
	n, end := readNumber(text, 0)
	switch {
	case end != len(text):
		return m, cause
	case f.epoch == 0:
		return m, "is a number; give its unit with --date-format epoch, epoch_ms, epoch_us or epoch_ns, or a spelling such as '%Y%m%d'"
	}
	nanos, cause := n.scaled(text, f.epoch-1)
	size := nanos.Abs()
	if cause != "" || size.HighBits() > 1<<20 {
		return m, causeRange
	}
	sec, nano := bits.Div64(uint64(size.HighBits()), size.LowBits(), 1e9)
	m = moment{sec: int64(sec), nano: int32(nano), parts: hasDate | hasTime | hasZone}
	if nanos.Sign() < 0 {
		if m.sec = -m.sec; nano > 0 {
			m.sec, m.nano = m.sec-1, 1e9-m.nano
		}
	}
	return m, ""
}

// readLayout reads text that has the layout. A time of day may follow a layout that has none.
func (f *dateFormat) readLayout(text []byte) (m moment, ok bool) {
	r := dateReader{rest: text}
	year, month, day, yearDay := -1, 1, 1, 0
	hour, minute, second := -1, 0, 0
	var twelve, pm bool
	for i := 0; i < len(f.layout) && !r.failed; i++ {
		if b := f.layout[i]; b != '%' {
			r.need(b == ' ' && r.spaces() || r.take(b))
			continue
		}
		switch i++; f.layout[i] {
		case 'Y':
			year = r.number(4, 4)
		case 'y': // 1969 to 2068, as in POSIX
			year = 1969 + (r.number(2, 2)+31)%100
		case 'm':
			month = r.number(1, 2)
		case 'b', 'B', 'h':
			month = r.name(monthNames)
		case 'd', 'e':
			day = r.number(1, 2)
		case 'j':
			yearDay = r.number(1, 3) - 1
		case 'a', 'A':
			r.need(r.name(dayNames) > 0)
		case 'H', 'I':
			hour = r.number(1, 2)
		case 'p':
			twelve, pm = true, r.takeWord("pm")
			r.need(pm || r.takeWord("am"))
		case 'M':
			minute = r.number(1, 2)
		case 'S':
			second = r.number(1, 2)
		case 'f':
			m.nano = r.fraction()
		case 'z', 'Z':
			r.zone(&m)
		default:
			r.need(r.take('%'))
		}
	}
	if year >= 0 {
		sec, ok := civil(year, month, day)
		next, _ := civil(year+1, 1, 1)
		sec += int64(yearDay) * secondsPerDay
		r.need(ok && yearDay >= 0 && sec < next)
		m.sec, m.parts = m.sec+sec, m.parts|hasDate
	}
	if twelve {
		hour = r.fullHour(hour, pm)
	}
	if hour >= 0 {
		r.addTime(&m, hour, minute, second)
	} else if r.spaces() || r.take('T') {
		r.clock(&m)
	}
	return m, !r.failed && len(r.rest) == 0
}
