package decode

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ingest-dev/ingest/stream"
)

// A batch is cut at maxCells values or maxRejects rejects, so that a chunk of tiny records cannot
// take memory out of all proportion to its size.
const (
	maxCells   = 1 << 20
	maxRejects = 1 << 14
	// maxListed bounds the cells in one record's lists and maps, where {} takes one for each field.
	maxListed = 16_000_000
)

var errListed = errors.New("the record's lists and maps are past the limit of 16 million values, counting absent fields")

// rows is the batch that a Decoder is building.
type rows struct {
	spans      []stream.Span
	deletes    []bool
	unchanged  []stream.Cell
	rejects    []stream.Reject
	tombstones int
	// extra counts the cells beyond the columns' own: those of lists and maps, and inflated bytes by the eight.
	extra int
	// spanless says that the rows have no records of their own. numbered is emitArrow's buffer.
	spanless bool
	numbered []stream.Span

	constants []constant
	// unknown holds the present record's values that have no column.
	unknown []unknownValue
	// ended counts the records of this pass over the chunk, and emitted those that any pass has
	// emitted. A pass after widening drops that many.
	ended, emitted int
}

type constant struct {
	name   string
	column *column
	text   []byte
}

type unknownValue struct {
	parent *column
	// row tells the structs of one list apart.
	row   int
	name  string
	value []byte
	json  bool
	style textStyle
}

// row is the number of the row being built, to which its top-level columns must seek.
func (d *Decoder) row() int { return len(d.spans) }

func (d *Decoder) startPass() {
	d.ended, d.constants, d.unknown = 0, d.constants[:0], d.unknown[:0]
	d.clear()
}

func (d *Decoder) clear() {
	d.root.truncate(0)
	clear(d.rejects)
	d.spans, d.deletes, d.unchanged, d.rejects = d.spans[:0], d.deletes[:0], d.unchanged[:0], d.rejects[:0]
	d.tombstones, d.extra, d.root.shape.tree.listed = 0, 0, 0
}

func (d *Decoder) bindConstants(constants []stream.Constant) {
	d.constants = d.constants[:0]
	for _, k := range constants {
		c := d.root.field(k.Name)
		switch {
		case c == nil && !d.shared.evolves():
			d.shared.leaveOut(d.root, k.Name)
		case !k.Null:
			d.constants = append(d.constants, constant{k.Name, c, []byte(k.Value)})
		}
	}
}

// unknownText takes a value, not null, for which the struct parent has no column. It becomes one
// if the record is accepted. text must stay as it is until the row ends.
func (d *Decoder) unknownText(parent *column, name string, text []byte, style textStyle) {
	if d.shared.evolves() {
		d.unknown = append(d.unknown, unknownValue{parent: parent, name: name, value: text, style: style})
	} else if !parent.leftOut[name] && len(parent.leftOut) < stream.MaxColumns {
		parent.leftOut[name] = true
		d.shared.leaveOut(parent, name)
	}
}

// keepCell says that the present row leaves a top-level column as it was: see Batch.Unchanged.
func (d *Decoder) keepCell(c *column) {
	c.truncate(d.row())
	c.seek(d.row() + 1)
	d.unchanged = append(d.unchanged, stream.Cell{Row: d.row(), Column: slices.Index(d.root.fields, c)})
}

// endRow accepts the row being built or, if bad is not nil, rejects its record for that reason.
// An error ends the decoding.
func (d *Decoder) endRow(span stream.Span, bad error) error {
	if bad = d.complete(bad, false); bad != nil {
		return d.endRefused(d.chunk.Reject(span, bad.Error()))
	}
	return d.accept(span, false)
}

// endDelete is endRow for a row that deletes its key, and so needs no other columns.
func (d *Decoder) endDelete(span stream.Span, bad error) error {
	if bad = d.complete(bad, true); bad != nil {
		return d.endRow(span, bad)
	}
	return d.accept(span, true)
}

// endTombstone passes over a record that has no value, and counts it.
func (d *Decoder) endTombstone() {
	d.dropRow()
	if d.ended++; d.ended > d.emitted {
		d.tombstones++
	}
}

