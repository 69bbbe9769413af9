package decode

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
)

func TestValuesAreConvertedExactlyOrRejected(t *testing.T) {
	money, wide := iceberg.DecimalTypeOf(6, 2), iceberg.DecimalTypeOf(38, 0)
	nines := strings.Repeat("9", 38)
	// A wanted value that begins with ! is a phrase of the reason.
	for _, c := range []struct {
		typ   iceberg.Type
		pairs []string
	}{
		{prim.Int64, []string{"9007199254740993", "9007199254740993", "-9223372036854775808", "-9223372036854775808", "9223372036854775807", "9223372036854775807",
			"9223372036854775808", "!range", "18446744073709551617", "!range", "1.9", "!whole", "1.0", "1", "12e2", "1200", `" 12 "`, "12", "1e999999999999", "!range",
			"0e999", "0", `""`, "!not a number", "true", "!not a number", "[1]", "!not of that type", "012", "!invalid JSON", `"1,234"`, "!not a number"}},
		{prim.Int32, []string{"3000000000", "!range", "-2147483648", "-2147483648"}},
		{prim.Float64, []string{"0.1", "0.1", "9007199254740993", "!exactly", "1e400", "!range", "1e-400", "!range", `"NaN"`, `"NaN"`, `"-Infinity"`, `"-Infinity"`, `"1,234.5"`, "1234.5"}},
		{prim.Float32, []string{"0.1", "0.1", "16777217", "!exactly", "1e39", "!range"}},
		{money, []string{"-2.56", "-2.56", "1.230", "1.23", "1.234", "!more digits", "9999.99", "9999.99", "10000", "!range", `"5e-2"`, "0.05"}},
		{wide, []string{nines, nines, "-" + nines, "-" + nines, "1" + nines, "!range"}},
		{prim.Bool, []string{"false", "false", `"TRUE"`, "true", "1", "true", "2", "!neither"}},
		{prim.String, []string{"1.50", `"1.50"`, "true", `"true"`, `{ "a" : [1, 2] }`, `"{\"a\":[1,2]}"`, `" a "`, `" a "`}},
		{prim.Binary, []string{`"AP8="`, `"AP8="`, `"AP8"`, `"AP8="`, `""`, `""`, `"*"`, "!base64", "1234", "!not of that type"}},
		{iceberg.FixedTypeOf(2), []string{`"AP8="`, `"AP8="`, `"AA=="`, "!1 bytes"}},
		{prim.UUID, []string{`"F79C3E09-677C-4BBD-A479-3F349CB785E7"`, `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, `"f79c"`, "!UUID"}},
		{prim.Date, []string{`"1500-03-01"`, `"1500-03-01"`, `"2026-02-29"`, "!spelling", `"2026-03-04T00:00:00"`, `"2026-03-04"`, `"2026-03-04 10:00"`, "!time of day", `"0000-01-01"`, "!range"}},
		{prim.Time, []string{`"23:59:59"`, `"23:59:59"`, `"1:02 PM"`, `"13:02:00"`, `"24:00:00"`, "!spelling", `"10:00:00Z"`, "!not of that type"}},
		{prim.TimestampTz, []string{`"1969-12-31T23:59:59.999999Z"`, `"1969-12-31T23:59:59.999999Z"`, `"2026-03-04T05:06:07.0000001Z"`, "!microseconds", "1700000000", "!--date-format epoch"}},
		{prim.TimestampTzNs, []string{`"2026-03-04T05:06:07.000000001Z"`, `"2026-03-04T05:06:07.000000001Z"`, `"2262-04-12"`, "!range", `"1677-09-21"`, "!range"}},
		{listType(prim.Int64), []string{`"[1, 2]"`, "[1,2]", "1", "!not of that type", "{}", "!not of that type"}},
	} {
		d := decoderFor(t, numbered(optionalField("v", c.typ)), Options{})
		for i := 0; i < len(c.pairs); i += 2 {
			t.Run(spellType(c.typ)+" "+c.pairs[i], func(t *testing.T) {
				h := reap(t, d, linesChunk(`{"v":`+c.pairs[i]+`}`))
				if phrase, refused := strings.CutPrefix(c.pairs[i+1], "!"); refused {
					h.expect(t, nil, phrase)
				} else {
					h.expect(t, []string{`{"v":` + phrase + `}`})
				}
			})
		}
	}
}

func TestDateSpellings(t *testing.T) {
	for _, c := range [][3]string{
		{"", "2026-03-04 05:06:07.25+05:30", "2026-03-03T23:36:07.25Z"},
		{"", "2026-03-04T05:06:07-0800", "2026-03-04T13:06:07Z"},
		{"", "2026-03-04 05:06:07+01", "2026-03-04T04:06:07Z"},
		{"", "2026-03-04 05:06:07 +0000 UTC", "2026-03-04T05:06:07Z"},
		{"", "2026-03-04t05:06z", "2026-03-04T05:06:00Z"},
		{"", "2026-03-04 05:06:07,123", "2026-03-04T05:06:07.123"},
		{"", "2026/3/4", "2026-03-04"},
		{"", "04.03.2026 5:06", "2026-03-04T05:06:00"},
		{"", "25/12/2026", "2026-12-25"},
		{"", "12/25/2026 12:30 AM", "2026-12-25T00:30:00"},
		{"", "03/03/2026", "2026-03-03"},
		{"", "4-MAR-2026", "2026-03-04"},
		{"", "September 4, 2026", "2026-09-04"},
		{"", "Wed, 04 Mar 2026 05:06:07 GMT", "2026-03-04T05:06:07Z"},
		{"", "03/04/2026", causeAmbiguous},
		{"", "03/04/26", causeDate},
		{"", "1.2.3", causeDate},
		{"", "May 2026", causeDate},
		{"", "2026-03-04T", causeDate},
		{"", "2026-03-04 05:06:07 CST", causeDate},
		{"", "2026-03-04T05:06:60Z", causeDate},
		{"", "2026-03-04T05:0::07Z", causeDate},
		{"%d/%m/%Y", "03/04/2026", "2026-04-03"},
		{"%d/%m/%Y", "03/04/2026 10:00", "2026-04-03T10:00:00"},
		{"%d/%m/%Y", "2026-03-04", "2026-03-04"},
		{"%d/%m/%Y", "12/25/2026", causeDate},
		{"%m/%d/%y %I:%M %p", "3/4/69 1:05 pm", "1969-03-04T13:05:00"},
		{"%Y%m%d", "20260304", "2026-03-04"},
		{"%Y-%d-%m", "2026-03-04", "2026-04-03"},
		{"%d/%b/%Y:%T %z", "04/Mar/2026:05:06:07 +0100", "2026-03-04T04:06:07Z"},
		{"%Y-%j", "2024-366", "2024-12-31"},
		{"epoch", "-0.25", "1969-12-31T23:59:59.75Z"},
		{"epoch_ms", "1700000000123", "2023-11-14T22:13:20.123Z"},
	} {
		format, err := parseDateFormat(c[0])
		if err != nil {
			t.Fatal(err)
		}
		m, got := format.read([]byte(c[1]), unknownOrder, &dayCache{})
		if got == "" {
			got = string(m.spell(nil))
		}
		if got != c[2] {
			t.Errorf("%q with the format %q: %s, want %s", c[1], c[0], got, c[2])
		}
	}
	for _, format := range []string{"dd/MM/yyyy", "%d/%m", "%Q", "%Y%", "%F %I:%M"} {
		if _, err := parseDateFormat(format); err == nil {
			t.Errorf("the format %q was taken", format)
		}
	}
}

// textColumns has a column of each type that text is converted to.
func textColumns(t testing.TB) *column {
	var fields []iceberg.NestedField
	for _, typ := range []iceberg.Type{prim.Int64, prim.Float64, prim.Float32, iceberg.DecimalTypeOf(38, 6), prim.TimestampTz,
		prim.Int32, prim.String, prim.Bool, prim.Date, prim.Time, prim.TimestampNs, prim.UUID, prim.Binary, listType(prim.Date)} {
		fields = append(fields, optionalField(fmt.Sprint("c", len(fields)), typ))
	}
	d := decoderFor(t, numbered(fields...), Options{})
	reap(t, d, linesChunk())
	return d.root
}

// compareText compares the conversions of a text with those of strconv, math/big and time.
func compareText(t *testing.T, root *column, text string) {
	root.truncate(0)
	for _, c := range root.fields {
		if err := c.appendText([]byte(text), textStyle{}); (err == nil) != (c.n == 1) && c.kind != kindList {
			t.Fatalf("%q as %s: %v, and %d values", text, c.typ, err, c.n)
		}
	}
	long, double, float, decimal, instant := root.fields[0], root.fields[1], root.fields[2], root.fields[3], root.fields[4]
	if n, end := readNumber([]byte(text), 0); end == len(text) && n.exp > -1000 && n.exp < 1000 {
		exact, _ := new(big.Rat).SetString(text)
		if whole := exact.IsInt() && exact.Num().IsInt64(); whole != (long.n == 1) || whole && long.w64[0] != exact.Num().Int64() {
			t.Fatalf("%q as a long: %v", text, long.w64)
		}
		f, err := strconv.ParseFloat(text, 64)
		if double.n == 1 && uint64(double.w64[0]) != math.Float64bits(f) || double.n == 0 && err == nil && f != 0 && n.flags&fractional != 0 {
			t.Fatalf("%q as a double: %v", text, double.w64)
		}
		if f, _ = strconv.ParseFloat(text, 32); float.n == 1 && uint32(float.w32[0]) != math.Float32bits(float32(f)) {
			t.Fatalf("%q as a float: %v", text, float.w32)
		}
		exact.Mul(exact, big.NewRat(1e6, 1))
		fits := exact.IsInt() && len(new(big.Int).Abs(exact.Num()).String()) <= 38
		if fits != (decimal.n == 1) || fits && exact.Num().Cmp(
			new(big.Int).Add(new(big.Int).Lsh(big.NewInt(decimal.w64[1]), 64), new(big.Int).SetUint64(uint64(decimal.w64[0])))) != 0 {
			t.Fatalf("%q as a decimal: %v", text, decimal.w64)
		}
	}
	if want, err := time.Parse(time.RFC3339Nano, text); err == nil {
		usual := want.Format(time.RFC3339Nano) == text && want.Nanosecond()%1000 == 0 && want.Year() > 1 && want.Year() < 9999 && !strings.Contains(text[19:], "24:")
		if instant.n == 1 && instant.w64[0] != want.UnixMicro() || instant.n == 0 && usual {
			t.Fatalf("%q as a timestamp: %v", text, instant.w64)
		}
	}
}

func TestTextAgreesWithTheStandardLibrary(t *testing.T) {
	r, root := rand.New(rand.NewPCG(3, 3)), textColumns(t)
	for range 5000 {
		digits := strconv.FormatUint(r.Uint64()>>r.IntN(64), 10)
		point := r.IntN(len(digits) + 1)
		halfway := 1<<53 + 1 + 2*r.Uint64N(1<<52)
		for _, text := range []string{
			digits, "-" + digits[:point] + "." + digits[point:], fmt.Sprintf("%se%d", digits, r.IntN(100)-60), digits + digits + ".500",
			fmt.Sprint(r.NormFloat64()), fmt.Sprint(math.Float64frombits(r.Uint64())), fmt.Sprintf("%d.0", halfway), fmt.Sprintf("%d.001", halfway),
			time.Unix(firstSecond+r.Int64N(endSecond-firstSecond), r.Int64N(1e6)*1e3).In(time.FixedZone("", (r.IntN(96)-48)*900)).Format(time.RFC3339Nano),
		} {
			compareText(t, root, text)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"-12.5e3", "1,234.5", "2026-03-04T05:06:07.8+01:00", "Wed, 4 March 2026 1:05 PM", "AP8=", `["03/04/2026"]`} {
		f.Add(seed, "%d/%m/%Y %I:%M:%S.%f %p %z")
	}
	root := textColumns(f)
	f.Fuzz(func(t *testing.T, text, layout string) {
		compareText(t, root, text)
		if format, err := parseDateFormat(layout); err == nil {
			if m, cause := format.read([]byte(text), unknownOrder, &dayCache{}); cause == "" && (m.nano < 0 || m.nano >= 1e9) {
				t.Errorf("%q with the format %q: %+v", text, layout, m)
			}
		}
	})
}
