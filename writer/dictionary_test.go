package writer

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestDictionariesNumberValuesInOrderOfFirstSight(t *testing.T) {
	available := vectorSpans
	defer func() { vectorSpans = available }()
	var d dictionary
	for seed := range uint64(120) {
		r := rand.New(rand.NewPCG(seed, 2))
		vectorSpans = available && seed%2 == 0
		width, distinct := []int{0, 4, 8}[seed%3], 1+r.IntN(1<<r.IntN(13))
		want := map[string]int32{}
		d.reset()
		for range 4 {
			var v vector
			var values []string
			for range r.IntN(2000) {
				n := r.IntN(distinct)
				value := string(arrow.GetBytes([]int64{int64(n)})[:width])
				if width == 0 && n > 0 {
					// Texts of every length around a vector's, which differ in one byte or by a trailing zero.
					value = strings.Repeat("\x00", n%140) + string(rune(n/140)) + strings.Repeat("x", n%3*30)
				}
				v.starts, v.data = append(v.starts, int32(len(v.data))), append(v.data, value...)
				v.ends, values = append(v.ends, int32(len(v.data))), append(values, value)
			}
			numbers := make([]int32, len(values))
			d.number(&v, width, numbers)
			for i, value := range values {
				if _, known := want[value]; !known {
					want[value] = int32(len(want))
				}
				if entry := string(d.entry(numbers[i], width)); numbers[i] != want[value] || !strings.HasSuffix(entry, value) {
					t.Fatalf("seed %d: %q has the number %d and the entry %q, want %d", seed, value, numbers[i], entry, want[value])
				}
			}
		}
	}
}
