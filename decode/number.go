package decode

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// A number is mant × 10^exp.
type number struct {
	mant  uint64
	exp   int
	flags numberFlags
}

type numberFlags uint8

const (
	negative numberFlags = 1 << iota
	// fractional numbers are written with a point or an exponent.
	fractional
	// overlong numbers have more digits than mant can hold, so only their text counts.
	overlong
	// padded numbers begin with a plus sign or a needless zero, as codes do.
	padded
	// bare numbers have digits on one side of the point only.
	bare
)

var (
	pow10 = powers[uint64](10, 19)
	pow5  = powers[uint64](5, 27)
	// Those up to 10^22 are exact.
	floatPow10 = powers[float64](10, 27)
)

func powers[T uint64 | float64](base T, last int) (table [32]T) {
	table[0] = 1
	for i := 1; i <= last; i++ {
		table[i] = table[i-1] * base
	}
	return table
}

func isDigit(b byte) bool { return b-'0' <= 9 }

// readDigits appends the digits at b[i:] to mant, up to eight at a time, and returns their end.
func readDigits(b []byte, i int, mant uint64) (uint64, int) {
	for i+8 <= len(b) {
		w := word(b, i) ^ ones*'0'
		n := bits.TrailingZeros64((w+ones*0x76|w)&highs) >> 3
		// Shifting drops what follows the digits; three products then join ones, pairs and fours.
		w = w << (uint(32-4*n) & 63) << (uint(32-4*n) & 63)
		w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
		w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
		mant = mant*pow10[n&15] + w*(10000<<32+1)>>32
		if n < 8 {
			return mant, i + n
		}
		i += 8
	}
	for ; i < len(b) && isDigit(b[i]); i++ {
		mant = mant*10 + uint64(b[i]-'0')
	}
	return mant, i
}

// readNumber reads the number at b[i:] and returns its end, or -1 if there is none.
func readNumber(b []byte, i int) (number, int) {
	var n number
	if i < len(b) && b[i] < '.' {
		switch b[i] {
		case '-':
			n.flags = negative
		case '+':
			n.flags = padded
		default:
			return n, -1
		}
		i++
	}
	start := i
	n.mant, i = readDigits(b, i, 0)
	digits := i - start
	if digits > 1 && b[start] == '0' {
		n.flags |= padded
	}
	if i < len(b) && b[i] == '.' {
		point := i + 1
		n.mant, i = readDigits(b, point, n.mant)
		n.flags |= fractional
		if digits == 0 || i == point {
			n.flags |= bare
		}
		n.exp = point - i
		digits += i - point
	}
	if digits == 0 {
		return n, -1
	}
	if digits > 19 {
		for ; start < i && (b[start] == '0' || b[start] == '.'); start++ {
			if b[start] == '0' {
				digits--
			}
		}
		if digits > 19 {
			n.flags |= overlong
		}
	}
	if i < len(b) && b[i]|0x20 == 'e' {
		var exp int
		exp, i = readExponent(b, i+1)
		n.exp += exp
		n.flags |= fractional
	}
	return n, i
}

func readExponent(b []byte, i int) (exp, end int) {
	sign := 1
	if i < len(b) && (b[i] == '-' || b[i] == '+') {
		if b[i] == '-' {
			sign = -1
		}
		i++
	}
	start := i
	for ; i < len(b) && isDigit(b[i]); i++ {
		exp = min(exp*10+int(b[i]-'0'), 1<<30)
	}
	if i == start {
		return 0, -1
	}
	return sign * exp, i
}

// double rounds correctly, or reports that strconv must do it.
func (n number) double() (f float64, ok bool) {
	switch {
	case n.flags&overlong != 0 || n.exp > 0 || n.exp < -27:
		return 0, false
	case n.mant == 0 || n.mant < 1<<53 && n.exp >= -22:
		// Both operands are exact, so the quotient is rounded once.
		f = float64(int64(n.mant)) / floatPow10[-n.exp&31]
	default:
		// 10^k is 5^k × 2^k. One long division by 5^k gives 63 or 64 exact bits, and a remainder
		// that breaks ties.
		divisor := pow5[-n.exp&31]
		up, down := bits.LeadingZeros64(n.mant), bits.LeadingZeros64(divisor)
		mant := n.mant << (up & 63)
		q, rest := bits.Div64(mant>>1, mant<<63, divisor<<(down&63))
		sticky := q & 1
		if rest != 0 {
			sticky = 1
		}
		f = float64(int64(q>>1|sticky)) * math.Float64frombits(uint64(1023+down-up-62+n.exp)<<52)
	}
	return math.Float64frombits(math.Float64bits(f) | uint64(n.flags&negative)<<63), true
}

