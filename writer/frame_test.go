package writer

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	kzstd "github.com/klauspost/compress/zstd"
)

// somePage is levels, then stretches of counters, noise, text and zeros.
func somePage(r *rand.Rand) []byte {
	page, word := make([]byte, 8+r.IntN(20)), r.Uint64()
	for range 1 + r.IntN(4) {
		kind, step := r.IntN(6), uint64(1)<<r.IntN(44)
		for range r.IntN(1 << r.IntN(15)) {
			switch word += r.Uint64N(step + 1); kind {
			case 0:
				page = le.AppendUint64(page, r.Uint64())
			case 1:
				page = fmt.Appendf(page, "%x", r.Uint32())
			case 2:
				page = le.AppendUint64(page, 0)
			default:
				page = le.AppendUint64(page, word)
			}
		}
	}
	return page
}

func TestEveryWayOfFramingDecodes(t *testing.T) {
	decoder, err := kzstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	var f framer
	for seed := range uint64(400) {
		page := somePage(rand.New(rand.NewPCG(seed, 1)))
		for _, s := range shortcuts {
			f.frame(page, s.effort)
			if got, err := decoder.DecodeAll(f.out, nil); err != nil || !bytes.Equal(got, page) {
				t.Fatalf("seed %d, effort %d: %d bytes came back as %d: %v", seed, s.effort, len(page), len(got), err)
			}
		}
	}
}

func TestPagesGetTheLeastEffortThatKeepsThemSmall(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for want, value := range map[effort]func(i int) uint64{
		stored:  func(int) uint64 { return r.Uint64() },
		strided: func(i int) uint64 { return uint64(1_772_323_200_000_000 + 1000*i + r.IntN(1000)) },
		coded:   func(int) uint64 { return r.Uint64() & 0x1f1f1f1f1f1f1f1f },
		matched: func(i int) uint64 { return uint64(i%100) * 0x9E3779B97F4A7C15 },
	} {
		var page []byte
		for i := range 20_000 {
			page = le.AppendUint64(page, value(i))
		}
		var c compressor
		var h habit
		if err := c.compress((&properties{}).codec(), page, &h); err != nil || effort(h.effort.Load()) != want {
			t.Errorf("effort %d, want %d: %v", h.effort.Load(), want, err)
		}
	}
}
