package decode

import (
	"encoding/binary"
	"math"
	"time"
)

const (
	secondsPerDay = 86400
	// Dates keep to the years 1 to 9999, which every reader can show.
	firstSecond, endSecond = -62135596800, 253402300800
)

// A moment is a date, a time of day or both. With a zone, sec is in UTC.
type moment struct {
	sec   int64
	nano  int32
	parts momentParts
}

type momentParts uint8

const (
	hasDate momentParts = 1 << iota
	hasTime
	hasZone
	// A date such as 25/12/2026 shows in which order its neighbours are to be read.
	provesDayFirst
	provesMonthFirst
)

func (m moment) inRange() bool {
	if m.parts&hasDate == 0 {
		return m.sec >= 0 && m.sec < secondsPerDay
	}
	return m.sec >= firstSecond && m.sec < endSecond
}

// spell writes the moment in ISO 8601.
func (m moment) spell(dst []byte) []byte {
	layout := "15:04:05.999999999"
	switch {
	case m.parts&hasTime == 0:
		layout = time.DateOnly
	case m.parts&hasZone != 0:
		layout = time.RFC3339Nano
	case m.parts&hasDate != 0:
		layout = "2006-01-02T15:04:05.999999999"
	}
	return time.Unix(m.sec, int64(m.nano)).UTC().AppendFormat(dst, layout)
}

// pushMoment appends to a date, time or timestamp column, or says why it cannot.
func (c *column) pushMoment(m moment) (cause string) {
	micros := uint32(m.nano) / 1000
	switch {
	case (c.kind == kindTime) != (m.parts&hasDate == 0), c.kind == kindTime && m.parts&hasZone != 0:
		return causeType
	case !m.inRange():
		return causeRange
	case c.scale == 6:
		if micros*1000 != uint32(m.nano) {
			return "is finer than the microseconds that the column holds"
		}
		c.push64(m.sec*1e6 + int64(micros))
	case c.kind == kindDate:
		if m.sec%secondsPerDay != 0 || m.nano != 0 {
			return "has a time of day"
		}
		c.push32(int32(m.sec / secondsPerDay))
	default:
		v := m.sec*1e9 + int64(m.nano)
		if m.sec < math.MinInt64/1_000_000_000-1 || m.sec > math.MaxInt64/1_000_000_000 || (v < 0) != (m.sec < 0) {
			return causeRange
		}
		c.push64(v)
	}
	return ""
}

// civil gives the start of a day, if there is such a day.
func civil(year, month, day int) (sec int64, ok bool) {
	last := 30 + (month+month>>3)&1
	if month == 2 {
		if last = 28; year%4 == 0 && (year%100 != 0 || year%400 == 0) {
			last = 29
		}
	}
	if year < 0 || month < 1 || month > 12 || day < 1 || day > last {
		return 0, false
	}
	// Years that begin in March end with the leap day. Adding 400 keeps them above zero.
	y, m := uint(year+400), uint(month)
	if m < 3 {
		y, m = y-1, m+12
	}
	days := int64(365*y+y/4-y/100+y/400+(153*(m-3)+2)/5) + int64(day) - 1
	return (days - 719468 - 146097) * secondsPerDay, true
}

// A dayCache remembers the last date that was read, as the next is often the same.
type dayCache struct {
	head uint64
	tail uint16
	set  bool
	sec  int64
}

// pair reads two digits, or gives a number far below zero.
func pair(tens, units byte) int {
	if tens-'0' > 9 || units-'0' > 9 {
		return -1 << 20
	}
	return int(tens-'0')*10 + int(units-'0')
}

// readISO is the quick way for 2026-03-04 and 2026-03-04T05:06:07[.8][Z|+09:00] at the start of b.
// It returns their length, or -1.
func readISO(b []byte, day *dayCache) (m moment, end int) {
	if len(b) < 10 {
		return m, -1
	}
	if head, tail := binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint16(b[8:]); head != day.head || tail != day.tail || !day.set {
		sec, ok := civil(pair(b[0], b[1])*100+pair(b[2], b[3]), pair(b[5], b[6]), pair(b[8], b[9]))
		if !ok || b[4] != '-' || b[7] != '-' {
			return m, -1
		}
		*day = dayCache{head, tail, true, sec}
	}
	m.sec, m.parts = day.sec, hasDate
	if len(b) < 19 || b[10] != 'T' && b[10] != ' ' {
		return m, 10
	}
	// Each byte of hh:mm:ss is checked against its own limit, then digits are joined in pairs.
	w := binary.LittleEndian.Uint64(b[11:]) ^ 0x30303a30303a3030
	pairs := w*10 + w>>8
	if (w+0x767a7f767a7f767d|w)&highs != 0 || pairs&0xff > 23 {
		return m, -1
	}
	m.sec += int64(pairs&0xff*3600 + pairs>>24&0xff*60 + pairs>>48&0xff)
	m.parts, end = hasDate|hasTime, 19
	if end < len(b) && b[end] == '.' {
		var fraction uint64
		if fraction, end = readDigits(b, 20, 0); end == 20 || end > 29 {
			return m, -1
		}
		m.nano = int32(fraction * pow10[(29-end)&15])
	}
	switch {
	case end < len(b) && b[end] == 'Z':
		m.parts |= hasZone
		end++
	case end+6 <= len(b) && (b[end] == '+' || b[end] == '-') && b[end+3] == ':':
		hour, minute := pair(b[end+1], b[end+2]), pair(b[end+4], b[end+5])
		if uint(hour) > 23 || uint(minute) > 59 {
			return m, -1
		}
		m.sec -= int64(hour*3600+minute*60) * (',' - int64(b[end])) // the comma lies between + and -
		m.parts |= hasZone
		end += 6
	}
	return m, end
}
