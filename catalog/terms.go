package catalog

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/stream"
)

// A term is one entry of --partition-by or --sort-by.
type term struct {
	column    string
	transform iceberg.Transform
	name      string // of a partition field, where the user chose one
	direction table.SortDirection
	nulls     table.NullOrder
}

var plainTransforms = map[string]iceberg.Transform{
	"identity": iceberg.IdentityTransform{}, "void": iceberg.VoidTransform{},
	"year": iceberg.YearTransform{}, "month": iceberg.MonthTransform{},
	"day": iceberg.DayTransform{}, "date": iceberg.DayTransform{},
	"hour": iceberg.HourTransform{}, "date_hour": iceberg.HourTransform{},
}

// parseTerms joins the entries first, since a flag parser may have split bucket(16, id) at its comma.
func parseTerms(flag string, entries []string, suffix func(*scanner, *term)) (terms []term, err error) {
	s := &scanner{flag: flag, text: strings.Join(entries, ",")}
	if s.rest() == "" {
		return nil, nil
	}
	s.list("", func() {
		t := s.term()
		suffix(s, &t)
		terms = append(terms, t)
	})
	return terms, s.err
}

func (s *scanner) term() term {
	s.rest()
	start := s.at
	word := s.name("a column, or a transform such as day(ts)")
	width := 0
	if s.mark("[") { // bucket[16](id), as Iceberg prints it
		width = s.number("a number", 1, math.MaxInt32)
		s.need("]")
		s.need("(")
	} else if !s.mark("(") {
		return term{column: word, transform: iceberg.IdentityTransform{}}
	}
	defer s.need(")")
	function := strings.TrimSuffix(strings.ToLower(word), "s")
	if transform, ok := plainTransforms[function]; ok && width == 0 {
		return term{column: s.name("a column"), transform: transform}
	}
	if function != "bucket" && function != "truncate" && function != "trunc" {
		s.failAt(start, "unknown transform %q; use year, month, day, hour, bucket(N, column), truncate(N, column) or a column's name", word)
	}
	var column string
	if _, err := strconv.Atoi(bareWord.FindString(s.rest())); width == 0 && err == nil {
		width = s.number("a number", 1, math.MaxInt32)
		s.need(",")
	}
	if column = s.name("a column"); width == 0 {
		if !s.mark(",") {
			s.expected(fmt.Sprintf("a number too, as in %s(16, %s)", function, column))
		}
		width = s.number("a number", 1, math.MaxInt32)
	}
	if function == "bucket" {
		return term{column: column, transform: iceberg.BucketTransform{NumBuckets: width}}
	}
	return term{column: column, transform: iceberg.TruncateTransform{Width: width}}
}

func partitionSuffix(s *scanner, t *term) {
	if s.phrase("as") {
		t.name = s.name("a name for the partition field")
	}
}

func sortSuffix(s *scanner, t *term) {
	t.direction, t.nulls = table.SortASC, table.NullsFirst
	if !s.phrase("asc") && s.phrase("desc") {
		t.direction, t.nulls = table.SortDESC, table.NullsLast
	}
	if s.phrase("nulls first") {
		t.nulls = table.NullsFirst
	} else if s.phrase("nulls last") {
		t.nulls = table.NullsLast
	}
}

// formatTerm spells a transform of a column as the flags take it.
func formatTerm(transform iceberg.Transform, column string) string {
	switch transform := transform.(type) {
	case iceberg.IdentityTransform:
		return quoteName(column)
	case iceberg.BucketTransform:
		return fmt.Sprintf("bucket(%d, %s)", transform.NumBuckets, quoteName(column))
	case iceberg.TruncateTransform:
		return fmt.Sprintf("truncate(%d, %s)", transform.Width, quoteName(column))
	}
	return fmt.Sprintf("%s(%s)", transform, quoteName(column))
}

// source finds the column that the term transforms.
func (t term) source(flag string, schema *iceberg.Schema) (iceberg.NestedField, error) {
	path, err := findColumn(flag, schema, t.column)
	if err != nil {
		return iceberg.NestedField{}, err
	}
	field := path[len(path)-1]
	if !t.transform.CanTransform(field.Type) {
		return field, stream.Usagef("%s %s does not apply to a column of type %s; choose another transform, or declare the column's type with --schema",
			flag, formatTerm(t.transform, t.column), formatType(field.Type, false))
	}
	return field, nil
}

// findColumn returns a primitive column, after the structs that lead to it.
func findColumn(flag string, schema *iceberg.Schema, name string) ([]iceberg.NestedField, error) {
	path := pathTo(schema.Fields(), name)
	if path == nil {
		return nil, stream.Usagef("%s names %q, which is not a column; the columns are: %s", flag, name, FormatSchema(schema))
	}
	kind := path[len(path)-1].Type
	if _, nested := kind.(iceberg.NestedType); nested {
		return nil, stream.Usagef("%s cannot use %q, which is a %s; name a column with a single value", flag, name, kind.Type())
	}
	return path, nil
}

// pathTo follows a dotted name through structs. A name may hold dots of its own.
func pathTo(fields []iceberg.NestedField, name string) []iceberg.NestedField {
	if i := indexOf(fields, name); i >= 0 {
		return fields[i : i+1]
	}
	for _, field := range fields {
		inner, isStruct := field.Type.(*iceberg.StructType)
		if n := len(field.Name) + 1; isStruct && len(name) > n && strings.EqualFold(name[:n], field.Name+".") {
			if rest := pathTo(inner.FieldList, name[n:]); rest != nil {
				return append([]iceberg.NestedField{field}, rest...)
			}
		}
	}
	return nil
}

// indexOf finds a field without regard to case, and prefers an exact match.
func indexOf(fields []iceberg.NestedField, name string) int {
	found := -1
	for i := range fields {
		if fields[i].Name == name {
			return i
		}
		if found < 0 && strings.EqualFold(fields[i].Name, name) {
			found = i
		}
	}
	return found
}
