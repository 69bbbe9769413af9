package decode

import "math"

// readDoublePortably is the quick way to a double at b[i:] that is spelled as JSON spells numbers. It gives
// the double's bits and its length, which is 0 where readNumber and appendNumber must take over.
func readDoublePortably(b []byte, i int) (bits int64, size int) {
	n, end := readNumber(b, i)
	if end < 0 || n.flags&(padded|bare) != 0 || n.flags&fractional == 0 && n.mant >= 1<<53 {
		return 0, 0
	}
	if f, ok := n.double(); ok {
		return int64(math.Float64bits(f)), end - i
	}
	return 0, 0
}
