package writer

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// A shredder turns Arrow columns into one vector per leaf. It copies values only to leave out
// nulls or to change their form, and never copies text.
type shredder struct {
	vectors []vector
	spaces  []workspace // by node
	rows    int
}

// A workspace is the memory behind what one node produces.
type workspace struct {
	own, children level
	values        vector
}

// A level describes the entries that reach a node. An entry is live if no ancestor is null or empty.
type level struct {
	reps, defs []byte // as in a vector
	// The live entries are at shift + places[i] in the node's array or, without places, at shift + i.
	live, shift int
	places      []int32
}

func (l *level) place(i int) int {
	if len(l.places) == 0 {
		return l.shift + i
	}
	return l.shift + int(l.places[i])
}

// simplify drops places that form one run.
func (l *level) simplify() {
	if l.live = len(l.places); l.live > 0 && int(l.places[l.live-1]-l.places[0]) == l.live-1 {
		l.shift, l.places = l.shift+int(l.places[0]), nil
	}
}

func (s *shredder) shred(l *layout, rows arrow.RecordBatch) ([]vector, error) {
	if int(rows.NumCols()) != len(l.columns) {
		return nil, fmt.Errorf("the batch has %d columns and the schema %d", rows.NumCols(), len(l.columns))
	}
	s.rows = int(rows.NumRows())
	sized(&s.vectors, len(l.leaves))
	sized(&s.spaces, l.nodes)
	for i, n := range l.columns {
		if err := s.walk(n, rows.Column(i).Data(), level{live: s.rows}); err != nil {
			return nil, err
		}
	}
	return s.vectors, nil
}

