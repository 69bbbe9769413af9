package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/evolve"
	"github.com/ingest-dev/ingest/stream"
)

// A shape gathers what the values of one field have in common, to choose its type.
//
// The shapes of one record form a tree. What is observed is on trial until settle, which can take
// it back; few values tell anything new, so the list of changes is nearly always empty.
type shape struct {
	facts
	// known is the field of the schema in use, if there is one. Values do not change its type.
	known iceberg.NestedField

	tree       *shapeTree
	parent     *shape
	name, path string
	// depth counts the structs, lists and maps around the field's values.
	depth int

	fields []*shape
	byName map[string]*shape
	// elem is a list's elements or a map's values, and key a map's keys.
	elem, key *shape
	// dropped is set on a field that was taken back.
	dropped bool

	keys keyTable
	// object and spelled say in which JSON object the field was last seen, and under which key.
	object  int
	spelled string
}

type facts struct {
	seen evidence
	// typ is the primitive type that a schema or a typed format gives.
	typ iceberg.Type
	// live fields have a column: they, or fields within them, have had a value.
	live bool
}

type shapeTree struct {
	opts  *Options
	dates *dateFormat
	// keepTypes forbids promoting the type of a known field.
	keepTypes bool
	// grown says that there is more to the tree than the schema that it was made from.
	grown bool

	// leaves counts the columns, and nodes all shapes.
	leaves, nodes int
	// paths holds the live fields by their full, folded names.
	paths map[string]*shape

	changes []change
	added   []*shape
	// wasGrown and hadLeaves are from before the changes.
	wasGrown  bool
	hadLeaves int

	// listed counts the cells within the lists and maps of the record in hand.
	listed int
	// objects numbers the JSON objects that are observed.
	objects int
	json    parser
	day     dayCache
	scratch []byte
	_       apart
}

type change struct {
	shape  *shape
	before facts
}

// newShape makes the root of an empty tree.
func newShape(opts *Options, dates *dateFormat) *shape {
	tree := &shapeTree{opts: opts, dates: dates, paths: map[string]*shape{}}
	return &shape{tree: tree, seen: seenObject, live: true}
}

// shapeOf makes the tree of a schema.
func shapeOf(schema *iceberg.Schema, opts *Options, dates *dateFormat) *shape {
	root := newShape(opts, dates)
	root.know(iceberg.NestedField{Type: &iceberg.StructType{FieldList: schema.Fields()}})
	_ = root.settle(nil)
	return root
}

func (s *shape) know(f iceberg.NestedField) {
	s.known, s.live = f, true
	s.tree.paths[strings.ToLower(s.path)] = s
	switch t := f.Type.(type) {
	case *iceberg.StructType:
		s.seen = seenObject
		for _, child := range t.FieldList {
			s.addField(child.Name).know(child)
		}
	case *iceberg.ListType:
		s.seen = seenList
		s.element().know(t.ElementField())
	case *iceberg.MapType:
		s.seen = seenMap
		s.entry()
		s.key.know(t.KeyField())
		s.elem.know(t.ValueField())
	default:
		s.typ = t
		s.tree.leaves++
	}
}

func (s *shape) child(name string) *shape {
	s.tree.nodes++
	return &shape{tree: s.tree, parent: s, name: name, path: joinPath(s.path, name), depth: s.depth + 1}
}

// field finds or adds a field, without regard to case. It becomes a column once it has a value.
func (s *shape) field(name string) *shape {
	if f := s.byName[foldName(name)]; f != nil {
		return f
	}
	if name == "" {
		name = emptyName
	}
	return s.addField(strings.Clone(name))
}

func (s *shape) addField(name string) *shape {
	if s.byName == nil {
		s.byName = map[string]*shape{}
	}
	f := s.child(name)
	s.fields, s.byName[foldName(name)] = append(s.fields, f), f
	s.tree.added = append(s.tree.added, f)
	return f
}

func (s *shape) element() *shape {
	if s.elem == nil {
		s.elem = s.child("element")
	}
	return s.elem
}

func (s *shape) entry() {
	if s.key == nil {
		s.key = s.child("key")
	}
	if s.elem == nil {
		s.elem = s.child("value")
	}
}

var (
	errColumns = fmt.Errorf("the record's new fields would take the schema past the limit of %d columns; "+
		"name the fields to read with --schema, with a map for an object whose keys are data", stream.MaxColumns)
	errNesting = fmt.Errorf("the record is nested deeper than the limit of %d levels", stream.MaxNesting)
)

// note adds to the evidence.
func (s *shape) note(e evidence) error {
	if s.seen&e == e {
		return nil
	}
	return s.update(s.seen|e, s.typ)
}

func (s *shape) isLeaf() bool { return s.typ != nil || s.seen&^seenNested != 0 }

func (s *shape) update(seen evidence, typ iceberg.Type) error {
	t, wasLeaf := s.tree, s.isLeaf()
	t.changes = append(t.changes, change{s, s.facts})
	s.seen, s.typ = seen, typ
	if !s.isLeaf() {
		return nil
	}
	t.grown = true
	if !wasLeaf {
		if t.leaves++; t.leaves > stream.MaxColumns {
			return errColumns
		}
	}
	for f := s; !f.live; f = f.parent {
		path := strings.ToLower(f.path)
		if t.paths[path] != nil {
			return fmt.Errorf("two different fields would both be named %q, which Iceberg forbids; "+
				"name the one to read with --schema", excerpt(f.path))
		}
		t.changes = append(t.changes, change{f, f.facts})
		t.paths[path], f.live = f, true
	}
	return nil
}

