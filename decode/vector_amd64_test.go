package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestVectorStringsAgreeWithThePortableOnes(t *testing.T) {
	defer func(have bool) { vectorStrings = have }(vectorStrings)
	have, r, valid := vectorStrings, rand.New(rand.NewPCG(3, 8)), 0
	good := []string{"a", "u", "0", " and ", "é", "世界", `\\`, `\\\\`, `\"`, `\/`, `\b`, `\n`, `\t`, `\ud83d\uDE42`, `\u0000`, `\u007f`, `\u0080`, `\u07FF`, `\u0800`, `\ud7ff`, `\ue000`}
	bad := []string{`\`, `"`, "\n", "\x1f", "\xee", "\\\xee", `\x`, `\u`, `\u1`, `\u12`, `\u123`, "\\u00\xb00", `\u00g0`, `\ud800`, `\udfff`}
	for range 100_000 {
		text := []byte{'"'}
		for range r.IntN(90) {
			switch n := r.IntN(200); {
			case n == 0:
				text = append(text, bad[r.IntN(len(bad))]...)
			case n < 60:
				text = fmt.Appendf(text, `\u%04x`, r.IntN(0xd800>>r.IntN(10)))
			default:
				text = append(text, good[r.IntN(len(good))]...)
			}
		}
		// What follows the slice's end must not count.
		if text = append(text, '"'); r.IntN(8) == 0 {
			text = text[:1+r.IntN(len(text))]
		}
		read := func(with bool) ([]byte, int, string) {
			var p parser
			vectorStrings = with
			got, end := p.text(text, 0, new([]byte))
			return got, end, fmt.Sprint(p.err)
		}
		got, end, cause := read(have)
		want, wantEnd, wantCause := read(false)
		if end != wantEnd || cause != wantCause || end >= 0 && !bytes.Equal(got, want) {
			t.Fatalf("%q: got %q to %d (%s), want %q to %d (%s)", text, got, end, cause, want, wantEnd, wantCause)
		}
		if end >= 0 {
			var standard string
			if valid++; json.Unmarshal(text[:end], &standard) != nil || standard != string(got) {
				t.Fatalf("%q: got %q, but encoding/json gives %q", text, got, standard)
			}
		}
	}
	if valid < 50_000 {
		t.Errorf("only %d strings were valid", valid)
	}
}
