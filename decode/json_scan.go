package decode

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/ingest-dev/ingest/stream"
)

// A parser reads JSON as RFC 8259 defines it.
//
// Its methods take the bytes of one record and a place in them, and return the place after what
// they read. A place below zero means that the record is refused, for the reason in err.
// They may look at b up to its capacity, but what lies past its length never counts.
type parser struct {
	err error
	// decoder takes the values that have no column. It is nil during inference.
	decoder *Decoder
	scratch []byte
}

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// word reads the eight bytes at b[i:], which the caller knows to be within b's capacity. Like
// the Arrow buffers that this package builds, it takes the processor to be little-endian.
func word(b []byte, i int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), i))
}

// at gives b[i], or 0 past the end.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func skipSpace(b []byte, i int) int {
	for isSpace(at(b, i)) {
		i++
	}
	return i
}

func (p *parser) fail(err error) int {
	p.err = err
	return -1
}

// done gives end, unless err refuses the record.
func (p *parser) done(end int, err error) int {
	if err != nil {
		return p.fail(err)
	}
	return end
}

var errCut = errors.New("invalid JSON: the record ends too soon")

func (p *parser) unexpected(b []byte, i int, wanted string) int {
	if i >= len(b) {
		return p.fail(errCut)
	}
	_, size := utf8.DecodeRune(b[i:])
	return p.fail(errors.New("invalid JSON: " + strconv.Quote(view(b[i:i+size])) + " at byte " + strconv.Itoa(i+1) + ", expected " + wanted))
}

// stops marks the first quote, backslash or control character of a word, and perhaps later bytes.
func stops(w uint64) uint64 {
	// Flipping one bit puts the quote next to the control characters.
	return ((w ^ ones*2 - ones*0x21) | (w ^ ones*'\\' - ones)) &^ w & highs
}

