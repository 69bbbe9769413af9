package query

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
)

// An evidence gives all that a file's or a manifest's metadata says about a column.
type evidence func(column iceberg.NestedField) []extent

// An extent bounds a column's values, after a transform.
type extent struct {
	transform iceberg.Transform
	// lower and upper are nil where they are not known.
	lower, upper       any
	noNulls, onlyNulls bool
}

// An interval is the values that a comparison wants. An end that is nil is unbounded.
type interval struct {
	lower, upper iceberg.Literal
	// open leaves out the ends themselves.
	open bool
}

func (v interval) in(column iceberg.NestedField) filter {
	return func(e evidence) bool { return !slices.ContainsFunc(e(column), v.misses) }
}

func nullIn(column iceberg.NestedField) filter {
	return func(e evidence) bool {
		return !slices.ContainsFunc(e(column), func(x extent) bool { return x.noNulls })
	}
}

func (v interval) misses(x extent) bool {
	if x.onlyNulls {
		return true
	}
	_, identity := x.transform.(iceberg.IdentityTransform)
	_, timed := x.transform.(iceberg.TimeTransform)
	if !identity && !timed && (v.lower == nil || v.upper == nil || !v.lower.Equals(v.upper)) {
		return false // Buckets keep no order, and a truncated number can wrap around.
	}
	beyond := func(end iceberg.Literal, bound any, side int) bool {
		if end == nil {
			return false
		}
		mapped := x.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: end, Valid: true})
		// Old writers were off by one before 1970.
		if !mapped.Valid || timed && (order(end.Any(), 0) < 0 || order(mapped.Val.Any(), 0) < 0) {
			return false
		}
		sign := order(mapped.Val.Any(), bound)
		return sign == side || sign == 0 && v.open && identity
	}
	return beyond(v.lower, x.upper, 1) || beyond(v.upper, x.lower, -1)
}

const unordered = 2

// order compares values of literals and of partitions, which may be narrower or have named types.
func order(a, b any) int {
	if literal, ok := b.(iceberg.DecimalLiteral); ok {
		b = iceberg.Decimal(literal)
	}
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	first, _ := a.(iceberg.Decimal)
	second, isDecimal := b.(iceberg.Decimal)
	switch {
	case !x.IsValid() || !y.IsValid():
	case x.CanInt() && y.CanInt():
		return cmp.Compare(x.Int(), y.Int())
	case x.CanFloat() && y.CanFloat() && !math.IsNaN(y.Float()):
		return cmp.Compare(x.Float(), y.Float())
	case x.Kind() == reflect.String && y.Kind() == reflect.String:
		return cmp.Compare(x.String(), y.String())
	case x.Kind() == reflect.Bool && y.Kind() == reflect.Bool:
		return cmp.Compare(strconv.FormatBool(x.Bool()), strconv.FormatBool(y.Bool()))
	case isDecimal && x.Type() == y.Type() && first.Scale == second.Scale:
		return first.Val.Cmp(second.Val)
	}
	return unordered
}

// bounded reads stored bounds. Those from before a type's promotion are narrower, and are not used.
func (x extent) bounded(t iceberg.Type, lower, upper []byte, noNaNs bool) extent {
	if value, err := iceberg.LiteralFromBytes(t, lower); err == nil {
		x.lower = value.Any()
	}
	// Bounds leave out NaN, which to DuckDB is above all numbers.
	floats := t.Equals(iceberg.Float32Type{}) || t.Equals(iceberg.Float64Type{})
	if value, err := iceberg.LiteralFromBytes(t, upper); err == nil && (noNaNs || !floats) {
		x.upper = value.Any()
	}
	return x
}

// partitionsOf calls each for the spec's fields that are made from a column and say something about it.
func partitionsOf(spec *iceberg.PartitionSpec, column iceberg.NestedField, each func(i int, field iceberg.PartitionField)) {
	if spec == nil {
		return
	}
	for i, field := range spec.Fields() {
		switch field.Transform.(type) {
		case iceberg.IdentityTransform, iceberg.BucketTransform, iceberg.TruncateTransform, iceberg.TimeTransform:
			if field.SourceID() == column.ID {
				each(i, field)
			}
		}
	}
}

func manifestEvidence(spec *iceberg.PartitionSpec, manifest iceberg.ManifestFile) evidence {
	summaries := manifest.Partitions()
	return func(column iceberg.NestedField) (extents []extent) {
		partitionsOf(spec, column, func(i int, field iceberg.PartitionField) {
			if i >= len(summaries) {
				return
			}
			s := summaries[i]
			x := extent{transform: field.Transform, noNulls: !s.ContainsNull}
			if s.LowerBound != nil && s.UpperBound != nil {
				x = x.bounded(field.Transform.ResultType(column.Type), *s.LowerBound, *s.UpperBound, s.ContainsNaN != nil && !*s.ContainsNaN)
			}
			extents = append(extents, x)
		})
		return extents
	}
}

func fileEvidence(spec *iceberg.PartitionSpec, file iceberg.DataFile) evidence {
	known := map[int][]extent{}
	return func(column iceberg.NestedField) []extent {
		if extents, ok := known[column.ID]; ok {
			return extents
		}
		nulls, counted := file.NullValueCounts()[column.ID]
		nans, nansCounted := file.NaNValueCounts()[column.ID]
		x := extent{transform: iceberg.IdentityTransform{}, noNulls: counted && nulls == 0, onlyNulls: counted && nulls == file.Count()}
		extents := []extent{x.bounded(column.Type, file.LowerBoundValues()[column.ID], file.UpperBoundValues()[column.ID], nansCounted && nans == 0)}
		partitionsOf(spec, column, func(_ int, field iceberg.PartitionField) {
			if value, ok := file.Partition()[field.FieldID]; ok {
				extents = append(extents, extent{field.Transform, value, value, value != nil, value == nil})
			}
		})
		known[column.ID] = extents
		return extents
	}
}
