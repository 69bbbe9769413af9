package decode

import (
	"bytes"
	"cmp"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ingest-dev/ingest/stream"
)

// sniffRows is how many rows decide the delimiter and the header.
//
// DuckDB's sniff_csv is not used: with its strict options it splits a semicolon file under a title
// at its decimal commas, with its lax ones a ragged comma file at a stray bar, and it takes a title
// padded with delimiters for the header.
const sniffRows = 40

// delimiters are those that are found without --delimiter. Of two that fit alike, the first is taken.
const delimiters = "\t;|,"

// A headRow is one of the first rows that are not blank.
type headRow struct {
	// cells are trimmed.
	cells       []string
	start, next int
	broken      bool
	afterBlank  bool
	// filled counts the cells that have text, and span those up to the last of them.
	filled, span int
}

func (d dialect) headRows(head []byte, last bool) (rows []headRow) {
	if !last {
		head = head[:d.lastRowEnd(head)]
	}
	var cells []cell
	afterBlank := false
	for i := 0; i < len(head) && len(rows) < sniffRows; {
		row := headRow{start: i, afterBlank: afterBlank}
		var bad error
		cells, _, i, bad = d.split(cells[:0], head, i)
		if afterBlank = bad == nil && isBlank(cells, head); afterBlank {
			continue
		}
		var buf []byte
		row.cells, row.next, row.broken = make([]string, len(cells)), i, bad != nil
		for j, c := range cells {
			if row.cells[j] = view(bytes.TrimSpace(c.text(head, &buf))); row.cells[j] != "" {
				row.filled, row.span = row.filled+1, j+1
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// commonest gives the most frequent size, the larger of two that tie, and how often it comes.
func commonest(sizes []int) (size, count int) {
	slices.Sort(sizes)
	for i, run := 0, 0; i < len(sizes); i++ {
		if run++; i > 0 && sizes[i] != sizes[i-1] {
			run = 1
		}
		if run >= count {
			size, count = sizes[i], run
		}
	}
	return size, count
}

// chooseDelimiter takes the delimiter that splits the most rows alike; of two that tie, the one that
// leaves the larger share of numbers and dates whole, and then the one that gives more cells.
func (l *Layouts) chooseDelimiter(d dialect, head []byte, last bool) byte {
	type fit struct{ rows, typed, cells int }
	var candidates []byte
	for _, delimiter := range []byte(delimiters) {
		if bytes.IndexByte(head, delimiter) >= 0 {
			candidates = append(candidates, delimiter)
		}
	}
	best, bestFit := d.delimiter, fit{}
	if len(candidates) == 1 && candidates[0] == best {
		return best
	}
	for _, d.delimiter = range candidates {
		rows := d.headRows(head, last)
		var sizes []int
		for _, row := range rows {
			if len(row.cells) > 1 && !row.broken {
				sizes = append(sizes, len(row.cells))
			}
		}
		var f fit
		f.cells, f.rows = commonest(sizes)
		first := slices.IndexFunc(rows, func(row headRow) bool { return len(row.cells) == f.cells })
		if f.rows == 0 || first > 0 && (f.rows == 1 || 2*f.rows <= len(rows)-first) {
			continue
		}
		f.typed = 100 * l.countTyped(rows[len(rows)-1]) / f.cells
		if cmp.Or(f.rows-bestFit.rows, f.typed-bestFit.typed, f.cells-bestFit.cells) > 0 {
			best, bestFit = d.delimiter, f
		}
	}
	return best
}

// isTyped reports whether a cell is a number, a boolean or a date, as names seldom are.
func (l *Layouts) isTyped(cell string) bool {
	if cell == "" {
		return false
	}
	text := []byte(strings.Replace(cell, ",", ".", 1))
	if _, end := readNumber(text, 0); end == len(text) || isWord(text, "true") || isWord(text, "false") {
		return true
	}
	return l.isDate(cell)
}

func (l *Layouts) isDate(cell string) bool {
	if cell == "" || !isDigit(cell[0]) {
		return false
	}
	_, cause := l.dates.readSpelled([]byte(cell), dayFirst, &dayCache{})
	return cause == "" || cause == causeAmbiguous
}

func (l *Layouts) countTyped(row headRow) (n int) {
	for _, cell := range row.cells {
		if l.isTyped(cell) {
			n++
		}
	}
	return n
}

// findHeader passes over a title: rows above the first full row of names that are much emptier than
// it, or stand apart from it. In doubt it takes the first row, so that no data is passed over.
func (l *Layouts) findHeader(rows []headRow) int {
	spans := make([]int, len(rows))
	for i, row := range rows {
		spans[i] = row.span
	}
	width, _ := commonest(slices.DeleteFunc(spans, func(span int) bool { return span < 2 }))
	if top := rows[0]; top.broken || top.span >= width && !slices.Contains(top.cells[min(1, top.span):top.span], "") {
		return 0
	}
	fullest := 0
	for i, row := range rows {
		if i > 0 && row.span >= width && row.filled >= max(row.span-1, 2) {
			dataFollows := i+1 < len(rows) && l.countTyped(rows[i+1]) > 0
			sparse := 2*fullest <= row.filled && rows[0].span < width
			if fullest <= 1 && !l.isTyped(row.cells[0]) ||
				l.countTyped(row) == 0 && fullest < row.filled && (row.afterBlank || dataFollows || sparse) {
				return i
			}
			break
		}
		if !row.broken && !strings.HasPrefix(row.cells[0], "#") {
			fullest = max(fullest, row.filled)
		}
	}
	return 0
}

// logTitle names each title once, and no more than a screenful of them.
func (l *Layouts) logTitle(name string, lines []byte) {
	const most = 20
	title := excerpt(string(bytes.Trim(lines, whiteSpace+",;|")))
	l.logging.Lock()
	defer l.logging.Unlock()
	if len(l.titles) < most && !slices.Contains(l.titles, title) {
		l.titles = append(l.titles, title)
		slog.Info("passing over a title above the header", "file", name, "title", title)
	}
}

// looksLikeData reports whether a header has its numbers and dates just where the next row has.
// Years, or several dates in a row, are names.
func (l *Layouts) looksLikeData(header, next headRow) bool {
	typed, years, dates := 0, 0, 0
	for i, cell := range header.cells[:min(len(header.cells), len(next.cells))] {
		if l.opts.Declared != nil {
			if _, named := l.opts.Declared.FindFieldByNameCaseInsensitive(cell); named {
				return false
			}
		}
		isTyped := l.isTyped(cell)
		if cell != "" && next.cells[i] != "" && isTyped != l.isTyped(next.cells[i]) {
			return false
		}
		if year, err := strconv.Atoi(cell); err == nil && year >= 1900 && year <= 2100 {
			years++
		} else if l.isDate(cell) && !l.isDate(next.cells[i]) {
			dates++
		}
		if isTyped {
			typed++
		}
	}
	return typed > years+dates
}

// beginCSV finds a file's dialect and columns.
func (l *Layouts) beginCSV(name string, head []byte, last bool, format string) (Framer, int, error) {
	d := dialect{delimiter: l.delimiter, lineEnd: '\n'}
	if at := bytes.IndexAny(head, "\r\n"); at >= 0 && head[at] == '\r' {
		rest := bytes.TrimLeft(head[at:], "\r")
		if len(rest) > 0 && rest[0] != '\n' && bytes.Count(head, []byte{'\r'}) > 2*bytes.Count(head, []byte{'\n'}) {
			d.lineEnd = '\r'
		}
	}
	start := 0
	if line, _, ok := bytes.Cut(head, []byte{d.lineEnd}); ok { // Excel's own way to name the delimiter
		if hint := bytes.Trim(line, "\"\r"); len(hint) == len("sep=;") && bytes.EqualFold(hint[:4], []byte("sep=")) && hint[4] != '"' {
			start, d.delimiter = len(line)+1, cmp.Or(d.delimiter, hint[4])
		}
	}
	head = head[start:]
	if lineEnds := []byte{d.lineEnd}; len(head) > HeadSize && bytes.Count(head[:HeadSize], lineEnds) >= sniffRows {
		head, last = head[:HeadSize], false
	}
	if err := checkText(head, last); err != nil {
		return nil, 0, err
	}
	if d.delimiter == 0 {
		if d.delimiter = ','; format == TSV {
			d.delimiter = '\t'
		}
		d.delimiter = l.chooseDelimiter(d, head, last)
	}
	rows := d.headRows(head, last)
	if !last && (len(rows) == 0 || len(rows) == 1 && !l.opts.NoHeader && len(head) < HeadSize) {
		return nil, 0, ErrShort
	}
	layout := &csvLayout{dialect: d, format: format, dates: l.dates, nulls: l.opts.Null}
	if len(rows) == 0 {
		return layout, start + len(head), nil
	}
	size, err := l.nameColumns(layout, name, head, rows)
	if err != nil {
		return nil, 0, err
	}
	if layout.most > stream.MaxColumns {
		return nil, 0, stream.Usagef("it has %d columns, past the limit of %d; check --delimiter, or split the file", layout.most, stream.MaxColumns)
	}
	if head = head[size:]; !last {
		head = head[:d.lastRowEnd(head)]
	}
	layout.head = bytes.Clone(head)
	return layout, start + size, nil
}

// checkText refuses a file in another encoding. Among good UTF-8, a bad byte only costs its row.
func checkText(head []byte, last bool) error {
	if end := bytes.LastIndexAny(head, "\r\n"); !last {
		head = head[:end+1]
	}
	if utf8.Valid(head) {
		if 4*bytes.Count(head, []byte{0}) <= len(head) {
			return nil
		}
	} else if good := bytes.ToValidUTF8(head, nil); 4*(len(good)-utf8.RuneCount(good)) > 3*(len(head)-len(good)) {
		return nil
	}
	return stream.Usagef("it is not UTF-8 text; name its encoding with --encoding, such as windows-1252 or utf-16le")
}

// nameColumns sets the layout's columns, and gives the length of the header and all above it.
func (l *Layouts) nameColumns(layout *csvLayout, name string, head []byte, rows []headRow) (size int, err error) {
	first := rows[0]
	var names []string
	switch {
	case !l.opts.NoHeader:
		at := l.findHeader(rows)
		first, rows = rows[at], rows[at+1:]
		if first.broken {
			return 0, stream.Usagef("its header has a misplaced quote; mend it, or check --delimiter")
		}
		if len(rows) > 0 && l.looksLikeData(first, rows[0]) {
			return 0, stream.Usagef("its first row, %s, looks like data and not like a header; give --no-header, and name the columns with --schema",
				strconv.Quote(excerpt(string(bytes.TrimSpace(head[first.start:first.next])))))
		}
		if at > 0 {
			l.logTitle(name, head[:first.start])
		}
		names, size, layout.fewest = first.cells, first.next, first.span
		layout.remarks = l.findRemarks(head, first, rows)
	case l.opts.Declared != nil:
		for _, f := range l.opts.Declared.Fields() {
			names = append(names, f.Name)
		}
		layout.fewest = len(names)
	default:
		names, layout.fewest = make([]string, len(first.cells)), len(first.cells)
	}
	layout.most = len(names)
	if len(rows) > 0 && rows[0].span <= len(names) && len(rows[0].cells) == len(names)+1 {
		layout.most++ // a delimiter ends each row
	}
	line, spaced := head[first.start:first.next], []byte{layout.delimiter, ' '}
	layout.padded = first.span > 1 && bytes.Count(line, spaced) >= first.span-1
	taken := map[string]bool{}
	for i, given := range names {
		base := cmp.Or(strings.Clone(given), "column"+strconv.Itoa(i+1))
		unique := base
		for n := 2; taken[foldName(unique)]; n++ {
			unique = base + "_" + strconv.Itoa(n)
		}
		taken[foldName(unique)] = true
		layout.columns = append(layout.columns, csvColumn{name: unique, unnamed: given == "" && !l.opts.NoHeader})
	}
	return size, nil
}