// settle keeps what has been observed in the tree since the last call or, if bad is not nil, takes
// it all back, fields included. It returns bad.
func (s *shape) settle(bad error) error {
	t := s.tree
	if bad != nil {
		for _, c := range slices.Backward(t.changes) {
			if c.shape.live && !c.before.live {
				delete(t.paths, strings.ToLower(c.shape.path))
			}
			c.shape.facts = c.before
		}
		for _, f := range t.added {
			f.parent.fields = f.parent.fields[:len(f.parent.fields)-1]
			delete(f.parent.byName, foldName(f.name))
			f.dropped = true
			t.nodes--
		}
		t.grown, t.leaves = t.wasGrown, t.hadLeaves
	}
	t.changes, t.added, t.wasGrown, t.hadLeaves = t.changes[:0], t.added[:0], t.grown, t.leaves
	return bad
}

// keep gives the field a column even if it never has a value, as a CSV header does: a string.
func (s *shape) keep() error {
	if s.known.Type != nil {
		return nil
	}
	return s.note(seenName)
}

// observeType takes note of a typed format's field. Its ids and its being required do not count.
func (s *shape) observeType(t iceberg.Type) error {
	nested := nestingOf(t)
	if s.known.Type != nil && nested != s.seen&seenNested {
		return nil // each value is converted or refused
	}
	if nested != 0 {
		if s.depth >= stream.MaxNesting {
			return errNesting
		}
		if err := s.note(nested); err != nil {
			return err
		}
	}
	switch t := t.(type) {
	case *iceberg.StructType:
		for _, f := range t.FieldList {
			if err := s.field(f.Name).observeType(f.Type); err != nil {
				return err
			}
		}
		return nil
	case *iceberg.ListType:
		return s.element().observeType(t.Element)
	case *iceberg.MapType:
		s.entry()
		value := s.elem.observeType(t.ValueType)
		if value != nil || !s.elem.live || s.known.Type != nil {
			return value
		}
		return s.key.observeType(t.KeyType)
	case nil:
		return nil
	case iceberg.UnknownType:
		return s.keep()
	}
	if s.known.Type == nil {
		t = commonType(s.typ, t)
	} else if s.tree.keepTypes || !evolve.Promotes(s.typ, t) {
		return nil
	}
	if s.typ != nil && s.typ.Equals(t) {
		return nil
	}
	return s.update(s.seen, t)
}

func nestingOf(t iceberg.Type) evidence {
	switch t.(type) {
	case *iceberg.StructType:
		return seenObject
	case *iceberg.ListType:
		return seenList
	case *iceberg.MapType:
		return seenMap
	}
	return 0
}

// merge adds what another tree has seen, but for fields that break a limit: their records will be
// rejected when they are decoded.
func (s *shape) merge(other *shape) {
	typ := s.typ
	if other.typ != nil {
		typ = commonType(typ, other.typ)
	}
	if s.settle(s.update(s.seen|other.seen, typ)) != nil {
		return
	}
	for _, f := range other.fields {
		s.field(f.name).merge(f)
	}
	if other.key != nil {
		s.entry()
		s.key.merge(other.key)
	}
	if other.elem != nil {
		s.element().merge(other.elem)
	}
}

// schema gives the root's live fields, numbered afresh.
func (s *shape) schema() *iceberg.Schema {
	id := 0
	return iceberg.NewSchema(0, s.liveFields(&id)...)
}

func (s *shape) liveFields(id *int) (fields []iceberg.NestedField) {
	for _, child := range s.fields {
		if child.live {
			fields = append(fields, child.asField(id))
		}
	}
	return fields
}

func (s *shape) asField(id *int) iceberg.NestedField {
	*id++
	f := s.known
	f.ID, f.Name = *id, s.name
	switch nested := s.seen & seenNested; {
	case s.seen == seenName && s.typ != nil:
		f.Type = s.typ
	case nested == 0:
		f.Type = commonType(s.typ, s.seen.primitive())
	case s.typ != nil || s.seen&^seenName != nested:
		f.Type = iceberg.StringType{}
	case nested == seenObject && (s.known.Type != nil || s.hasLiveField()):
		f.Type = &iceberg.StructType{FieldList: s.liveFields(id)}
	case nested == seenList && s.elem != nil && s.elem.live:
		e := s.elem.asField(id)
		f.Type = &iceberg.ListType{ElementID: e.ID, Element: e.Type, ElementRequired: e.Required}
	case nested == seenMap && s.key.live && s.elem.live:
		k, v := s.key.asField(id), s.elem.asField(id)
		f.Type = &iceberg.MapType{KeyID: k.ID, KeyType: k.Type, ValueID: v.ID, ValueType: v.Type, ValueRequired: v.Required}
	default:
		f.Type = iceberg.StringType{}
	}
	return f
}

func (s *shape) hasLiveField() bool {
	for _, f := range s.fields {
		if f.live {
			return true
		}
	}
	return false
}