// plainRun passes the bytes of a string that stand for themselves, and tells if all were ASCII.
func plainRun(b []byte, i int) (end int, ascii bool) {
	var all uint64
	for ; i+8 <= len(b); i += 8 {
		w := word(b, i)
		if stop := stops(w); stop != 0 {
			return i + bits.TrailingZeros64(stop)>>3, (all|w&(stop^(stop-1)))&highs == 0
		}
		all |= w
	}
	for ; i < len(b) && b[i] >= ' ' && b[i] != '"' && b[i] != '\\'; i++ {
		all |= uint64(b[i])
	}
	return i, all&highs == 0
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

var hexDigits = func() (table [256]int8) {
	for i := range table {
		table[i] = -1
	}
	for i := range int8(16) {
		table["0123456789abcdef"[i]], table["0123456789ABCDEF"[i]] = i, i
	}
	return table
}()

// unicodeEscape reads \uXXXX, or gives a number below zero.
func unicodeEscape(b []byte, i int) rune {
	if i+6 > len(b) || b[i] != '\\' || b[i+1] != 'u' {
		return -1
	}
	return rune(hexDigits[b[i+2]])<<12 | rune(hexDigits[b[i+3]])<<8 | rune(hexDigits[b[i+4]])<<4 | rune(hexDigits[b[i+5]])
}

func (p *parser) badString(b []byte, i int) int {
	if at(b, i) == '\\' {
		return p.unexpected(b, i+1, "a valid escape")
	}
	return p.unexpected(b, i, "a closing quote or an escaped control character")
}

// skipString passes the string whose quote is at i. Like encoding/json, it lets any encoding by.
func (p *parser) skipString(b []byte, i int) int {
	for i++; ; {
		switch i, _ = plainRun(b, i); {
		case at(b, i) == '"':
			return i + 1
		case at(b, i) == '\\' && escapes[at(b, i+1)] != 0:
			i += 2
		case unicodeEscape(b, i) >= 0:
			i += 6
		default:
			return p.badString(b, i)
		}
	}
}

var (
	errEncoding  = errors.New("a string is not valid UTF-8")
	errSurrogate = errors.New(`a string has half of a surrogate pair (\ud800 to \udfff), which is no character`)
)

// copyPlainRun appends the bytes from i on that stand for themselves, short of the last few of b. Runs between
// escapes are mostly short, so they are copied a word at a time as they are scanned.
func copyPlainRun(dst, b []byte, i int) ([]byte, int) {
	for size := 8; size == 8 && i+8 <= len(b); i += size {
		w := word(b, i)
		size = bits.TrailingZeros64(stops(w)) >> 3
		dst = binary.LittleEndian.AppendUint64(dst, w)[:len(dst)+size]
	}
	return dst, i
}

// unquote appends the characters of a string, from i to its closing quote, to dst, which already
// ends with the plain run b[start:i].
func (p *parser) unquote(dst, b []byte, start, i int) ([]byte, int) {
	for {
		dst, i = unescapeRun(dst, b, i)
		switch c := at(b, i); {
		case c == '\\':
		case c == '"':
			if !validUTF8(b[start:i]) {
				return dst, p.fail(errEncoding)
			}
			return dst, i + 1
		case c < ' ':
			return dst, p.badString(b, i)
		default:
			dst, i = append(dst, c), i+1
			continue
		}
		if c := escapes[at(b, i+1)]; c != 0 {
			dst, i = append(dst, c), i+2
			continue
		}
		r := unicodeEscape(b, i)
		if r < 0 {
			return dst, p.badString(b, i)
		}
		// Where letters are escaped, whole words are.
		for ; r >= 0; r = unicodeEscape(b, i) {
			if i += 6; r >= 0x80 && r < 0x800 {
				dst = append(dst, 0xc0|byte(r>>6), 0x80|byte(r)&0x3f)
				continue
			}
			if utf16.IsSurrogate(r) {
				if r, i = utf16.DecodeRune(r, unicodeEscape(b, i)), i+6; r == utf8.RuneError {
					return dst, p.fail(errSurrogate)
				}
			}
			dst = utf8.AppendRune(dst, r)
		}
	}
}

// text gives the characters of the string whose quote is at i: in place, or else in *buf.
func (p *parser) text(b []byte, i int, buf *[]byte) ([]byte, int) {
	end, ascii := plainRun(b, i+1)
	if at(b, end) == '"' && (ascii || validUTF8(b[i+1:end])) {
		return b[i+1 : end : end], end + 1
	}
	*buf, end = p.unquote(append((*buf)[:0], b[i+1:end]...), b, i+1, end)
	return *buf, end
}

// number reads a number, which JSON spells more strictly than other text.
func (p *parser) number(b []byte, i int) (number, int) {
	n, end := readNumber(b, i)
	if end < 0 || n.flags&(padded|bare) != 0 {
		return n, p.unexpected(b, i, "a value")
	}
	return n, end
}

// literal passes true, false or null.
func (p *parser) literal(b []byte, i int) int {
	if i+4 <= len(b) {
		switch string(b[i : i+4]) {
		case "true", "null":
			return i + 4
		case "fals":
			if at(b, i+4) == 'e' {
				return i + 5
			}
		}
	}
	return p.unexpected(b, i, "a value")
}

// next moves from an opening bracket, if first, or else from the end of a value, to the next item.
// If there is none, it passes the closing bracket.
func (p *parser) next(b []byte, i int, first bool, closing byte) (place int, more bool) {
	if first {
		i++
	}
	switch i = skipSpace(b, i); {
	case at(b, i) == closing:
		return i + 1, false
	case first:
		return i, true
	case at(b, i) == ',':
		return skipSpace(b, i+1), true
	}
	return p.unexpected(b, i, "a comma or "+string(closing)), false
}

// colon moves from the end of a key to its value.
func (p *parser) colon(b []byte, i int) int {
	if i < 0 {
		return i
	}
	if i = skipSpace(b, i); at(b, i) != ':' {
		return p.unexpected(b, i, "a colon")
	}
	return skipSpace(b, i+1)
}

const wantedKey = "a name in double quotes"

// skip checks and passes the value at i, which has depth objects and arrays around it.
func (p *parser) skip(b []byte, i, depth int) int {
	switch open := at(b, i); open {
	case '"':
		return p.skipString(b, i)
	case 't', 'f', 'n':
		return p.literal(b, i)
	case '{', '[':
		if depth >= stream.MaxNesting {
			return p.fail(errNesting)
		}
		for first := true; i >= 0; first = false {
			var more bool
			if i, more = p.next(b, i, first, open+2); !more { // } and ] are two after { and [
				break
			}
			if open == '{' {
				if at(b, i) != '"' {
					return p.unexpected(b, i, wantedKey)
				}
				if i = p.colon(b, p.skipString(b, i)); i < 0 {
					break
				}
			}
			i = p.skip(b, i, depth+1)
		}
		return i
	}
	_, end := p.number(b, i)
	return end
}

// compact appends a valid value without the white space between its tokens.
func (p *parser) compact(dst, b []byte) []byte {
	start := 0
	for i := 0; i < len(b); {
		switch {
		case b[i] == '"':
			i = p.skipString(b, i)
		case isSpace(b[i]):
			dst = append(dst, b[start:i]...)
			i = skipSpace(b, i)
			start = i
		default:
			i++
		}
	}
	return append(dst, b[start:]...)
}

// whole gives the reason to refuse b, of which one value, ending at end, has been read.
func (p *parser) whole(b []byte, end int) error {
	if end >= 0 {
		if end = skipSpace(b, end); end == len(b) {
			return nil
		}
		p.unexpected(b, end, "the end of the record")
	}
	return p.err
}
