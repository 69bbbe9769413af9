package writer

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"
)

// A rowGroup is being built in memory, by one goroutine at a time.
type rowGroup struct {
	*settings
	columns []column
	rows    int
	tags    []uint64

	// held is the memory that the group takes, and size a guess at its bytes in a file.
	held, size int

	// The pool's bookkeeping.
	partition *partition
	charged   int
}

func newRowGroup(l *layout, s *settings) *rowGroup {
	g := &rowGroup{settings: s, columns: make([]column, len(l.leaves))}
	for i, leaf := range l.leaves {
		g.columns[i].leaf, g.columns[i].settings = leaf, s
	}
	g.reset()
	return g
}

// reset empties the group. It keeps the columns' buffers unless they would leave little room for pages.
func (g *rowGroup) reset() {
	working := 0
	for i := range g.columns {
		working += g.columns[i].working()
	}
	for i := range g.columns {
		c := &g.columns[i]
		if c.reset(); working > g.groupMemory/2 {
			c.reps, c.defs, c.values, c.numbers, c.dict = nil, nil, nil, nil, dictionary{}
		}
	}
	g.rows, g.tags = 0, nil
	g.measure()
}

func (g *rowGroup) measure() {
	g.held, g.size = 8*cap(g.tags), 0
	for i := range g.columns {
		c := &g.columns[i]
		g.held += c.working() + c.head.held() + c.pages.held()
		g.size += c.head.size + c.pages.size + c.pending()/4
		if c.indexing {
			g.size += len(c.dict.plain) / 2
		}
	}
}

func (g *rowGroup) full() bool {
	return g.rows >= g.groupRows || g.size >= g.groupBytes || g.held >= g.groupMemory
}

// append adds and uses up vectors: one for each column, then perhaps the tags.
// Whenever the group is full it calls flush, which must leave it empty.
func (g *rowGroup) append(vectors []vector, e *pageEncoder, flush func() error) error {
	size := 0
	for i := range g.columns {
		size += vectors[i].size(g.columns[i].leaf)
	}
	step := max(1, min(g.groupBytes, g.groupMemory)/4/(size/vectors[0].rows+1))
	for vectors[0].rows > 0 {
		rows := min(step, vectors[0].rows, g.groupRows-g.rows)
		for i := range g.columns {
			c := &g.columns[i]
			head := vectors[i].take(c.leaf, rows)
			if c.width == 0 {
				c.chunk.textBytes += int64(head.size(c.leaf) - len(head.reps) - len(head.defs) - 4*len(head.starts))
			}
			if err := c.append(head, e); err != nil {
				return err
			}
		}
		if len(vectors) > len(g.columns) {
			g.tags = append(g.tags, arrow.GetData[uint64](vectors[len(g.columns)].take(tagLeaf, rows).data)...)
		}
		g.rows += rows
		if g.measure(); g.full() {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// tagLeaf lets tags travel with their rows as one more vector.
var tagLeaf = &leaf{width: 8}

// finish ends every column's last page, after which size is exact.
func (g *rowGroup) finish(e *pageEncoder) error {
	for i := range g.columns {
		if err := g.columns[i].finish(e); err != nil {
			return err
		}
	}
	g.measure()
	return nil
}

func (g *rowGroup) writeTo(w io.Writer) error {
	for i := range g.columns {
		if err := g.columns[i].head.writeTo(w); err != nil {
			return err
		}
		if err := g.columns[i].pages.writeTo(w); err != nil {
			return err
		}
	}
	return nil
}
