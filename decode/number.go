package decode

import (
	"bytes"
	"math"
	"math/big"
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

var pow10 = func() (table [32]uint64) {
	table[0] = 1
	for i := 1; i <= 19; i++ {
		table[i] = table[i-1] * 10
	}
	return table
}()

func isDigit(b byte) bool { return b-'0' <= 9 }

// digitsAt gives the eight bytes at b[i:] with each digit turned into its value.
func digitsAt(b []byte, i int) uint64 { return word(b, i) ^ ones*'0' }

// countDigits counts the digits with which such a word begins.
func countDigits(w uint64) int { return bits.TrailingZeros64((w+ones*0x76|w)&highs) >> 3 }

// joinDigits gives the value of eight digits: three products join ones, pairs and fours.
func joinDigits(w uint64) uint64 {
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return w * (10000<<32 + 1) >> 32
}

// addDigits appends a word's first n digits, fewer than eight, to mant.
func addDigits(mant, w uint64, n int) uint64 {
	return mant*pow10[n&7] + joinDigits(w<<8<<(uint(56-8*n)&63))
}

// readDigits appends the digits at b[i:] to mant, up to eight at a time, and returns their end.
func readDigits(b []byte, i int, mant uint64) (uint64, int) {
	for ; i+8 <= len(b); i += 8 {
		w := digitsAt(b, i)
		if n := countDigits(w); n < 8 {
			return addDigits(mant, w, n), i + n
		}
		mant = mant*1e8 + joinDigits(w)
	}
	for ; i < len(b) && isDigit(b[i]); i++ {
		mant = mant*10 + uint64(b[i]-'0')
	}
	return mant, i
}

var signs = [256]struct {
	flags numberFlags
	size  uint8
}{'-': {negative, 1}, '+': {padded, 1}}

// readNumber reads the number at b[i:] and returns its end, or -1 if there is none.
func readNumber(b []byte, i int) (number, int) {
	// The sign takes no branch, since that of measurements cannot be predicted.
	sign := signs[at(b, i)]
	n := number{flags: sign.flags}
	i += int(sign.size)
	start, point := i, -1
	if i+9 <= len(b) {
		// Most numbers have their point, if any, in the first word, which is then read without it.
		w := digitsAt(b, i)
		count := countDigits(w)
		if b[i+count] == '.' && count < 8 {
			before := uint64(1)<<(uint(8*count)&63) - 1
			point, i = i+count, i+1
			w = w&before | digitsAt(b, i)&^before
			count = countDigits(w)
		}
		if count < 8 {
			n.mant, i = addDigits(0, w, count), i+count
		} else {
			n.mant, i = readDigits(b, i+8, joinDigits(w))
		}
	} else {
		n.mant, i = readDigits(b, i, 0)
	}
	if point < 0 && at(b, i) == '.' {
		point = i
		n.mant, i = readDigits(b, i+1, n.mant)
	}
	digits, whole := i-start, i-start
	if point >= 0 {
		digits, whole, n.exp = digits-1, point-start, point+1-i
		if n.flags |= fractional; whole == 0 || n.exp == 0 {
			n.flags |= bare
		}
	}
	if at(b, start) == '0' && whole > 1 {
		n.flags |= padded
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

// A widePower is a power of ten, rounded down to mant × 2^exp with the top bit of mant set.
type widePower struct {
	mant uint64
	exp  int
}

const widestPower = 64

// widePowers holds 10^n at widestPower+n.
var widePowers = func() (table [2*widestPower + 1]widePower) {
	one := big.NewFloat(1)
	for n, exact := 0, big.NewInt(1); n <= widestPower; n, exact = n+1, exact.Mul(exact, big.NewInt(10)) {
		power := new(big.Float).SetInt(exact)
		for place, ratio := range map[int][2]*big.Float{widestPower + n: {power, one}, widestPower - n: {one, power}} {
			f := new(big.Float).SetPrec(64).SetMode(big.ToZero).Quo(ratio[0], ratio[1])
			table[place].exp = f.MantExp(nil) - 64
			table[place].mant, _ = f.SetMantExp(f, -table[place].exp).Uint64()
		}
	}
	return table
}()

// double rounds correctly, or reports that strconv must do it. It takes the same steps for every
// number, since a branch on the count of digits is mispredicted half of the time.
func (n number) double() (f float64, ok bool) {
	if n.flags&overlong != 0 || uint(n.exp+widestPower) > 2*widestPower {
		return 0, false
	}
	sign := uint64(n.flags&negative) << 63
	if n.mant == 0 {
		return math.Float64frombits(sign), true
	}
	power, up := &widePowers[n.exp+widestPower], bits.LeadingZeros64(n.mant)
	product, _ := bits.Mul64(n.mant<<(up&63), power.mant)
	low := ^product >> 63
	// The true product is now less than 4 above this one, of which the top 53 bits are kept.
	// That settles the rounding, unless the half-way point is within reach.
	product <<= low
	exponent := uint64(1023+126+power.exp-up) - low
	return math.Float64frombits(sign | (exponent<<52 + (product>>10+1)>>1)), (product+3-1<<10)&(1<<11-1) > 3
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
	switch {
	case c.kind == kindDouble && (n.flags&fractional != 0 || n.mant < 1<<53):
		if f, ok := n.double(); ok {
			c.push64(int64(math.Float64bits(f)))
			return nil
		}
	case c.kind == kindLong && n.flags&(fractional|overlong) == 0 && n.mant <= math.MaxInt64:
		minus := int64(n.flags & negative)
		c.push64((int64(n.mant) ^ -minus) + minus)
		return nil
	}
	if c.kind == kindDouble || c.kind == kindFloat {
		return c.appendRounded(n, text)
	}
	return c.appendExact(n, text)
}

// appendExact takes a number only if an integer or decimal column holds it as it is.
func (c *column) appendExact(n number, text []byte) error {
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
		ok = ok && (f == 0 || math.Abs(f) >= 0x1p-126 && math.Abs(f) <= math.MaxFloat32)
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
