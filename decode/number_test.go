package decode

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestTheQuickWayToADoubleAgreesWithStrconv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 3))
	quick := 0
	for i := range 150_000 {
		f := (r.Float64() - .5) * math.Pow10(r.IntN(100)-50)
		var text string
		switch i % 3 {
		case 0:
			text = strconv.FormatFloat(f, 'g', -1, 64)
		case 1:
			text = fmt.Sprintf("%.*f", r.IntN(12), (r.Float64()-.5)*math.Pow10(r.IntN(11)))
		default: // a hair from half-way between two doubles
			sum := new(big.Float).SetPrec(64).Add(big.NewFloat(f), big.NewFloat(math.Nextafter(f, 0)))
			text = sum.SetMantExp(sum, -1).Text('e', 16+r.IntN(3))
		}
		n, end := readNumber([]byte(text+`,"next":0}`[:r.IntN(10)]), 0)
		want, err := strconv.ParseFloat(text, 64)
		got, ok := n.double()
		if err != nil || end != len(text) || ok && math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("%s: got %v, ending at %d, want %v: %v", text, got, end, want, err)
		}
		if ok {
			quick++
		}
	}
	if quick < 100_000 {
		t.Errorf("only %d numbers took the quick way", quick)
	}
}

func TestVectorDoublesAgreeWithThePortableOnes(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 5))
	taken := 0
	for i := range 400_000 {
		var text []byte
		switch i % 4 {
		case 0:
			text = strconv.AppendFloat(nil, (r.Float64()-.5)*math.Pow10(r.IntN(36)-18), 'f', r.IntN(24)-1, 64)
		case 1: // a hair from half-way between two doubles
			f := r.Float64() * math.Pow10(r.IntN(20)-5)
			sum := new(big.Float).SetPrec(64).Add(big.NewFloat(f), big.NewFloat(math.Nextafter(f, 0)))
			text = sum.SetMantExp(sum, -1).Append(nil, 'g', 17+r.IntN(3))
		default:
			alphabet := []string{"0000123456789.-+eE,/:\xb0", "00000000000000000000019."}[i%2]
			for range r.IntN(40) {
				text = append(text, alphabet[r.IntN(len(alphabet))])
			}
		}
		// What follows the slice's end must not count.
		start := r.IntN(3)
		b := append(append([]byte("9.-"[:start]), text...), strings.Repeat(string("1.e,"[r.IntN(4)]), r.IntN(50))...)
		b = b[:start+len(text)]
		got, size := readDouble(b, start)
		if want, wantSize := readDoublePortably(b, start); got != want || size != wantSize {
			t.Fatalf("%q: got %x of %d bytes, want %x of %d", text, got, size, want, wantSize)
		}
		if size > 0 {
			taken++
			if want, _ := strconv.ParseFloat(string(text[:size]), 64); uint64(got) != math.Float64bits(want) {
				t.Fatalf("%q: got %v, want %v", text, math.Float64frombits(uint64(got)), want)
			}
		}
	}
	if taken < 150_000 {
		t.Errorf("only %d numbers took the quick way", taken)
	}
}
