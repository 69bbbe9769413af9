package monitor

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	hidden = "***"
	// excerptLength is how many characters of a record or a reason are shown.
	excerptLength = 400
)

var (
	// A password ends at the last @ before the path. One that cannot be a port may hold slashes.
	urlPassword = regexp.MustCompile(`(://[^\s/:\[]*:)(?:[^\s/]*|[^\s/\d]\S*)@`)
	urlToken    = regexp.MustCompile(`(?i)([?&][\w-]*(?:signature|token|password|secret)=)[^\s&"]+`)
)

// A redactor makes text safe to show.
type redactor struct{ secrets *strings.Replacer }

func newRedactor(secrets []string) redactor {
	var spellings []string
	for _, secret := range secrets {
		if secret != "" {
			quoted := strconv.Quote(secret)
			spellings = append(spellings, secret, quoted[1:len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret))
		}
	}
	// Longest first, or a secret that begins with another would be hidden only in part.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, hidden)
	}
	return redactor{strings.NewReplacer(pairs...)}
}

func (r redactor) clean(text string) string {
	text = r.secrets.Replace(text)
	text = urlPassword.ReplaceAllString(text, "${1}"+hidden+"@")
	text = urlToken.ReplaceAllString(text, "${1}"+hidden)
	return escapeControls(text)
}

// escapeControls spells out whatever could steer a terminal or reorder a line.
func escapeControls(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case r == utf8.RuneError && size == 1, unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// excerpt redacts text and then shortens it.
func (m *Monitor) excerpt(text string) string {
	text = m.Redact(text)
	if utf8.RuneCountInString(text) > excerptLength {
		return fmt.Sprintf("%.*s…", excerptLength, text)
	}
	return text
}
