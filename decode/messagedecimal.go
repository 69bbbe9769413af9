package decode

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// smallUnscaled reads a big-endian two's complement integer, if it has 16 bytes at most.
func smallUnscaled(b []byte) (decimal128.Num, bool) {
	if len(b) == 0 || len(b) > 16 {
		return decimal128.Num{}, false
	}
	hi := int64(int8(b[0]) >> 7)
	lo := uint64(hi)
	for _, digit := range b {
		hi, lo = hi<<8|int64(lo>>56), lo<<8|uint64(digit)
	}
	// The least number of all has no absolute value.
	return decimal128.New(hi, lo), hi != math.MinInt64
}

// spellUnscaled writes such an integer of any length, times 10^-scale.
func spellUnscaled(dst, b []byte, scale int) ([]byte, error) {
	const longest = 1 << 10 // writing more digits takes more than linear time
	if len(b) == 0 || len(b) > longest {
		return dst, errors.New("a decimal must have between 1 and " + strconv.Itoa(longest) + " bytes")
	}
	if n, ok := smallUnscaled(b); ok {
		return spellDecimal(dst, n, scale), nil
	}
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	if scale < 0 || scale > longest {
		return fmt.Appendf(dst, "%de%d", n, -scale), nil
	}
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return append(dst, new(big.Rat).SetFrac(n, divisor).FloatString(scale)...), nil
}

// spellScaled writes Debezium's {"scale": 2, "value": "BNI="} as 12.34.
func spellScaled(dst, object []byte) ([]byte, error) {
	var scale, unscaled []byte
	bad := eachItem(object, func(name, value []byte) error {
		switch string(name) {
		case "scale":
			scale = value
		case "value":
			unscaled = value
		}
		return nil
	})
	n, err := strconv.ParseInt(view(scale), 10, 32)
	if bad != nil || err != nil || at(unscaled, 0) != '"' {
		return dst, errors.New("the decimal " + excerpt(view(object)) + " lacks its scale or its value")
	}
	return spellBase64Decimal(dst, unscaled, int(n))
}

func spellBase64Decimal(dst, quoted []byte, scale int) ([]byte, error) {
	var p parser
	var unquoted []byte
	var buf [32]byte
	text, end := p.text(quoted, 0, &unquoted)
	unscaled, err := base64.StdEncoding.AppendDecode(buf[:0], text)
	if end < 0 || err != nil {
		return dst, errors.New("the decimal " + excerpt(view(quoted)) + " is not base64")
	}
	return spellUnscaled(dst, unscaled, scale)
}
