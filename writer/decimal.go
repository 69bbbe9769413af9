package writer

import (
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// decimalWidth is the fewest bytes that hold every signed number of so many digits.
func decimalWidth(precision int) int {
	return int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}

func bigEndian(n decimal128.Num) (out [16]byte) {
	be.PutUint64(out[:], uint64(n.HighBits()))
	be.PutUint64(out[8:], n.LowBits())
	return out
}

// fromBigEndian reads a two's complement number of up to 16 bytes.
func fromBigEndian(b []byte) decimal128.Num {
	full := bigEndian(decimal128.FromI64(int64(int8(b[0]) >> 7)))
	copy(full[16-len(b):], b)
	return decimal128.New(int64(be.Uint64(full[:])), be.Uint64(full[8:]))
}

// shortest drops the leading bytes that only repeat the sign: the form that Iceberg hashes and stores in bounds.
func shortest(b []byte) []byte {
	for len(b) > 1 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	return b
}

// floorDecimal rounds down to a multiple of width.
func floorDecimal(n decimal128.Num, width uint64) decimal128.Num {
	abs := n.Abs()
	rest := bits.Rem64(uint64(abs.HighBits()), abs.LowBits(), width)
	if n.Sign() < 0 && rest != 0 {
		rest = width - rest
	}
	return n.Sub(decimal128.FromU64(rest))
}
