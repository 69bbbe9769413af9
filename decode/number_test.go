package decode

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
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
