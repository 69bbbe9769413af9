package decode

import (
	"slices"

	"github.com/ingest-dev/ingest/stream"
)

// observeJSON takes note of one JSON value, which is all of b; for the root, of an object.
// An error is the reason to reject the record.
func (s *shape) observeJSON(b []byte) error {
	p, b := &s.tree.json, slices.Clip(b)
	return p.whole(b, p.observe(s, b, skipSpace(b, 0)))
}

// observeMember takes note of one member of the object with the given number.
func (s *shape) observeMember(name string, value []byte, object int) error {
	p := &s.tree.json
	return p.whole(value, p.observeField(s, &key{name: name}, object, slices.Clip(value), 0))
}

func (p *parser) observe(s *shape, b []byte, i int) int {
	first := at(b, i)
	if s.parent == nil && first != '{' {
		return p.noObject(b, i)
	}
	switch first {
	case '"':
		text, end := p.text(b, i, &p.scratch)
		if end < 0 || s.decided() {
			return end
		}
		return p.done(end, s.observeString(text, unknownOrder))
	case '{', '[':
		return p.observeNested(s, b, i)
	case 't', 'f', 'n':
		end := p.literal(b, i)
		if end < 0 || first == 'n' || s.decided() {
			return end
		}
		return p.done(end, s.note(seenBool))
	case ' ', '\t', '\r', '\n':
		return p.observe(s, b, skipSpace(b, i))
	}
	n, end := p.number(b, i)
	if end < 0 || s.decided() {
		return end
	}
	return p.done(end, s.note(n.evidence(b[i:end])))
}

func (p *parser) observeNested(s *shape, b []byte, i int) int {
	nesting := seenObject
	if b[i] == '[' {
		nesting = seenList
	}
	if s.depth >= stream.MaxNesting || s.isLeaf() || s.seen&seenNested&^nesting != 0 {
		// A field that has values of several kinds holds them as JSON text.
		if i = p.skip(b, i, s.depth); i < 0 || s.known.Type != nil {
			return i
		}
		return p.done(i, s.note(nesting|seenText))
	}
	if err := s.note(nesting); err != nil {
		return p.fail(err)
	}
	if nesting == seenList {
		for first := true; i >= 0; first = false {
			var more bool
			if i, more = p.next(b, i, first, ']'); !more {
				break
			}
			i = p.observe(s.element(), b, i)
		}
		return i
	}
	s.tree.objects++
	object := s.tree.objects
	for k := s.keys.first(); i >= 0; {
		if k.leads(b, i) && k.leadsOn(b, i) {
			k, i = k.next, i+k.size
		} else if k, i = p.member(&s.keys, k, nil, b, i); k == nil {
			break
		}
		i = p.observeField(s, k, object, b, i)
	}
	return i
}

// maxShapes bounds the fields that are remembered without ever having had a value.
const maxShapes = 8 * stream.MaxColumns

func (p *parser) observeField(s *shape, k *key, object int, b []byte, i int) int {
	i = skipSpace(b, i)
	if k.shape == nil || k.shape.dropped {
		if s.tree.nodes > maxShapes && s.byName[foldName(k.name)] == nil {
			if end := p.skip(b, i, s.depth+1); end < 0 || p.hollow(b[i:end]) {
				return end
			}
		}
		k.shape = s.field(k.name)
	}
	f := k.shape
	if at(b, i) != 'n' {
		if f.object == object && f.spelled != k.name {
			return p.fail(twoSpellings(f.path))
		}
		f.object, f.spelled = object, k.name
	}
	return p.observe(f, b, i)
}

// hollow reports whether a valid value holds nothing but nulls, objects and arrays.
func (p *parser) hollow(b []byte) bool {
	for i := 0; i < len(b); i++ {
		switch c := b[i]; {
		case c == '"':
			if i = skipSpace(b, p.skipString(b, i)); at(b, i) != ':' {
				return false
			}
		case c == 't' || c == 'f' || isDigit(c):
			return false
		}
	}
	return true
}
