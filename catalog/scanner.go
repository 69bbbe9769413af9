package catalog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// A scanner reads the words of a flag's value. After its first error it finds nothing more.
type scanner struct {
	flag string
	text string
	at   int
	err  error
}

var (
	blank    = regexp.MustCompile(`^(?:[\s\x{feff}\x{a0}]|--[^\n]*)*`)
	bareWord = regexp.MustCompile(`^[\pL\pM\pN_$@][\pL\pM\pN_$@.-]*`)
	quoted   = regexp.MustCompile("^(?:\"(?:[^\"]|\"\")*\"|`(?:[^`]|``)*`|'(?:[^']|'')*')")
)

// rest skips space and comments, and returns what is left.
func (s *scanner) rest() string {
	if s.err != nil {
		return ""
	}
	s.at += len(blank.FindString(s.text[s.at:]))
	return s.text[s.at:]
}

// failAt records an error, and shows the text around the place.
func (s *scanner) failAt(at int, format string, args ...any) {
	if s.err != nil {
		return
	}
	start := strings.LastIndexByte(s.text[:at], '\n') + 1
	line, _, _ := strings.Cut(s.text[at:], "\n")
	before, after := []rune(s.text[start:at]), []rune(line)
	place := fmt.Sprintf("character %d", len(before)+1)
	if strings.Contains(s.text, "\n") {
		place = fmt.Sprintf("line %d, %s", strings.Count(s.text[:at], "\n")+1, place)
	}
	before, after = before[max(0, len(before)-40):], after[:min(len(after), 30)]
	s.err = stream.Usagef("%s, at %s: %s\n  %s%s\n  %s^", s.flag, place, fmt.Sprintf(format, args...),
		string(before), string(after), strings.Repeat(" ", len(before)))
}

func (s *scanner) expected(what string) {
	s.rest()
	s.failAt(s.at, "expected %s", what)
}

// mark takes a punctuation mark if it comes next.
func (s *scanner) mark(mark string) bool {
	found := strings.HasPrefix(s.rest(), mark)
	if found {
		s.at += len(mark)
	}
	return found
}

func (s *scanner) need(mark string) {
	if !s.mark(mark) {
		s.expected(strconv.Quote(mark))
	}
}

// opening takes any opening bracket, and returns the one that closes it.
func (s *scanner) opening() string {
	for _, pair := range []string{"<>", "()", "[]"} {
		if !strings.HasPrefix(s.rest(), "[]") && s.mark(pair[:1]) {
			return pair[1:]
		}
	}
	return ""
}

func (s *scanner) word() string {
	word := bareWord.FindString(s.rest())
	s.at += len(word)
	return word
}

// phrase takes the words, in any case, if they all come next.
func (s *scanner) phrase(words string) bool {
	start := s.at
	for word := range strings.FieldsSeq(words) {
		if !strings.EqualFold(s.word(), word) {
			s.at = start
			return false
		}
	}
	return true
}

// name takes a word, or text in quotes where a doubled quote stands for one.
func (s *scanner) name(what string) string {
	if text := quoted.FindString(s.rest()); len(text) > 2 {
		s.at += len(text)
		return strings.ReplaceAll(text[1:len(text)-1], text[:1]+text[:1], text[:1])
	}
	word := s.word()
	if word == "" {
		s.expected(what)
	}
	return word
}

func (s *scanner) number(what string, least, most int) int {
	s.rest()
	start := s.at
	n, err := strconv.Atoi(s.word())
	if err != nil || n < least || n > most {
		s.failAt(start, "expected %s from %d to %d", what, least, most)
		return least
	}
	return n
}

// list calls item for each of some items between commas, up to closing or, if that is empty, the end.
func (s *scanner) list(closing string, item func()) {
	ends := func() bool {
		if closing == "" {
			return s.rest() == ""
		}
		return s.mark(closing)
	}
	for item(); s.err == nil && !ends(); item() {
		if !s.mark(",") {
			s.expected(strings.TrimSuffix(`"," or `+strconv.Quote(closing), ` or ""`))
		}
		if ends() {
			return
		}
	}
}
