package decode

import (
	"bytes"
	"errors"
	"slices"
	"strings"
)

// remarks knows the rows that people put among the data of a spreadsheet. Taken for data, each would
// turn a column of numbers into text, or count its sum twice.
type remarks struct {
	// header is set where the data cannot look like it, so that it can only come again from files
	// that were joined.
	header []byte
	// units is the row below the header, if it has text just where the data has numbers.
	units []byte
	// text and typed say what each cell of the first row of data holds.
	text, typed []bool
}

var (
	errUnits  = errors.New("the row seems to hold units, and not data")
	errTotals = errors.New("the row seems to hold totals, and not data")
)

// findRemarks looks at a header and the rows below it.
func (l *Layouts) findRemarks(head []byte, header headRow, rows []headRow) (r remarks) {
	line := func(row headRow) []byte { return bytes.Clone(bytes.TrimRight(head[row.start:row.next], "\r\n")) }
	if len(rows) >= 3 && !rows[0].broken && l.countTyped(rows[0]) == 0 && l.standsOverNumbers(rows[0], rows[1:3]) {
		r.units, rows = line(rows[0]), rows[1:]
	}
	if len(rows) == 0 {
		return r
	}
	for _, cell := range rows[0].cells {
		typed := l.isTyped(cell)
		r.text, r.typed = append(r.text, cell != "" && !typed), append(r.typed, typed)
	}
	if slices.Contains(r.typed, true) && l.countTyped(header) == 0 {
		r.header = line(header)
	}
	return r
}

func (l *Layouts) standsOverNumbers(units headRow, below []headRow) bool {
	for i, unit := range units.cells {
		if slices.Contains(l.opts.Null, unit) {
			continue
		}
		for _, row := range below {
			if unit != "" && (i >= len(row.cells) || !l.isTyped(row.cells[i])) {
				return false
			}
		}
	}
	return slices.ContainsFunc(units.cells, func(unit string) bool {
		_, number := readNonFinite([]byte(unit))
		return unit != "" && !number && !slices.Contains(l.opts.Null, unit)
	})
}

func (r *remarks) isHeader(line []byte) bool {
	return r.header != nil && bytes.Equal(bytes.TrimPrefix(line, []byte(byteOrderMark)), r.header)
}

// mayBe reports, at a glance, whether a row could be any of the remarks.
func (r *remarks) mayBe(line []byte) bool {
	label := line
	if len(label) > 0 && label[0] == '"' {
		label = label[1:]
	}
	label = label[:min(len(label), len("total"))]
	return isWord(label, "total") || isWord(label, "grand") || string(line) == string(r.units) ||
		len(line) <= len(byteOrderMark)+len(r.header) && r.isHeader(line)
}

// check gives the reason to reject a row of units or totals.
func (r *remarks) check(line []byte, cells []cell, data []byte) error {
	if r.units != nil && bytes.Equal(line, r.units) {
		return errUnits
	}
	label := data[cells[0].start:cells[0].end]
	if len(label) < len("total") || len(label) > len("grand total:") || len(cells) > len(r.typed) ||
		label[0]|0x20 != 't' && label[0]|0x20 != 'g' {
		return nil
	}
	word := strings.TrimSuffix(view(label), ":")
	if !strings.EqualFold(word, "total") && !strings.EqualFold(word, "totals") && !strings.EqualFold(word, "grand total") {
		return nil
	}
	// Total may be a name. It is a label where a number belongs, or where the row leaves other text out.
	isLabel := r.typed[0]
	for i, c := range cells[1:] {
		if r.text[i+1] && c.end > c.start {
			return nil
		}
		isLabel = isLabel || r.text[i+1]
	}
	if isLabel {
		return errTotals
	}
	return nil
}
