// Package exact holds float sums as planes of integer digits, which add up to the same in any order
// and on any transport, and rounds them once.
package exact

import "math"

// A unit of digit plane p is worth 2^(DigitBits*p + LowestBit). Digits are signed, so a number has
// many forms.
const (
	DigitBits = 40
	LowestBit = -1100
	Planes    = 55
	// CarryBit bounds the digits that a kernel leaves in a partial: each is below 2^CarryBit in
	// magnitude, apart from a topmost one that takes only carries. The spare bits let partials be
	// added as plain int64s.
	CarryBit = 46
)

// A Sum is an array of unrounded sums. Each of its planes has Len bins, or is nil for all zeros.
type Sum struct {
	Len    int
	Digits [Planes][]int64
	// Rest is the remainder, which is added with ordinary rounding. It holds the NaNs and infinities, and whatever else did
	// not go into digits.
	Rest []float64
	// Inexact says that terms went into Rest because there was no memory for their digits.
	Inexact bool
}

// Add adds other, which has the same length and must not be used again, and carries.
func (s *Sum) Add(other *Sum) {
	for p, digits := range other.Digits {
		s.Digits[p] = addPlanes(s.Digits[p], digits)
	}
	s.Rest = addPlanes(s.Rest, other.Rest)
	s.Inexact = s.Inexact || other.Inexact
	s.Carry()
}

func addPlanes[T int64 | float64](dst, src []T) []T {
	if dst == nil {
		return src
	}
	for i, x := range src {
		dst[i] += x
	}
	return dst
}

// AddTerm adds x to one bin, without rounding.
func (s *Sum) AddTerm(bin int, x float64) {
	if !finite(x) {
		s.Rest = orZeros(s.Rest, s.Len)
		s.Rest[bin] += x
		return
	}
	lowest, digits := Split(x)
	for k, d := range digits {
		if d != 0 {
			s.Digits[lowest+k] = orZeros(s.Digits[lowest+k], s.Len)
			s.Digits[lowest+k][bin] += d
		}
	}
}

func orZeros[T int64 | float64](plane []T, n int) []T {
	if plane == nil {
		return make([]T, n)
	}
	return plane
}

// Carry brings every digit below the last plane to at most 2^(DigitBits-1) in magnitude, and drops
// the planes that are then all zeros.
func (s *Sum) Carry() {
	for p := range Planes - 1 {
		digits, above := s.Digits[p], s.Digits[p+1]
		var nonZero int64
		for i, d := range digits {
			digit, carry := balance(d)
			digits[i] = digit
			nonZero |= digit
			if carry != 0 {
				above = orZeros(above, s.Len)
				above[i] += carry
			}
		}
		if s.Digits[p+1] = above; nonZero == 0 {
			s.Digits[p] = nil
		}
	}
}

// balance leaves a digit in [-2^(DigitBits-1), 2^(DigitBits-1)). Unsigned digits would have a negative
// number fill every plane above its own.
func balance(d int64) (digit, carry int64) {
	carry = (d + 1<<(DigitBits-1)) >> DigitBits
	return d - carry<<DigitBits, carry
}

// Split returns the digits of a finite x, for three planes from lowest up.
func Split(x float64) (lowest int, digits [3]int64) {
	const mask = 1<<DigitBits - 1
	b := math.Float64bits(x)
	exponent := max(b>>52&0x7FF, 1)
	significand := b&math.MaxInt64 - (exponent-1)<<52 // with the implicit bit, except in subnormals
	position := exponent + (-1075 - LowestBit)
	shift := position % DigitBits
	upper := significand >> (DigitBits - shift)
	sign := int64(b)>>63 | 1
	return int(position / DigitBits), [3]int64{
		sign * int64(significand<<shift&mask), sign * int64(upper&mask), sign * int64(upper>>DigitBits),
	}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
