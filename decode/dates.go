package decode

import (
	"strings"
	"time"
)

// A dateOrder says how to read 03/04/2026.
type dateOrder uint8

const (
	unknownOrder dateOrder = iota
	dayFirst
	monthFirst
)

const (
	causeAmbiguous = "may have either the day or the month first; give --date-format '%d/%m/%Y' or '%m/%d/%Y'"
	causeDate      = "is not a date or time in a known spelling; give its spelling with --date-format"
)

// readSpelled reads the spellings that need no --date-format. With causeAmbiguous, the moment
// still tells which parts there are.
func (f *dateFormat) readSpelled(text []byte, order dateOrder, day *dayCache) (moment, string) {
	if m, end := readISO(text, day); end == len(text) {
		return m, ""
	}
	if f.order != unknownOrder {
		order = f.order
	}
	r := dateReader{rest: text}
	var m moment
	ambiguous := false
	if len(text) < 3 || text[1] != ':' && text[2] != ':' {
		m, ambiguous = r.date(order)
		if len(r.rest) > 0 && !r.take('T') && !r.take('t') {
			r.take(',')
			r.need(r.spaces())
			r.need(len(r.rest) > 0)
		} else {
			r.need(len(r.rest) > 0 || !r.failed && isDigit(text[len(text)-1]))
		}
	}
	if len(r.rest) > 0 && !r.failed {
		r.clock(&m)
	}
	switch {
	case r.failed || len(r.rest) > 0:
		return moment{}, causeDate
	case ambiguous:
		return m, causeAmbiguous
	}
	return m, ""
}

// A dateReader consumes text. After a failure its results mean nothing.
type dateReader struct {
	rest   []byte
	failed bool
}

func (r *dateReader) need(ok bool) { r.failed = r.failed || !ok }

