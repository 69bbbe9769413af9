package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math/bits"

	"github.com/ingest-dev/ingest/stream"
)

// beginJSON tells JSON Lines from an array, and from objects that are laid out freely. In doubt it
// takes lines, where a broken record cannot drag others down with it.
func beginJSON(head []byte, last bool) (Framer, error) {
	text := bytes.TrimLeft(head, whiteSpace)
	enough := last || len(text) >= HeadSize
	text = text[:min(len(text), HeadSize)]
	if rest, ok := bytes.CutPrefix(text, []byte{'['}); ok {
		rest = bytes.TrimLeft(rest, whiteSpace)
		if len(rest) == 0 && !enough {
			return nil, ErrShort
		}
		if len(rest) == 0 || rest[0] == '{' || rest[0] == ']' {
			return valueFramer{array: true}, nil
		}
	}
	line, _, ended := bytes.Cut(text, []byte{'\n'})
	line = bytes.TrimRight(line, whiteSpace)
	opensLine := bytes.Contains(text, []byte("{\n")) || bytes.Contains(text, []byte("{\r\n"))
	if first := (&valueScanner{}).scan(line, true); first == len(line) && first > 0 && !opensLine {
		if !ended && !enough {
			return nil, ErrShort
		}
		return lineFramer{}, nil
	}
	values := json.NewDecoder(bytes.NewReader(text))
	for count, end := 0, 0; ; count++ {
		var value json.RawMessage
		switch err := values.Decode(&value); {
		case err == nil && value[0] == '{':
			start := int(values.InputOffset()) - len(value)
			if bytes.IndexByte(value, '\n') >= 0 || count > 0 && bytes.IndexByte(text[end:start], '\n') < 0 {
				return valueFramer{}, nil
			}
			end = start + len(value)
		case count == 0 && !enough && (err == io.EOF || err == io.ErrUnexpectedEOF):
			return nil, ErrShort
		case count == 0 && err == io.ErrUnexpectedEOF && len(text) == HeadSize:
			return valueFramer{}, nil // a large object, however it is laid out
		case count == 0 && string(line) == "{":
			return valueFramer{}, nil // a pretty-printed object with a mistake in it
		default:
			return lineFramer{}, nil
		}
	}
}

// lineFramer frames JSON Lines.
type lineFramer struct{}

func (lineFramer) Cut(data []byte, last bool) (int, stream.Layout, error) {
	if last {
		return len(data), nil, nil
	}
	return bytes.LastIndexByte(data, '\n') + 1, nil, nil
}

func (lineFramer) Skipper() func([]byte) int {
	return func(piece []byte) int {
		if at := bytes.IndexByte(piece, '\n'); at >= 0 {
			return at + 1
		}
		return -1
	}
}

func (lineFramer) FateOf(fragment []byte) Fate {
	if json.Valid(fragment) {
		return Whole
	}
	return Refused
}

// valueFramer frames objects that follow each other in any layout, bare or in an array.
type valueFramer struct{ array bool }

var errOpenArray = fmt.Errorf("its JSON array has no closing bracket: %w", ErrCutOff)

func (f valueFramer) Cut(data []byte, last bool) (int, stream.Layout, error) {
	if last && f.array && !bytes.HasSuffix(bytes.TrimRight(data, whiteSpace), []byte{']'}) {
		return 0, nil, errOpenArray
	}
	if last {
		return len(data), jsonValues{}, nil
	}
	n := max((&valueScanner{}).scan(data, false), 0)
	if !f.array && len(bytes.TrimLeft(data[n:], whiteSpace)) == 0 {
		n = len(data)
	}
	return n, jsonValues{}, nil
}

func (valueFramer) FateOf(fragment []byte) Fate {
	if bytes.IndexByte(fragment, '{') < 0 {
		return Whole
	}
	return Refused
}

func (valueFramer) Skipper() func([]byte) int {
	var s valueScanner
	return func(piece []byte) int { return s.scan(piece, true) }
}

// A valueScanner follows the braces of JSON text. Brackets need no following: records are objects.
type valueScanner struct {
	depth             int
	inString, escaped bool
}

// scan gives the end of the first or the last outermost object that ends in data, or -1.
func (s *valueScanner) scan(data []byte, first bool) int {
	end := -1
	for i := 0; i < len(data); {
		stop := len(data)
		if !s.escaped && i+8 <= len(data) {
			if i = s.passWords(data, i); i+8 <= len(data) {
				stop = i + 8
			}
		} else if s.escaped {
			stop = i + 1
		}
		for ; i < stop; i++ {
			switch b := data[i]; {
			case s.escaped:
				s.escaped = false
			case s.inString:
				// No string holds a line end, so a lost quote does not hide the rest of the file.
				s.escaped, s.inString = b == '\\', b != '"' && b != '\n'
			case b == '"':
				s.inString = true
			case b == '{':
				s.depth++
			case b == '}' && s.depth > 0:
				if s.depth--; s.depth == 0 {
					if end = i + 1; first {
						return end
					}
				}
			}
		}
	}
	return end
}

// passWords passes eight bytes at a time while nothing but the number of quotes matters.
func (s *valueScanner) passWords(data []byte, i int) int {
	quotes := 0
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i:])
		if anyByte(w, '{')|anyByte(w, '}')|anyByte(w, '\\')|anyByte(w, '\n') != 0 {
			break
		}
		x := w ^ ones*'"'
		quotes += bits.OnesCount64(^(x&^highs + (highs - ones) | x) & highs)
	}
	s.inString = s.inString != (quotes&1 != 0)
	return i
}

// anyByte is not zero if one of a word's bytes is b. Its lowest set bit is in the first such byte.
func anyByte(w uint64, b byte) uint64 {
	w ^= ones * uint64(b)
	return (w - ones) &^ w & highs
}
