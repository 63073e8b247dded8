package reduce

import (
	"math"
	"math/bits"

	"golang.org/x/exp/constraints"
)

const (
	digitBits = 32
	digitMask = 1<<digitBits - 1
	// lowestBit is the exponent of bit 0, chosen so that a float64's biased
	// exponent is the position of its last bit.
	lowestBit = -1075
	// A term changes a digit by at most 2^52, so this many cannot overflow one.
	termsPerCarry = 2000
)

// fixedPoint is a number wide enough for the sum of 2^63 float64s. Its digits
// have spare bits, so that carries can wait (Neal's small superaccumulator).
type fixedPoint struct {
	digits    [68]int64
	pending   int     // terms since the last carry
	nonFinite float64 // sum of the NaNs and infinities
	signs     uint8   // bit 0: a term had no sign bit; bit 1: a term had one
}

const onlyNegative = 2

func addTerms[T constraints.Float](f *fixedPoint, xs []T) {
	for len(xs) > 0 {
		if f.pending == termsPerCarry {
			f.carry()
		}
		n := min(len(xs), termsPerCarry-f.pending)
		var signSum int64
		for _, x := range xs[:n] {
			b := math.Float64bits(float64(x))
			exponent := b >> 52 & 0x7FF
			if exponent == 0x7FF {
				f.nonFinite += float64(x)
				continue
			}
			// This leaves the implicit bit, except in zeros and subnormals.
			position := max(exponent, 1)
			significand := int64(b&math.MaxInt64 - (position-1)<<52)
			sign := int64(b) >> 63
			signSum += sign
			significand = significand ^ sign - sign
			i, shift := position/digitBits%64, position%digitBits
			f.digits[i] += significand << shift & digitMask
			f.digits[i+1] += significand >> (digitBits - shift)
		}
		if signSum != -int64(n) {
			f.signs |= 1
		}
		if signSum != 0 {
			f.signs |= 2
		}
		f.pending += n
		xs = xs[n:]
	}
}

// carry leaves every digit in [0, 2^32) but the last, which takes the sign.
func (f *fixedPoint) carry() {
	var carry int64
	last := len(f.digits) - 1
	for i, d := range f.digits[:last] {
		d += carry
		f.digits[i], carry = d&digitMask, d>>digitBits
	}
	f.digits[last] += carry
	f.pending = 0
}

func (f *fixedPoint) merge(other fixedPoint) {
	if f.pending += other.pending + 1; f.pending > termsPerCarry {
		f.carry()
		other.carry()
		f.pending = 1
	}
	for i := range f.digits {
		f.digits[i] += other.digits[i]
	}
	f.nonFinite += other.nonFinite
	f.signs |= other.signs
}

func round[T constraints.Float](f fixedPoint) T {
	if math.IsNaN(f.nonFinite) {
		return T(math.NaN()) // the same bits, whichever NaN came first
	}
	if f.nonFinite != 0 {
		return T(f.nonFinite)
	}
	f.carry()
	top := len(f.digits) - 1
	negative := f.digits[top] < 0
	if negative {
		for i := range f.digits {
			f.digits[i] = -f.digits[i]
		}
		f.carry()
	}
	for top > 2 && f.digits[top] == 0 {
		top--
	}

	// Take the leading 62 bits, and set the last if any below them is set. The
	// conversion to T then rounds as it would the whole number. Scaling is exact
	// even to a subnormal, since every term is a multiple of the least T.
	hi, lo := uint64(f.digits[top]), uint64(f.digits[top-1])<<digitBits|uint64(f.digits[top-2])
	length := bits.Len64(lo)
	if hi != 0 {
		length = 64 + bits.Len64(hi)
	}
	drop := max(length-62, 0)
	leading, rest := hi<<(64-drop)|lo>>drop, lo<<(64-drop)
	for _, d := range f.digits[:top-2] {
		rest |= uint64(d)
	}
	leading |= min(rest, 1)
	magnitude := T(math.Ldexp(float64(T(int64(leading))), lowestBit+(top-2)*digitBits+drop))
	if negative || f.signs == onlyNegative {
		return -magnitude
	}
	return magnitude
}