// endRefused ends a record with a reject of the caller's making.
func (d *Decoder) endRefused(r stream.Reject) error {
	d.dropRow()
	if d.ended++; d.ended <= d.emitted {
		return nil
	}
	if d.rejects = append(d.rejects, r); len(d.rejects) >= maxRejects || d.extra >= maxCells {
		return d.flush()
	}
	return nil
}

func (d *Decoder) accept(span stream.Span, deletes bool) error {
	if d.ended++; d.ended <= d.emitted {
		d.dropRow()
		return nil
	}
	if deletes {
		d.deletes = append(extend(d.deletes, d.row()-len(d.deletes)), true)
	}
	tree := d.root.shape.tree
	d.extra, tree.listed = d.extra+tree.listed, 0
	if d.spans = append(d.spans, span); d.row()*d.root.width+d.extra >= maxCells {
		return d.flush()
	}
	return nil
}

// dropRow takes back whatever was appended since the last row ended.
func (d *Decoder) dropRow() {
	d.root.truncate(d.row())
	d.unknown, d.root.shape.tree.listed = d.unknown[:0], 0
	for len(d.unchanged) > 0 && d.unchanged[len(d.unchanged)-1].Row >= d.row() {
		d.unchanged = d.unchanged[:len(d.unchanged)-1]
	}
}

// complete adds constants where the record has no value of its own, checks for required columns
// and, last, as the record is then known to be good, takes note of its new fields. It gives the
// reason to reject the record, which is bad if there was one already.
func (d *Decoder) complete(bad error, deletes bool) error {
	if bad != nil {
		return bad
	}
	row := d.row()
	for _, k := range d.constants {
		c := k.column
		if c == nil {
			d.unknownText(d.root, k.name, k.text, textStyle{})
		} else if c.n <= row || c.isNull(row) {
			c.truncate(row)
			c.seek(row)
			if err := c.appendText(k.text, textStyle{}); err != nil {
				return err
			}
		}
	}
	if deletes {
		d.unknown = d.unknown[:0]
		for _, c := range d.root.musts {
			if c.isKey && c.n <= row {
				return c.lacking("missing")
			}
		}
		return nil
	}
	if err := d.root.endStruct(row); err != nil || len(d.unknown) == 0 {
		return err
	}
	err := d.root.shape.settle(d.observeUnknown())
	d.unknown = d.unknown[:0]
	return err
}

func (d *Decoder) observeUnknown() error {
	tree := d.root.shape.tree
	base := tree.objects + 1
	for _, u := range d.unknown {
		tree.objects = max(tree.objects, base+u.row)
		var err error
		if u.json {
			err = u.parent.shape.observeMember(u.name, u.value, base+u.row)
		} else {
			err = u.parent.shape.field(u.name).observeText(u.value, u.style)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// flush emits the batch in hand. Once new fields have been seen, nothing more is emitted in this
// pass, which goes on only to see all of their values.
func (d *Decoder) flush() error {
	defer d.clear()
	if d.grown() || d.row()+len(d.rejects)+d.tombstones == 0 {
		return nil
	}
	var batch stream.Batch
	if n := d.row(); n > 0 {
		columns := make([]arrow.Array, len(d.root.fields))
		for i, c := range d.root.fields {
			columns[i] = array.MakeFromData(c.finish(n))
		}
		batch.Rows, batch.Spans = array.NewRecordBatch(d.arrow, columns, int64(n)), d.spans
	}
	if len(d.deletes) > 0 {
		batch.Deletes = extend(d.deletes, d.row()-len(d.deletes))
	}
	if len(d.unchanged) > 0 {
		batch.Unchanged = d.unchanged
	}
	return d.send(&batch)
}

// send emits rows, with the rejects and tombstones in hand.
func (d *Decoder) send(batch *stream.Batch) error {
	d.emitted = d.ended
	batch.Schema, batch.Chunk, batch.Tombstones = d.schema, d.chunk, d.tombstones
	if len(d.rejects) > 0 {
		batch.Rejects = d.rejects
	}
	if d.spanless {
		batch.Spans = nil
	}
	return d.emit(batch)
}
