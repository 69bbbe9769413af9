package writer

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"
)

// A metricsMode says what a manifest records of a column. Above countsOnly it is the length to which bounds are cut.
type metricsMode int

const (
	noMetrics  metricsMode = -1
	countsOnly metricsMode = 0
	truncate16 metricsMode = 16
	fullBounds metricsMode = longestBound
)

func parseMetricsMode(text string) (metricsMode, error) {
	mode := strings.ToLower(strings.TrimSpace(text))
	switch mode {
	case "none":
		return noMetrics, nil
	case "counts":
		return countsOnly, nil
	case "full":
		return fullBounds, nil
	}
	if inner, ok := strings.CutPrefix(mode, "truncate("); ok && strings.HasSuffix(inner, ")") {
		if length, err := strconv.Atoi(inner[:len(inner)-1]); err == nil && length > 0 {
			return min(metricsMode(length), fullBounds), nil
		}
	}
	return 0, fmt.Errorf("%q is not none, counts, truncate(N) or full", text)
}

// addMetrics records in a manifest entry what the row groups hold.
func addMetrics(entry *iceberg.DataFileBuilder, leaves []*leaf, modes []metricsMode, groups []groupInfo) {
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for i, l := range leaves {
		if modes[i] == noMetrics {
			continue
		}
		var total stats
		for _, group := range groups {
			total.merge(l, &group.chunks[i].stats)
			sizes[l.id] += group.chunks[i].size
		}
		if l.maxRep > 0 {
			continue
		}
		values[l.id], nulls[l.id] = total.entries, total.nulls
		if l.physical == format.Float || l.physical == format.Double {
			nans[l.id] = total.nans
		}
		if modes[i] == countsOnly || total.min == nil {
			continue
		}
		low, high := total.manifestBounds(l, int(modes[i]))
		if low != nil {
			lower[l.id] = low
		}
		if high != nil {
			upper[l.id] = high
		}
	}
	entry.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).LowerBoundValues(lower).UpperBoundValues(upper)
}

// manifestBounds gives the bounds in Iceberg's single-value form. Either is nil where there is none to give.
func (s *stats) manifestBounds(l *leaf, length int) (low, high []byte) {
	switch l.typ.(type) {
	case iceberg.DecimalType:
		lo, hi := bigEndian(decimalOf(l, s.min)), bigEndian(decimalOf(l, s.max))
		return shortest(lo[:]), shortest(hi[:])
	case iceberg.UUIDType:
		return uuidBounds(s.min, s.max)
	case iceberg.StringType:
		low, high = textPrefix(s.min, length), textPrefix(s.max, length)
		if !utf8.Valid(low) {
			low = nil
		}
		if !utf8.Valid(high) {
			return low, nil
		}
		if len(high) < len(s.max) || len(s.max) > longestBound {
			high = textAbove(high)
		}
		return low, high
	case iceberg.BinaryType:
		if len(s.max) > length {
			return s.min[:min(len(s.min), length)], bytesAbove(s.max[:length])
		}
		return s.min[:min(len(s.min), length)], s.max
	}
	if l.width > longestBound {
		return nil, nil
	}
	return s.min, s.max
}

// decimalOf reads a PLAIN value of a decimal leaf.
func decimalOf(l *leaf, plain []byte) decimal128.Num {
	switch l.physical {
	case format.Int32:
		return decimal128.FromI64(int64(int32(le.Uint32(plain))))
	case format.Int64:
		return decimal128.FromI64(int64(le.Uint64(plain)))
	}
	return fromBigEndian(plain)
}

// uuidBounds gives bounds that hold both by unsigned bytes and, as Java compares UUIDs, by two signed halves.
// They are widened until the first half alone decides, and are absent if its sign then differs.
func uuidBounds(least, most []byte) (low, high []byte) {
	if bytes.Equal(least, most) {
		return least, most
	}
	below, above := be.Uint64(least)-1, be.Uint64(most)+1
	if sign := uint64(least[0] >> 7); below>>63 != sign || above>>63 != sign || most[0]>>7 != least[0]>>7 {
		return nil, nil
	}
	low, high = make([]byte, 16), make([]byte, 16)
	be.PutUint64(low, below)
	be.PutUint64(high, above)
	return low, high
}

// textPrefix returns the first code points of text.
func textPrefix(text []byte, length int) []byte {
	if len(text) <= length {
		return text
	}
	end := 0
	for ; length > 0 && end < len(text); length-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// textAbove returns valid UTF-8 that sorts after all text with the prefix, or nil if there is none.
func textAbove(prefix []byte) []byte {
	for len(prefix) > 0 {
		last, size := utf8.DecodeLastRune(prefix)
		prefix = prefix[:len(prefix)-size]
		if last == 0xD7FF {
			last = 0xDFFF // past the surrogates
		}
		if last < utf8.MaxRune {
			return utf8.AppendRune(bytes.Clone(prefix), last+1)
		}
	}
	return nil
}

// bytesAbove returns bytes that sort after all with the prefix, or nil if there are none.
func bytesAbove(prefix []byte) []byte {
	for i, p := range slices.Backward(prefix) {
		if p < 0xFF {
			return append(bytes.Clone(prefix[:i]), p+1)
		}
	}
	return nil
}
