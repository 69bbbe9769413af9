// Package decode turns chunks of records into Arrow batches, and infers and widens their schema.
//
// Three invariants hold for every format:
//
//   - A value is converted exactly, or its record becomes a reject. Bad input is never an error.
//   - A record is emitted once, as a row or a reject, in the order of its chunk.
//   - A rejected record leaves nothing behind: no part of a row, and no new column.
//
// # Adding a format
//
// A format is a stream.Layout that also has the methods of format, and is picked by formatOf.
// Its decode appends each record's values to the columns under d.root, then ends the row:
//
//	func (l *pairs) decode(d *Decoder, chunk *stream.Chunk) error {
//		c := d.root.field(l.name) // nil if the schema lacks it; valid for this call only
//		for span, cell := range l.cells(chunk) {
//			var bad error
//			if c == nil {
//				d.unknownText(d.root, l.name, cell, textStyle{})
//			} else {
//				c.seek(d.row()) // rows that gave no value are null
//				bad = c.appendText(cell, textStyle{})
//			}
//			if err := d.endRow(span, bad); err != nil { // a reject, if bad is not nil
//				return err
//			}
//		}
//		return nil
//	}
//
// endRow adds the chunk's constants, checks required columns, takes back a refused row and emits
// full batches. Where a chunk holds new fields, the Decoder widens the schema and calls decode
// again, so decode must find the same records each time.
//
// Typed formats announce their fields with d.need and append with appendInt, appendTimestamp and
// their kin (typed.go); nested values use beginStruct and endList (column.go). A format that reads
// Arrow hands it to d.emitArrow, and one that wraps JSON hands that to d.appendJSON.
//
// infer shows the values of a sample chunk to a shape, with root.field(name) and then observeText,
// observeType, observeArrow or observeJSON. root.settle ends a record, or takes it back.
package decode
