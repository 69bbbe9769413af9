package writer_test

import (
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
)

func TestManifestBoundsAreRightOrAbsent(t *testing.T) {
	const absent = "absent"
	text := func(s string) string { return hex.EncodeToString([]byte(s)) }
	binary := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	a15, top := strings.Repeat("a", 15), "\U0010FFFF"
	for _, c := range []struct {
		name         string
		typ          iceberg.Type
		values       []string
		lower, upper string
		nans         int64
		inFooter     bool
	}{
		{"only nulls", types.Int32, []string{"(null)"}, absent, absent, 0, false},
		{"integers", types.Int32, []string{"5", "(null)", "-1"}, "ffffffff", "05000000", 0, true},
		{"booleans", types.Bool, []string{"true", "true"}, "01", "01", 0, true},
		{"NaN first", types.Float32, []string{"NaN", "1", "5"}, "0000803f", "0000a040", 1, false},
		{"only NaN", types.Float64, []string{"NaN", "NaN"}, absent, absent, 2, false},
		{"both zeros", types.Float32, []string{"0", "-0"}, "00000080", "00000000", 0, true},
		{"negative floats", types.Float64, []string{"-1", "-Inf", "-2"}, "000000000000f0ff", "000000000000f0bf", 0, true},
		{"empty text", types.String, []string{"b", "", "é"}, "", text("é"), 0, true},
		{"an emoji at the cut", types.String, []string{a15 + "😀x"}, text(a15 + "😀"), text(a15 + "😁"), 0, true},
		{"below the surrogates", types.String, []string{a15 + "\uD7FFx"}, text(a15 + "\uD7FF"), text(a15 + "\uE000"), 0, true},
		{"the last code point", types.String, []string{a15 + top + "x"}, text(a15 + top), text(a15[1:] + "b"), 0, true},
		{"nothing above", types.String, []string{strings.Repeat(top, 17)}, text(strings.Repeat(top, 16)), absent, 0, true},
		{"invalid UTF-8", types.String, []string{"a", "z\xff"}, text("a"), absent, 0, true},
		{"huge text", types.String, []string{strings.Repeat("a", 100_000)}, text(a15 + "a"), text(a15 + "b"), 0, false},
		{"unsigned bytes", types.Binary, []string{binary("\x80"), binary("\x7f")}, "7f", "80", 0, true},
		{"all ones", types.Binary, []string{binary(strings.Repeat("\xff", 17))}, strings.Repeat("ff", 16), absent, 0, true},
		{"small decimals", iceberg.DecimalTypeOf(9, 0), []string{"128", "-256", "-1"}, "ff00", "0080", 0, true},
		{"large decimals", iceberg.DecimalTypeOf(19, 0), []string{"127", "-128", "0"}, "80", "7f", 0, true},
		{"UUIDs of both signs", types.UUID, []string{"7f000000-0000-0000-0000-000000000000", "80000000-0000-0000-0000-000000000001"}, absent, absent, 0, false},
		{
			"UUIDs of one sign", types.UUID,
			[]string{"10000000-0000-0005-0000-000000000000", "10000000-0000-0005-f000-000000000000"},
			"10000000000000040000000000000000", "10000000000000060000000000000000", 0, false,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			// Once PLAIN, once through a dictionary, and once with each value in a row group of its own.
			for _, how := range []struct {
				copies int
				limit  string
			}{{1, "100"}, {30, "100"}, {1, "1"}} {
				tbl := fixture{schema: flatSchema(c.typ), props: iceberg.Properties{"write.parquet.row-group-limit": how.limit}, create: unsynced}.table(t)
				values := slices.Repeat(c.values, how.copies)
				f := writeAll(t, tbl, columnOf(tbl.Schema(), values...))[0]
				bound := func(bounds map[int][]byte) string {
					if value, has := bounds[1]; has {
						return hex.EncodeToString(value)
					}
					return absent
				}
				if lower, upper := bound(f.LowerBoundValues()), bound(f.UpperBoundValues()); lower != c.lower || upper != c.upper {
					t.Errorf("%v: bounds %s and %s, want %s and %s", how, lower, upper, c.lower, c.upper)
				}
				nulls := int64(strings.Count(strings.Join(values, ""), "(null)"))
				if f.NaNValueCounts()[1] != c.nans*int64(how.copies) || f.NullValueCounts()[1] != nulls || f.ValueCounts()[1] != int64(len(values)) {
					t.Errorf("%v: NaNs %v, nulls %v, values %v", how, f.NaNValueCounts(), f.NullValueCounts(), f.ValueCounts())
				}
				stats := openParquet(t, f).MetaData().RowGroups[0].Columns[0].MetaData.Statistics
				if how.limit != "1" && (stats.IsSetMinValue() != c.inFooter || stats.IsSetMaxValue() != c.inFooter) {
					t.Errorf("%v: the footer has %v", how, stats)
				}
			}
		})
	}
}

func TestFooterBoundsOfZeroCoverBothSigns(t *testing.T) {
	for _, zero := range []string{"0", "-0"} {
		tbl := fixture{schema: flatSchema(types.Float32)}.table(t)
		stats := openParquet(t, writeAll(t, tbl, columnOf(tbl.Schema(), zero))[0]).MetaData().RowGroups[0].Columns[0].MetaData.Statistics
		if got := hex.EncodeToString(slices.Concat(stats.MinValue, stats.MaxValue)); got != "0000008000000000" {
			t.Errorf("the bounds of %s are %s", zero, got)
		}
	}
}

func TestMetricsFollowModesAndSkipLists(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 2, Name: "none", Type: types.String}, {ID: 3, Name: "counts", Type: types.String},
		{ID: 4, Name: "short", Type: types.String}, {ID: 5, Name: "full", Type: types.String},
		{ID: 6, Name: "list", Type: &iceberg.ListType{ElementID: 7, Element: types.String}},
	}}})
	tbl := fixture{schema: schema, props: iceberg.Properties{
		"write.metadata.metrics.default": "full", "write.metadata.metrics.column.s.none": "none",
		"write.metadata.metrics.column.s.counts": "Counts", "write.metadata.metrics.column.s.short": "truncate(2)",
	}}.table(t)
	long := "abcdefghijklmnopqrstuvwxyz"
	f := writeAll(t, tbl, columnOf(tbl.Schema(), "(null)", strings.ReplaceAll(`{"none":"?","counts":"?","short":"?","full":"?","list":["?"]}`, "?", long)))[0]
	if upper := f.UpperBoundValues(); len(upper) != 2 || string(upper[4]) != "ac" || string(upper[5]) != long {
		t.Errorf("upper bounds %v", upper)
	}
	if !maps.Equal(f.NullValueCounts(), map[int]int64{3: 1, 4: 1, 5: 1}) {
		t.Errorf("null counts %v", f.NullValueCounts())
	}
}