// parse is the slow way to a float. It refuses a number that would become infinite or zero.
func (n number) parse(text []byte, size int) (float64, bool) {
	f, err := strconv.ParseFloat(view(text), size)
	return f, err == nil && (f != 0 || n.mant == 0 && n.flags&overlong == 0)
}

const causeDigits = "has more digits after the point than the column holds"

// scaled gives the number times 10^scale, if that is a whole number of 38 digits at most.
func (n number) scaled(text []byte, scale int) (v decimal128.Num, cause string) {
	var hi, lo uint64
	if exp := n.exp + scale; n.flags&overlong == 0 && exp >= 0 && exp <= 18 {
		hi, lo = bits.Mul64(n.mant, pow10[exp])
	} else if hi, lo, cause = scaleDigits(text, exp); cause != "" {
		return v, cause
	}
	v = decimal128.New(int64(hi), lo)
	if n.flags&negative != 0 {
		v = v.Negate()
	}
	return v, ""
}

// scaleDigits multiplies the digits of a number's text, read as one integer, by 10^exp.
func scaleDigits(text []byte, exp int) (hi, lo uint64, cause string) {
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		text = text[:e]
	}
	text = bytes.TrimLeft(text, "+-0.")
	if len(text) == 0 {
		return 0, 0, ""
	}
	for last := text[len(text)-1]; last == '0' || last == '.'; last = text[len(text)-1] {
		if text = text[:len(text)-1]; last == '0' {
			exp++
		}
	}
	if exp < 0 {
		return 0, 0, causeDigits
	}
	if len(text)-bytes.Count(text, []byte{'.'})+exp > 38 {
		return 0, 0, causeRange
	}
	for i := range len(text) + exp {
		digit := uint64(0)
		if i < len(text) {
			if text[i] == '.' {
				continue
			}
			digit = uint64(text[i] - '0')
		}
		over, low := bits.Mul64(lo, 10)
		low, carry := bits.Add64(low, digit, 0)
		hi, lo = hi*10+over+carry, low
	}
	return hi, lo, ""
}

func fitsLong(v decimal128.Num) bool { return v.HighBits() == int64(v.LowBits())>>63 }

// appendNumber appends n, which was read from text, to a numeric column.
func (c *column) appendNumber(n number, text []byte) error {
	if c.kind == kindDouble || c.kind == kindFloat {
		return c.appendRounded(n, text)
	}
	v, cause := n.scaled(text, c.scale)
	switch low := int64(v.LowBits()); {
	case cause == causeDigits && c.kind != kindDecimal:
		return c.refuse(text, "is not a whole number")
	case cause != "":
		return c.refuse(text, cause)
	case c.kind == kindLong && fitsLong(v):
		c.push64(low)
	case c.kind == kindInt && fitsLong(v) && low == int64(int32(low)):
		c.push32(int32(low))
	case c.kind == kindDecimal && v.FitsInPrecision(int32(c.size)):
		c.pushDecimal(v)
	default:
		return c.refuse(text, causeRange)
	}
	return nil
}

func (c *column) pushDecimal(v decimal128.Num) {
	c.w64 = append(c.w64, int64(v.LowBits()), v.HighBits())
	c.n++
}

// appendRounded takes the nearest float for a fraction, but never changes an integer.
func (c *column) appendRounded(n number, text []byte) error {
	f, ok := n.double()
	size, exactBelow := 64, uint64(1)<<53
	if c.kind == kindFloat {
		// Rounding twice goes wrong only from exactly half-way between two floats.
		size, exactBelow, ok = 32, 1<<24, ok && math.Float64bits(f)&(1<<29-1) != 1<<28
	}
	if !ok {
		if f, ok = n.parse(text, size); !ok {
			return c.refuse(text, causeRange)
		}
	}
	if n.flags&fractional == 0 && (n.mant > exactBelow || n.flags&overlong != 0) && !spells(text, f, size) {
		return c.refuse(text, "is an integer that the column cannot hold exactly")
	}
	c.pushFloat(f)
	return nil
}

// spells reports whether an integer is f's exact value, or the shortest way to write f.
func spells(integer []byte, f float64, size int) bool {
	var buf [48]byte
	integer, f = bytes.TrimLeft(integer, "+-0"), math.Abs(f)
	return bytes.Equal(integer, strconv.AppendFloat(buf[:0], f, 'f', -1, size)) ||
		bytes.Equal(integer, strconv.AppendFloat(buf[:0], f, 'f', 0, size))
}
