package decode

import (
	"context"
	"math"
	"runtime"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/internal/evolve"
	"github.com/ingest-dev/ingest/stream"
)

// Infer chooses a schema, all optional, for a sample. Where there is a declared one, it gives that.
func Infer(ctx context.Context, sample []*stream.Chunk, opts Options) (*iceberg.Schema, error) {
	dates, err := parseDateFormat(opts.DateFormat)
	if err != nil || opts.Declared != nil {
		return opts.Declared, err
	}
	// Each worker takes a run of chunks, so that merging keeps the order of first appearance.
	parts := make([]*shape, max(min(runtime.GOMAXPROCS(0), len(sample)), 1))
	group, ctx := errgroup.WithContext(ctx)
	for i := range parts {
		parts[i] = newShape(&opts, dates)
		chunks := sample[i*len(sample)/len(parts) : (i+1)*len(sample)/len(parts)]
		group.Go(func() error { return parts[i].observeChunks(ctx, chunks) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	root := parts[0]
	for _, part := range parts[1:] {
		root.merge(part)
	}
	root.observeConstants(sample)
	if err := root.checkDates(); err != nil {
		return nil, err
	}
	if !root.hasLiveField() {
		// A table needs a column, so fields that were only ever empty must do.
		for _, f := range root.fields {
			_ = root.settle(f.keep())
		}
	}
	if len(sample) == 0 {
		return nil, stream.Usagef("infer a schema: the input is empty; check what wrote it, or give --schema")
	}
	if !root.hasLiveField() {
		return nil, stream.Usagef("infer a schema: found no record with a field%s; check --format, or give --schema",
			firstReject(ctx, sample, opts))
	}
	return root.schema(), nil
}

func (s *shape) observeChunks(ctx context.Context, chunks []*stream.Chunk) error {
	for _, chunk := range chunks {
		if chunk.Fill != nil && chunk.Data == nil {
			filled := *chunk
			filled.Data = chunk.Fill(nil)
			chunk = &filled
		}
		layout, err := formatOf(chunk, s.tree.opts)
		if err != nil {
			return err
		}
		if err := layout.infer(ctx, s, chunk); err != nil {
			return err
		}
		if err := s.settle(ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *shape) observeConstants(sample []*stream.Chunk) {
	if len(s.fields) == 0 {
		return // folder names alone do not make records
	}
	for _, chunk := range sample {
		for _, k := range chunk.Constants {
			if !k.Null {
				_ = s.settle(s.field(k.Name).observeText([]byte(k.Value), textStyle{}))
			}
		}
	}
}

// firstReject says what is wrong with the first record of a sample that gave no schema.
func firstReject(ctx context.Context, sample []*stream.Chunk, opts Options) (why string) {
	opts.Frozen, opts.Key = true, nil
	decoders, err := New(iceberg.NewSchema(0), opts)
	if err != nil || len(sample) == 0 {
		return ""
	}
	_ = decoders.Decoder().Decode(ctx, sample[0], func(b *stream.Batch) error {
		if why == "" && len(b.Rejects) > 0 {
			why = " (" + b.Rejects[0].String() + ")"
		}
		return nil
	})
	return why
}

// checkDates refuses a field of dates that can be read in two ways.
func (s *shape) checkDates() error {
	if s.seen&seenAmbiguous != 0 && (s.seen&^seenAmbiguous|seenDate).primitive() != (iceberg.StringType{}) {
		advice := "'%d/%m/%Y' (day first) or '%m/%d/%Y' (month first)"
		switch s.dateOrder() {
		case dayFirst:
			advice = "'%d/%m/%Y', which its other dates suggest"
		case monthFirst:
			advice = "'%m/%d/%Y', which its other dates suggest"
		}
		return stream.Usagef("infer a schema: column %s has dates such as 03/04/2026, in which either the day or the month may come first; "+
			"give --date-format %s, or keep them as text with --schema", s.path, advice)
	}
	for _, f := range append([]*shape{s.elem}, s.fields...) {
		if f == nil {
			continue
		}
		if err := f.checkDates(); err != nil {
			return err
		}
	}
	return nil
}

// dateOrder is the order of day and month that the field's dates prove, if they prove one.
func (s *shape) dateOrder() dateOrder {
	switch s.seen & (seenDayFirst | seenMonthFirst) {
	case seenDayFirst:
		return dayFirst
	case seenMonthFirst:
		return monthFirst
	}
	return unknownOrder
}

// evidence is the set of kinds of value that a field has had.
type evidence uint32

const (
	seenText evidence = 1 << iota
	seenBool
	seenInteger
	seenWide // an integer that a double cannot hold
	seenHuge // an integer that a long cannot hold
	seenFraction
	seenNonFinite
	seenDate
	seenTime
	seenLocal
	seenZoned
	seenAmbiguous
	seenDayFirst
	seenMonthFirst
	seenName // no value, but the field must have a column
	seenObject
	seenList
	seenMap

	seenNested = seenObject | seenList | seenMap
)

// primitive is the narrowest type that holds all the values exactly; nil if there were none.
func (e evidence) primitive() iceberg.Type {
	if e == 0 {
		return nil
	}
	e &^= seenName | seenDayFirst | seenMonthFirst
	only := func(kinds evidence) bool { return e&^kinds == 0 }
	switch {
	case only(seenNonFinite):
		return iceberg.StringType{}
	case only(seenBool):
		return iceberg.BooleanType{}
	case only(seenInteger | seenWide):
		return iceberg.Int64Type{}
	case only(seenInteger | seenWide | seenHuge):
		return iceberg.DecimalTypeOf(38, 0)
	case only(seenInteger | seenFraction | seenNonFinite):
		return iceberg.Float64Type{}
	case only(seenTime):
		return iceberg.TimeType{}
	case only(seenDate):
		return iceberg.DateType{}
	case only(seenDate | seenLocal):
		return iceberg.TimestampType{}
	case only(seenDate | seenZoned):
		return iceberg.TimestampTzType{}
	}
	return iceberg.StringType{}
}

// commonType holds the values of two primitive types, of which one may be nil.
func commonType(a, b iceberg.Type) iceberg.Type {
	switch {
	case a == nil || b != nil && evolve.Promotes(a, b):
		return b
	case b == nil || a.Equals(b) || evolve.Promotes(b, a):
		return a
	}
	x, xIsExact := asDecimal(a)
	y, yIsExact := asDecimal(b)
	if xIsExact && yIsExact {
		scale := max(x.Scale(), y.Scale())
		if digits := max(x.Precision()-x.Scale(), y.Precision()-y.Scale()) + scale; digits <= 38 {
			return iceberg.DecimalTypeOf(digits, scale)
		}
	}
	return (evidenceOf(a) | evidenceOf(b)).primitive()
}

func asDecimal(t iceberg.Type) (iceberg.DecimalType, bool) {
	switch t.(type) {
	case iceberg.Int32Type:
		return iceberg.DecimalTypeOf(10, 0), true
	case iceberg.Int64Type:
		return iceberg.DecimalTypeOf(19, 0), true
	}
	d, ok := t.(iceberg.DecimalType)
	return d, ok
}

func evidenceOf(t iceberg.Type) evidence {
	switch t.(type) {
	case iceberg.Int32Type, iceberg.Int64Type:
		return seenInteger
	case iceberg.Float32Type, iceberg.Float64Type:
		return seenFraction
	case iceberg.DateType:
		return seenDate
	case iceberg.TimestampType:
		return seenLocal
	case iceberg.TimestampTzType:
		return seenZoned
	}
	return seenText
}

// decided reports whether no further text can change the field's type.
func (s *shape) decided() bool { return s.seen&seenText != 0 || s.known.Type != nil }

// observeText takes note of a value, not null, that has no type but its spelling: a CSV cell.
// An error is the reason to reject the record.
func (s *shape) observeText(text []byte, style textStyle) error {
	if s.decided() {
		return nil
	}
	text = trim(text)
	if isWord(text, "true") || isWord(text, "false") {
		return s.note(seenBool)
	}
	t := s.tree
	if t.dates.layout != "" {
		if _, ok := t.dates.readLayout(text); ok {
			return s.observeString(text, style.order)
		}
	}
	if n, end := readNumber(text, 0); end == len(text) && !style.decimalComma {
		return s.note(n.evidence(text))
	}
	if s.seen&(seenDate|seenTime|seenLocal|seenZoned) == 0 {
		if plain, ok := plainNumeral(t.scratch[:0], text, style); ok {
			t.scratch = plain
			if n, end := readNumber(plain, 0); end == len(plain) {
				return s.note(n.evidence(plain))
			}
		}
	}
	return s.observeString(text, style.order)
}

// observeString takes note of text that is not to be read as a number.
func (s *shape) observeString(text []byte, order dateOrder) error {
	if dates := s.tree.dates; dates.layout != "" {
		if m, ok := dates.readLayout(text); ok {
			return s.note(m.evidence())
		}
	}
	m, cause := s.tree.dates.readSpelled(text, order, &s.tree.day)
	switch cause {
	case "":
		return s.note(m.evidence())
	case causeAmbiguous:
		return s.note(seenAmbiguous | m.evidence())
	}
	if _, ok := readNonFinite(text); ok {
		return s.note(seenNonFinite)
	}
	return s.note(seenText)
}

func (n number) evidence(text []byte) evidence {
	switch {
	case n.flags&padded != 0 && (n.flags&fractional == 0 || text[0] != '+'):
		return seenText
	case n.flags&fractional != 0:
		if n.exp > 280 || n.exp < -300 || n.flags&overlong != 0 && len(text)+n.exp > 300 {
			if _, ok := n.parse(text, 64); !ok {
				return seenText
			}
		}
		return seenFraction
	case n.flags&overlong == 0 && n.mant <= 1<<53:
		return seenInteger
	case n.flags&overlong == 0 && n.mant <= math.MaxInt64+uint64(n.flags&negative):
		return seenWide
	case len(text)-int(n.flags&negative) <= 38:
		return seenHuge
	}
	return seenText
}

func (m moment) evidence() evidence {
	var e evidence
	switch m.parts & (hasDate | hasTime | hasZone) {
	case hasDate:
		e = seenDate
	case hasTime:
		e = seenTime
	case hasDate | hasTime:
		e = seenLocal
	case hasDate | hasTime | hasZone:
		e = seenZoned
	}
	if e == 0 || m.nano%1000 != 0 || !m.inRange() {
		return seenText
	}
	if m.parts&provesDayFirst != 0 {
		e |= seenDayFirst
	}
	if m.parts&provesMonthFirst != 0 {
		e |= seenMonthFirst
	}
	return e
}
