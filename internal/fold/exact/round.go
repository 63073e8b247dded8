package exact

import (
	"math"
	"math/bits"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/hostpool"
)

// A format is a binary floating-point type of IEEE 754.
type format struct {
	precision, bias     int
	sign, infinity, nan uint64
}

var (
	binary32 = format{precision: 24, bias: 127, sign: 1 << 31, infinity: 0x7F800000, nan: elem.Float32.NaN()}
	binary64 = format{precision: 53, bias: 1023, sign: 1 << 63, infinity: 0x7FF << 52, nan: elem.Float64.NaN()}
)

// Round writes the sums to dst as float32s or float64s, each rounded once, with ties to even. An
// exact zero is +0, and every NaN has the same bits.
func (s *Sum) Round(dtype elem.Type, dst []byte) {
	if dtype == elem.Float32 {
		roundAll(s, &binary32, elem.View[uint32](dst))
	} else {
		roundAll(s, &binary64, elem.View[uint64](dst))
	}
}

func roundAll[B uint32 | uint64](s *Sum, f *format, dst []B) {
	var inUse []int
	for p, digits := range s.Digits {
		if digits != nil {
			inUse = append(inUse, p)
		}
	}
	const block = 16 << 10
	hostpool.For((len(dst)+block-1)/block, func(b int) {
		var n number
		for i := b * block; i < min((b+1)*block, len(dst)); i++ {
			var rest float64
			if s.Rest != nil {
				rest = s.Rest[i]
			}
			if len(inUse) == 0 || !finite(rest) {
				dst[i] = B(f.convert(rest))
				continue
			}
			n.lo, n.hi = inUse[0], inUse[len(inUse)-1]+1
			for _, p := range inUse {
				n.digits[p] = s.Digits[p][i]
			}
			if rest != 0 {
				n.add(rest)
			}
			dst[i] = B(n.round(f))
			clear(n.digits[n.lo:n.hi])
		}
	})
}

// A number is one bin's digits. They are zero outside planes lo up to hi, so that the work follows
// the number of planes in use.
type number struct {
	digits [Planes + 1]int64
	lo, hi int
}

func (n *number) add(x float64) {
	lowest, digits := Split(x)
	for k, d := range digits {
		n.digits[lowest+k] += d
	}
	n.lo, n.hi = min(n.lo, lowest), max(n.hi, lowest+len(digits))
}

// digit returns 0 below the lowest plane.
func (n *number) digit(p int) int64 {
	if p < 0 {
		return 0
	}
	return n.digits[p]
}

func (n *number) round(f *format) uint64 {
	var carry int64
	for p := n.lo; p < n.hi; p++ {
		n.digits[p], carry = balance(n.digits[p] + carry)
	}
	top := n.hi
	n.digits[top] = carry
	n.hi++
	for n.digits[top] == 0 {
		if top == n.lo {
			return 0
		}
		top--
	}

	// Balanced digits have the sign of the first that is not zero. The leading three make 79 bits
	// or more, so only the sign of those below them matters.
	sign := n.digits[top]>>63 | 1
	var tail int64
	for p := top - 3; p >= n.lo && tail == 0; p-- {
		tail = sign * n.digits[p]
	}
	const mask = 1<<DigitBits - 1
	low := sign*n.digit(top-2) + tail>>63
	middle := sign*n.digit(top-1) + low>>DigitBits
	high := sign*n.digits[top] + middle>>DigitBits
	hi := uint64(high<<(2*DigitBits-64) | middle&mask>>(64-DigitBits))
	lo := uint64(middle<<DigitBits | low&mask)

	zeros := bits.LeadingZeros64(hi)
	leading := hi<<zeros | lo>>(64-zeros) | min(lo<<zeros|uint64(tail), 1)
	return uint64(sign)&f.sign | f.pack(leading, LowestBit+(top-2)*DigitBits+127-zeros)
}

// pack rounds a magnitude whose first bit is set and worth 2^exponent. Its last bit stands for all
// that were cut off.
func (f *format) pack(leading uint64, exponent int) uint64 {
	biased := max(exponent+f.bias, 1)
	drop := 64 - f.precision + biased - (exponent + f.bias) // more for a subnormal
	if drop > 64 {
		return 0
	}
	kept, dropped := leading>>drop, leading<<(64-drop)
	_, up := bits.Add64(dropped, 1<<63-1, kept&1)
	return min(uint64(biased-1)<<(f.precision-1)+kept+up, f.infinity)
}

// convert rounds a float64 that has no digits to add.
func (f *format) convert(x float64) uint64 {
	switch {
	case x == 0:
		return 0
	case math.IsNaN(x):
		return f.nan
	case f == &binary32:
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}
