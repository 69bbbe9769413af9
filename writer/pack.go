package writer

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// Rows that wait for their partition's turn are packed one after another, so that a partition
// costs one buffer however many columns there are. A packed row is its length in four bytes, then
// each leaf's entries. An entry is its repetition level and its definition level, where the leaf has
// them, and its value unless that is null. A value of varying width follows its length in four
// bytes. The entries of a repeated leaf end with endOfRow.
const endOfRow = 0xFF

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

// A packer packs and unpacks rows, a column at a time.
type packer struct {
	packed   []byte
	cursors  []int // by row
	ends     []int // by partition
	unpacked []vector
	view     []vector
}

// pack returns the rows ordered by their partition, and where each partition's rows end.
func (p *packer) pack(leaves []*leaf, vectors []vector, partitionOf []int32, partitions int) ([]byte, []int) {
	cursors, ends := sized(&p.cursors, vectors[0].rows), sized(&p.ends, partitions)
	clear(cursors)
	clear(ends)
	common := 4
	for i, l := range leaves {
		common += measure(l, &vectors[i], cursors)
	}
	for row, size := range cursors {
		ends[partitionOf[row]] += common + size
	}
	total := 0
	for i, size := range ends {
		ends[i], total = total, total+size
	}
	out := sized(&p.packed, total)
	for row, size := range cursors {
		end := &ends[partitionOf[row]]
		le.PutUint32(out[*end:], uint32(common+size))
		cursors[row] = *end + 4
		*end += common + size
	}
	for i, l := range leaves {
		scatter(l, &vectors[i], out, cursors)
	}
	return out, ends
}

// measure returns the bytes that a leaf takes in every row, and adds to sizes what each row takes beyond that.
func measure(l *leaf, v *vector, sizes []int) (common int) {
	common = int(min(l.maxDef, 1)) // the definition level, or endOfRow
	if l.width > 0 && len(v.defs) == 0 {
		return common + l.width
	}
	row, next := -1, 0
	for e := range v.entries() {
		size := 0
		if l.maxRep > 0 {
			size = 2
		}
		if l.maxRep == 0 || v.reps[e] == 0 {
			row++
		}
		if len(v.defs) == 0 || v.defs[e] == l.maxDef {
			if size += l.width; l.width == 0 {
				size += 4 + int(v.ends[next]-v.starts[next])
			}
			next++
		}
		sizes[row] += size
	}
	return common
}

func scatter(l *leaf, v *vector, out []byte, cursors []int) {
	row, next := -1, 0
	for e := range v.entries() {
		if l.maxRep == 0 || v.reps[e] == 0 {
			row++
		}
		at, def := cursors[row], l.maxDef
		if l.maxRep > 0 {
			out[at] = v.reps[e]
			at++
		}
		if len(v.defs) > 0 {
			def = v.defs[e]
		}
		if l.maxDef > 0 {
			out[at] = def
			at++
		}
		if def == l.maxDef {
			switch l.width {
			case 8:
				le.PutUint64(out[at:], le.Uint64(v.data[next*8:]))
			case 0:
				size := copy(out[at+4:], v.data[v.starts[next]:v.ends[next]])
				le.PutUint32(out[at:], uint32(size))
				at += 4 + size
			default:
				copy(out[at:], v.value(l, next))
			}
			at += l.width
			next++
		}
		cursors[row] = at
	}
	if l.maxRep > 0 {
		for row, at := range cursors {
			out[at] = endOfRow
			cursors[row]++
		}
	}
}

// unpack reads packed rows, about step bytes at a time, and passes them on as vectors.
func (p *packer) unpack(leaves []*leaf, from io.Reader, step int, use func([]vector) error) error {
	data := sized(&p.packed, step)[:0]
	for {
		n, err := io.ReadFull(from, data[len(data):cap(data)])
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		data = data[:len(data)+n]
		at := 0
		for p.cursors = p.cursors[:0]; at+4 <= len(data) && at+int(le.Uint32(data[at:])) <= len(data); {
			p.cursors = append(p.cursors, at+4)
			at += int(le.Uint32(data[at:]))
		}
		if at > 0 {
			for i, l := range sized(&p.unpacked, len(leaves)) {
				p.unpacked[i] = collect(leaves[i], l, data, p.cursors)
			}
			p.view = append(p.view[:0], p.unpacked...)
			for i, l := range leaves {
				if l.width == 0 {
					p.view[i].data = data
				}
			}
			if err := use(p.view); err != nil {
				return err
			}
		}
		switch {
		case last && at < len(data):
			return errors.New("the temporary file ends inside a row")
		case last:
			return nil
		case at == 0: // a row longer than the buffer
			data = slices.Grow(data, len(data))
		default:
			data = data[:copy(data, data[at:])]
		}
	}
}

// collect reads a leaf's entries at the cursors into the memory of v. Values of varying width stay in packed.
func collect(l *leaf, v vector, packed []byte, cursors []int) vector {
	reps, defs, data, starts, ends := v.reps[:0], v.defs[:0], v.data[:0], v.starts[:0], v.ends[:0]
	for row, at := range cursors {
		for more := true; more; {
			if l.maxRep > 0 {
				reps = append(reps, packed[at])
				at++
			}
			def := l.maxDef
			if def > 0 {
				def = packed[at]
				defs = append(defs, def)
				at++
			}
			if def == l.maxDef {
				switch l.width {
				case 8:
					data = le.AppendUint64(data, le.Uint64(packed[at:]))
				case 0:
					start := at + 4
					at = start + int(le.Uint32(packed[at:]))
					starts, ends = append(starts, int32(start)), append(ends, int32(at))
				default:
					data = append(data, packed[at:at+l.width]...)
				}
				at += l.width
			}
			more = l.maxRep > 0 && packed[at] != endOfRow
		}
		cursors[row] = at + int(min(l.maxRep, 1))
	}
	return vector{rows: len(cursors), reps: reps, defs: defs, data: data, starts: starts, ends: ends}
}
