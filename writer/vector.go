package writer

import (
	"bytes"
	"slices"
)

// A vector is some rows of one leaf: levels for every entry, and values for the entries that are not null.
// It borrows its memory.
type vector struct {
	rows int
	// reps is empty outside lists and maps. defs is empty where nothing is null or repeated.
	reps, defs []byte
	// data holds fixed-width values as PLAIN does, except that a boolean takes a byte.
	// Values of varying width are data[starts[i]:ends[i]].
	data         []byte
	starts, ends []int32
}

func (v *vector) entries() int { return max(v.rows, len(v.defs)) }

func (v *vector) count(l *leaf) int {
	if l.width == 0 {
		return len(v.starts)
	}
	return len(v.data) / l.width
}

func (v *vector) value(l *leaf, i int) []byte {
	if l.width == 0 {
		return v.data[v.starts[i]:v.ends[i]]
	}
	return v.data[i*l.width : (i+1)*l.width]
}

// size is about the bytes that the vector would take in a PLAIN page, a byte for each level included.
func (v *vector) size(l *leaf) int {
	size := len(v.reps) + len(v.defs)
	if l.width > 0 {
		return size + len(v.data)
	}
	ends := v.ends[:len(v.starts)]
	for i, start := range v.starts {
		size += 4 + int(ends[i]-start)
	}
	return size
}

// take removes the first rows and returns them.
func (v *vector) take(l *leaf, rows int) (head vector) {
	if rows >= v.rows {
		head, *v = *v, vector{}
		return head
	}
	head.rows, v.rows = rows, v.rows-rows
	entries := rows
	if l.maxRep > 0 {
		entries = 0
		for seen := 0; v.reps[entries] != 0 || seen < rows; entries++ {
			if v.reps[entries] == 0 {
				seen++
			}
		}
		head.reps, v.reps = v.reps[:entries], v.reps[entries:]
	}
	values := entries
	if len(v.defs) > 0 {
		head.defs, v.defs = v.defs[:entries], v.defs[entries:]
		values = bytes.Count(head.defs, []byte{l.maxDef})
	}
	if l.width > 0 {
		head.data, v.data = v.data[:values*l.width], v.data[values*l.width:]
		return head
	}
	head.data = v.data
	head.starts, v.starts = v.starts[:values], v.starts[values:]
	head.ends, v.ends = v.ends[:values], v.ends[values:]
	return head
}

// sized gives *s the length n, with any content, and returns it.
func sized[T any](s *[]T, n int) []T {
	*s = slices.Grow((*s)[:0], n)[:n]
	return *s
}

// extend lengthens *s by n, and returns the new part.
func extend[T any](s *[]T, n int) []T {
	old := len(*s)
	*s = slices.Grow(*s, n)[:old+n]
	return (*s)[old:]
}

func fill(s []byte, value byte) {
	if len(s) > 0 {
		s[0] = value
	}
	for done := 1; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}