func (s *shredder) walk(n *node, data arrow.ArrayData, at level) error {
	if !n.accepts(data.DataType()) {
		return fmt.Errorf("column %s came as %s, which is not the table's type", n.name, data.DataType())
	}
	space := &s.spaces[n.number]
	at.shift += data.Offset()
	var valid []byte
	if data.NullN() != 0 {
		valid = bufferOf(data, 0)
	}
	if n.optional {
		at = space.own.dropNulls(at, valid, n.def)
	} else if len(valid) > 0 {
		for i := range at.live {
			if bit(valid, at.place(i)) == 0 {
				return fmt.Errorf("column %s is required, and a row has null there", n.name)
			}
		}
	}
	if n.leaf != nil {
		v := space.values.gather(n, data, at)
		v.rows, v.reps, v.defs = s.rows, at.reps, at.defs
		s.vectors[n.leaf.number] = v
		return nil
	}
	children := data.Children()
	if n.kind != arrow.STRUCT {
		at = space.children.expand(at, arrow.GetData[int32](bufferOf(data, 1)), n.def, n.rep+1)
	}
	if n.kind == arrow.MAP {
		at.shift += children[0].Offset()
		children = children[0].Children()
	}
	for i, child := range n.children {
		if err := s.walk(child, children[i], at); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) accepts(t arrow.DataType) bool {
	if extension, ok := t.(arrow.ExtensionType); ok {
		t = extension.StorageType()
	}
	if t.ID() != n.kind {
		return false
	}
	switch t := t.(type) {
	case *arrow.StructType:
		return t.NumFields() == len(n.children)
	case *arrow.FixedSizeBinaryType:
		return t.ByteWidth == n.leaf.width
	case *arrow.Decimal128Type:
		want := n.leaf.typ.(iceberg.DecimalType)
		return int(t.Scale) == want.Scale() && int(t.Precision) <= want.Precision()
	case *arrow.Time64Type:
		return t.Unit == arrow.Microsecond
	case *arrow.TimestampType:
		return t.Unit >= arrow.Microsecond && (t.Unit == arrow.Nanosecond) == n.leaf.nanosecond()
	}
	return true
}

func bufferOf(data arrow.ArrayData, i int) []byte {
	if buffers := data.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

func bit(bitmap []byte, i int) byte { return bitmap[i>>3] >> (i & 7) & 1 }

// dropNulls raises the live entries that are valid to def, in the memory of l.
func (l *level) dropNulls(at level, valid []byte, def byte) level {
	if len(valid) == 0 {
		if len(at.defs) > 0 {
			defs := sized(&l.defs, len(at.defs))
			for i, d := range at.defs {
				if d == def-1 {
					d = def
				}
				defs[i] = d
			}
			at.defs = defs
		}
		return at
	}
	defs, places := sized(&l.defs, max(at.live, len(at.defs))), sized(&l.places, at.live)
	seen, kept := 0, 0
	for i := range defs {
		if len(at.defs) > 0 && at.defs[i] < def-1 {
			defs[i] = at.defs[i]
			continue
		}
		place := at.place(seen)
		present := bit(valid, place)
		defs[i], places[kept] = def-1+present, int32(place)
		seen, kept = seen+1, kept+int(present)
	}
	out := level{reps: at.reps, defs: defs, places: places[:kept]}
	out.simplify()
	return out
}

// expand replaces each live list by its elements, in the memory of l.
func (l *level) expand(at level, offsets []int32, def, rep byte) level {
	reps, defs, places := l.reps[:0], l.defs[:0], l.places[:0]
	seen := 0
	for i := range max(at.live, len(at.defs)) {
		var r byte
		if len(at.reps) > 0 {
			r = at.reps[i]
		}
		if len(at.defs) > 0 && at.defs[i] < def {
			reps, defs = append(reps, r), append(defs, at.defs[i])
			continue
		}
		list := at.place(seen)
		seen++
		if offsets[list] == offsets[list+1] {
			reps, defs = append(reps, r), append(defs, def)
		}
		for place := offsets[list]; place < offsets[list+1]; place++ {
			reps, defs, places = append(reps, r), append(defs, def+1), append(places, place)
			r = rep
		}
	}
	*l = level{reps: reps, defs: defs, places: places}
	out := *l
	out.simplify()
	return out
}

// gather returns the live values of a leaf's array, using the memory of v where it must copy.
func (v *vector) gather(n *node, data arrow.ArrayData, at level) vector {
	if at.live == 0 {
		return vector{}
	}
	source, width := bufferOf(data, 1), n.leaf.width
	switch {
	case width == 0:
		offsets := arrow.GetData[int32](source)[at.shift:]
		if len(at.places) == 0 {
			return vector{data: bufferOf(data, 2), starts: offsets[:at.live], ends: offsets[1 : at.live+1]}
		}
		pick(sized(&v.starts, at.live), offsets, at.places)
		pick(sized(&v.ends, at.live), offsets[1:], at.places)
		return vector{data: bufferOf(data, 2), starts: v.starts, ends: v.ends}
	case n.kind == arrow.BOOL:
		out := sized(&v.data, at.live)
		for i := range out {
			out[i] = bit(source, at.place(i))
		}
	case n.kind == arrow.DECIMAL128:
		narrowDecimals(sized(&v.data, at.live*width), arrow.GetData[decimal128.Num](source), at, width)
	case len(at.places) == 0:
		return vector{data: source[at.shift*width:][:at.live*width]}
	case width == 4:
		pick(arrow.GetData[uint32](sized(&v.data, at.live*4)), arrow.GetData[uint32](source)[at.shift:], at.places)
	case width == 8:
		pick(arrow.GetData[uint64](sized(&v.data, at.live*8)), arrow.GetData[uint64](source)[at.shift:], at.places)
	default:
		out := sized(&v.data, at.live*width)
		for i := range at.live {
			copy(out[i*width:][:width], source[at.place(i)*width:])
		}
	}
	return vector{data: v.data}
}

func pick[T any](out, from []T, places []int32) {
	for i, place := range places {
		out[i] = from[place]
	}
}

func narrowDecimals(out []byte, from []decimal128.Num, at level, width int) {
	for i := range at.live {
		switch n := from[at.place(i)]; width {
		case 4:
			le.PutUint32(out[i*4:], uint32(n.LowBits()))
		case 8:
			le.PutUint64(out[i*8:], n.LowBits())
		default:
			full := bigEndian(n)
			copy(out[i*width:], full[16-width:])
		}
	}
}
