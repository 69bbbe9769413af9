package decode

import (
	"bytes"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// spellings is what a column's first values prove about the way they are written.
type spellings uint8

const (
	provesComma spellings = 1 << iota
	provesPoint
	provesDay
	provesMonth
)

// learnStyles finds the decimal mark and the order of dates. What a column does not prove by
// itself it takes from the file's other columns, if they agree.
func (l *csvLayout) learnStyles() {
	proofs := make([]spellings, len(l.columns))
	var all spellings
	l.quotesAll = len(l.columns) > 1
	anyTyped := false
	_ = l.rows(l.head, func(cells []cell, _ stream.Span, bad error) error {
		for i := 0; i < len(cells) && bad == nil; i++ {
			l.quotesAll = l.quotesAll && cells[i].quoted
			text := trim(l.head[cells[i].start:cells[i].end])
			if len(text) > 0 && (isDigit(text[0]) || text[0] == '-') {
				anyTyped = true
				proofs[i] |= l.prove(text)
				all |= proofs[i]
			}
		}
		return nil
	})
	l.quotesAll = l.quotesAll && anyTyped // quotes around text alone are no sign
	for i, own := range proofs {
		mark, order := own&(provesComma|provesPoint), own&(provesDay|provesMonth)
		if mark == 0 && l.delimiter != ',' {
			mark = all & (provesComma | provesPoint)
		}
		if order == 0 {
			order = all & (provesDay | provesMonth)
		}
		style := &l.columns[i].style
		// Semicolons go with decimal commas, so there 1.234 is not taken for a fraction without proof.
		style.decimalComma = mark == provesComma || mark == 0 && l.delimiter == ';'
		switch order {
		case provesDay:
			style.order = dayFirst
		case provesMonth:
			style.order = monthFirst
		}
	}
	l.head = nil
}

// prove says what one value shows. 1,234 and 03/04/2026 show nothing.
func (l *csvLayout) prove(text []byte) spellings {
	var marks, groups int
	at := -1
	for i, b := range view(text) {
		switch {
		case '0' <= b && b <= '9' || i == 0:
		case marks == 0 && strings.ContainsRune(groupSpaces, b):
		case b == ',' || b == '.':
			if at >= 0 && rune(text[at]) == b {
				groups++
			}
			at, marks = i, marks+1
		case i <= 2 && (b == '/' || b == '-'):
			return l.proveOrder(text)
		case groups == 1 && marks == 2 && at <= 5:
			return l.proveOrder(text) // 31.01.2026 and a time
		default:
			return 0
		}
	}
	digits := bytes.TrimPrefix(text, []byte{'-'})
	switch {
	case at < 0 || at == len(text)-1:
		return 0
	case marks > 1 && groups == marks-1:
		return l.proveOrder(text)
	case marks == 1 && len(text)-at == 4 && len(digits) <= 7 && digits[0] != '0':
		return 0
	case text[at] == ',':
		return provesComma
	}
	return provesPoint
}

func (l *csvLayout) proveOrder(text []byte) spellings {
	switch m, _ := l.dates.readSpelled(text, unknownOrder, &dayCache{}); {
	case m.parts&provesDayFirst != 0:
		return provesDay
	case m.parts&provesMonthFirst != 0:
		return provesMonth
	}
	return 0
}
