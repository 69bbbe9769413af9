package writer

// A router finds the partitions of a batch's rows. It numbers each field's distinct results,
// and then their distinct combinations, so that only a partition, never a row, needs a key.
type router struct {
	// partitionOf numbers each row's partition within the batch, and firstRows has a row of each.
	partitionOf []int32
	firstRows   []int32

	fields  []routedField
	space   vector
	pairs   []uint64
	combine dictionary
	key     []byte
}

type routedField struct {
	results dictionary
	numbers []int32 // by row; -1 for null
}

func (r *router) route(fields []partitionField, vectors []vector) {
	rows := vectors[0].rows
	clear(sized(&r.partitionOf, rows))
	sized(&r.fields, len(fields))
	partitions := 1
	for i := range fields {
		f, routed := &fields[i], &r.fields[i]
		if f.source == nil {
			continue
		}
		v := &vectors[f.source.number]
		results, count := f.apply(v, &r.space), v.count(f.source)
		numbers := sized(&routed.numbers, rows)
		routed.results.reset()
		routed.results.number(&results, f.width, numbers[:count])
		if count == 0 || count == rows && routed.results.count == 1 {
			numbers[0] = min(int32(count), 1) - 1
			routed.numbers = numbers[:1]
			continue
		}
		// Spread the numbers out over the null rows, from the back.
		for row := rows - 1; count <= row; row-- {
			if v.defs[row] == f.source.maxDef {
				count--
				numbers[row] = numbers[count]
			} else {
				numbers[row] = -1
			}
		}
		pairs := sized(&r.pairs, rows)
		for row, number := range numbers {
			pairs[row] = uint64(r.partitionOf[row])<<32 | uint64(uint32(number))
		}
		r.combine.reset()
		numberWords(&r.combine, pairs, r.partitionOf)
		partitions = r.combine.count
	}
	r.firstRows = r.firstRows[:0]
	for row := 0; len(r.firstRows) < partitions; row++ {
		if int(r.partitionOf[row]) == len(r.firstRows) {
			r.firstRows = append(r.firstRows, int32(row))
		}
	}
}

// result returns a field's result for a row in PLAIN form, or nil for null.
func (r *router) result(fields []partitionField, field int, row int32) []byte {
	if fields[field].source == nil {
		return nil
	}
	routed := &r.fields[field]
	// A field with the same result in every row keeps only the first.
	number := routed.numbers[min(int(row), len(routed.numbers)-1)]
	if number < 0 {
		return nil
	}
	return routed.results.entry(number, fields[field].width)
}

// keyOf returns bytes that are equal for two rows just if their partitions are. They last until the next call.
func (r *router) keyOf(fields []partitionField, row int32) []byte {
	r.key = r.key[:0]
	for i := range fields {
		result := r.result(fields, i, row)
		r.key = append(append(r.key, byte(min(len(result), 1))), result...)
	}
	return r.key
}

// valuesOf returns a row's partition, by partition field id.
func (r *router) valuesOf(fields []partitionField, row int32) map[int]any {
	values := make(map[int]any, len(fields))
	for i := range fields {
		values[fields[i].id] = nil
		if result := r.result(fields, i, row); result != nil {
			values[fields[i].id] = fields[i].value(result)
		}
	}
	return values
}
