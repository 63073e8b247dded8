package reduce

import (
	"math"
	"slices"
	"sync"

	"golang.org/x/exp/constraints"

	"github.com/fanfold/fanfold/internal/fold/vec"
)

// ExactSum is a sum with no rounding error until Value rounds it once, so it
// does not depend on the order or grouping of its terms. The zero value is empty.
// It takes about 560 bytes, however many terms it has.
type ExactSum[T constraints.Float] struct{ total fixedPoint }

// ExactSumOf returns the exact sum of xs.
func ExactSumOf[T constraints.Float](xs []T) *ExactSum[T] {
	s := new(ExactSum[T])
	s.Add(xs...)
	return s
}

// Add adds xs. One call with many is faster than many with one.
func (s *ExactSum[T]) Add(xs ...T) {
	if len(xs) >= longSlice && vec.Accelerated() {
		xs = addRows(&s.total, xs)
	}
	addTerms(&s.total, xs)
}

// Merge adds the terms of other. It never fails.
func (s *ExactSum[T]) Merge(other *ExactSum[T]) error {
	s.total.merge(other.total)
	return nil
}

// Value returns the sum rounded to the nearest T, ties to even. Finite terms give
// an infinity only if that rounding overflows. A NaN term, or infinities of both
// signs, give NaN. A zero is -0 only if there are terms and all are -0.
func (s *ExactSum[T]) Value() T { return round[T](s.total) }

var negativeZero = math.Copysign(0, -1)

const (
	// A long slice is summed as rows this wide, which the vector kernel can take.
	longRow = 64
	// longSlice is the length from which that repays adding up the limbs afterwards.
	longSlice = 4 * longRow
	// With more limbs than this, the terms are so far apart that the kernel is slower.
	maxLimbs = 10
)

var limbPool = sync.Pool{New: func() any { return &[][]float64{make([]float64, longRow)} }}

// addRows adds a prefix of xs to f, and returns the rest.
func addRows[T constraints.Float](f *fixedPoint, xs []T) []T {
	pooled := limbPool.Get().(*[][]float64)
	limbs := *pooled
	for i := range limbs[0] {
		limbs[0][i] = negativeZero
	}
	outlier := func(_ int, x float64) { addTerms(f, []float64{x}) }
	for ; len(xs) >= longRow && len(limbs) <= maxLimbs; xs = xs[longRow:] {
		limbs = vec.AddExact(limbs, xs[:longRow], outlier)
	}
	addTerms(f, limbs[0])
	for _, limb := range limbs[1:] {
		// A zero here is not a term, and must not decide the sign of a zero sum.
		if slices.ContainsFunc(limb, func(x float64) bool { return x != 0 }) {
			addTerms(f, limb)
			clear(limb)
		}
	}
	*pooled = limbs[:min(len(limbs), maxLimbs)]
	limbPool.Put(pooled)
	return xs
}
