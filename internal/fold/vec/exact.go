package vec

import (
	"golang.org/x/exp/constraints"
)

// exactLimit bounds the terms that limbs take, so that 2^62 of them cannot overflow.
const exactLimit = 0x1p960

// AddExact adds xs[i] to the number limbs[0][i] + limbs[1][i] + ... with no
// rounding error: each limb takes a rounded sum and hands the error to the next.
// It returns limbs, with more appended if the last had an error to hand on.
//
// There must be a limb, and each must be as long as xs. NaNs, infinities and
// terms from 2^960 up are not added, but passed to outlier.
func AddExact[T constraints.Float](limbs [][]float64, xs []T, outlier func(i int, x float64)) [][]float64 {
	for _, limb := range limbs {
		if len(limb) != len(xs) {
			panic("vec: limbs and terms differ in length")
		}
	}
	_ = limbs[0]
	return addExact(limbs, xs, outlier)
}

// addExactPortable is the specification of the assembly kernel, for elements lo to hi.
func addExactPortable[T constraints.Float](limbs [][]float64, xs []T, lo, hi int, outlier func(int, float64)) [][]float64 {
	first := limbs[0]
	for i := lo; i < hi; i++ {
		x := float64(xs[i])
		if !(x < exactLimit && x > -exactLimit) {
			outlier(i, x)
			continue
		}
		first[i], x = TwoSum(first[i], x)
		for level := 1; x != 0; level++ {
			if level == len(limbs) {
				limbs = append(limbs, make([]float64, len(xs)))
			}
			limbs[level][i], x = TwoSum(limbs[level][i], x)
		}
	}
	return limbs
}

// TwoSum returns the rounded sum of a and b and, unless it overflows, exactly
// what the rounding lost.
func TwoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	fromB := sum - a
	return sum, (a - (sum - fromB)) + (b - fromB)
}