func (r *dateReader) take(b byte) bool {
	if len(r.rest) == 0 || r.rest[0] != b {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

// takeWord takes a word of small letters, in any case.
func (r *dateReader) takeWord(word string) bool {
	if len(r.rest) < len(word) || !isWord(r.rest[:len(word)], word) {
		return false
	}
	r.rest = r.rest[len(word):]
	return true
}

func (r *dateReader) spaces() (some bool) {
	for r.take(' ') {
		some = true
	}
	// Recent locale data puts a narrow no-break space before AM and PM.
	if rest, ok := strings.CutPrefix(view(r.rest), "\u202f"); ok {
		r.rest, some = r.rest[len(r.rest)-len(rest):], true
	}
	return some
}

func (r *dateReader) atDigit() bool { return len(r.rest) > 0 && isDigit(r.rest[0]) }

// digits reads a number of least to most digits, and tells how many it had.
func (r *dateReader) digits(least, most int) (value, count int) {
	for ; count < most && r.atDigit(); count++ {
		value, r.rest = value*10+int(r.rest[0]-'0'), r.rest[1:]
	}
	r.need(count >= least)
	return value, count
}

func (r *dateReader) number(least, most int) int {
	value, _ := r.digits(least, most)
	return value
}

var monthNames, dayNames = func() (months, days []string) {
	for m := time.January; m <= time.December; m++ {
		months = append(months, strings.ToLower(m.String()))
	}
	for d := time.Sunday; d <= time.Saturday; d++ {
		days = append(days, strings.ToLower(d.String()))
	}
	return months, days
}()

// name reads an English name or its first three letters, and gives its number from 1; or 0.
func (r *dateReader) name(names []string) int {
	if r.atDigit() {
		return 0
	}
	for i, name := range names {
		if r.takeWord(name[:3]) {
			_ = r.takeWord(name[3:]) || name == "september" && r.takeWord("t")
			return i + 1
		}
	}
	return 0
}

// gap passes what may stand around the name of a month.
func (r *dateReader) gap() {
	_ = r.take('-') || r.take('/') || r.take('.') || r.take(',')
	r.spaces()
}

// date reads a date whose year has four digits.
func (r *dateReader) date(order dateOrder) (m moment, ambiguous bool) {
	if r.name(dayNames) > 0 {
		r.gap()
	}
	var year, day int
	month := r.name(monthNames)
	if month > 0 { // March 4, 2026
		r.gap()
		day = r.number(1, 2)
		r.need(!r.atDigit())
		r.gap()
		year = r.number(4, 4)
	} else {
		first, size := r.digits(1, 4)
		if r.failed || len(r.rest) == 0 {
			r.failed = true
			return m, false
		}
		mark := r.rest[0]
		r.gap()
		if month = r.name(monthNames); month > 0 { // 4 March 2026, 2026-Mar-04
			r.gap()
		} else {
			month = r.number(1, 2)
			r.need((mark == '-' || mark == '/' || mark == '.') && r.take(mark))
			if size <= 2 {
				first, month, m.parts, ambiguous = dayAndMonth(first, month, mark, order)
			}
		}
		if r.need(size != 3); size == 4 {
			year, day = first, r.number(1, 2)
		} else {
			year, day = r.number(4, 4), first
		}
	}
	sec, ok := civil(year, month, day)
	r.need(ok)
	return moment{sec: sec, parts: m.parts | hasDate}, ambiguous
}

// dayAndMonth tells apart the two numbers before a year. With points, the day comes first.
func dayAndMonth(a, b int, mark byte, order dateOrder) (day, month int, proof momentParts, ambiguous bool) {
	if a > 12 {
		proof = provesDayFirst
	} else if b > 12 {
		proof = provesMonthFirst
	}
	if order == monthFirst || order == unknownOrder && mark != '.' && proof == provesMonthFirst {
		return b, a, proof, false
	}
	return a, b, proof, order == unknownOrder && mark != '.' && proof == 0 && a != b
}

// clock adds a time of day, and perhaps a zone, to m.
func (r *dateReader) clock(m *moment) {
	hour := r.number(1, 2)
	r.need(r.take(':'))
	minute, second := r.number(2, 2), 0
	if r.take(':') {
		if second = r.number(2, 2); r.take('.') || r.take(',') {
			m.nano = r.fraction()
		}
	}
	r.spaces()
	if pm := r.takeWord("pm"); pm || r.takeWord("am") {
		hour = r.fullHour(hour, pm)
		r.spaces()
	}
	r.addTime(m, hour, minute, second)
	if len(r.rest) > 0 {
		r.zone(m)
	}
}

func (r *dateReader) fullHour(hour int, pm bool) int {
	if r.need(hour >= 1 && hour <= 12); pm {
		return hour%12 + 12
	}
	return hour % 12
}

func (r *dateReader) addTime(m *moment, hour, minute, second int) {
	r.need(hour < 24 && minute < 60 && second < 60)
	m.sec += int64(hour*3600 + minute*60 + second)
	m.parts |= hasTime
}

// fraction reads the digits after the point as nanoseconds.
func (r *dateReader) fraction() int32 {
	value, count := r.digits(1, 9)
	for r.take('0') {
		continue
	}
	return int32(uint64(value) * pow10[9-count])
}

// zone reads UTC or an offset from it. Names such as CST mean different zones, and are refused.
func (r *dateReader) zone(m *moment) {
	m.parts |= hasZone
	named := r.takeWord("z") || r.takeWord("utc") || r.takeWord("gmt")
	sign := int64(1)
	if r.take('-') {
		sign = -1
	} else if !r.take('+') {
		r.need(named)
		return
	}
	hour, minute, second := r.number(2, 2), 0, 0
	if r.take(':') || r.atDigit() {
		if minute = r.number(2, 2); r.take(':') {
			second = r.number(2, 2)
		}
	}
	r.need(hour < 24 && minute < 60 && second < 60)
	m.sec -= sign * int64(hour*3600+minute*60+second)
	if hour+minute+second == 0 && len(r.rest) == 4 && r.take(' ') {
		r.need(r.takeWord("utc")) // as Go prints times
	}
}
