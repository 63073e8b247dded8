package reduce

import (
	"math"
	"slices"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
)

// Moments accumulates a count, a mean and a variance in float64. The zero value
// is empty. It keeps deviations from the mean, so a spread that is tiny beside
// the mean does not cancel away.
//
// With no values, the mean and variance are NaN. A NaN or an infinity makes the
// variance NaN, and the mean what a plain sum would be.
type Moments struct {
	count         int64
	mean, meanLow float64 // of the finite values, in twice the precision
	squares       float64 // sum of squared deviations from the mean
	nonFinite     float64 // sum of the other values
}

// MomentsOf returns the moments of xs. It is faster than adding them one by one.
func MomentsOf[T Number](xs []T) *Moments {
	m := new(Moments)
	if elem.IsHalf[T]() {
		addHalfMoments(m, xs)
		return m
	}
	for block := range slices.Chunk(xs, momentsBlock) {
		addBlock(m, block)
	}
	return m
}

// momentsBlock is few enough values to stay in the first-level cache between two passes.
const momentsBlock = 512

// addBlock finds the mean and then the deviations from it, and corrects both for the mean's rounding.
func addBlock[T Number](m *Moments, block []T) {
	var sum, residual, squares float64
	for _, x := range block {
		sum += float64(x)
	}
	n := float64(len(block))
	mean := sum / n
	for _, x := range block {
		d := float64(x) - mean
		residual += d
		squares += d * d
	}
	if isFinite(squares) {
		low := residual / n
		m.merge(Moments{count: int64(len(block)), mean: mean, meanLow: low, squares: max(0, squares-residual*low)})
		return
	}
	for _, x := range block {
		m.Add(float64(x))
	}
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// Add takes in one value.
func (m *Moments) Add(x float64) {
	if isFinite(x) {
		m.merge(Moments{count: 1, mean: x})
	} else {
		m.merge(Moments{count: 1, nonFinite: x})
	}
}

// Merge takes in the values that other has seen. It never fails.
func (m *Moments) Merge(other *Moments) error {
	m.merge(*other)
	return nil
}

// merge is the pairwise update of Chan, Golub and LeVeque.
func (m *Moments) merge(o Moments) {
	if o.count > m.count {
		*m, o = o, *m // moving the mean of the larger part loses least
	}
	if o.count == 0 {
		return
	}
	share := float64(o.count) / float64(m.count+o.count)
	if delta := (o.mean - m.mean) + (o.meanLow - m.meanLow); isFinite(2 * delta) {
		m.mean, m.meanLow = vec.TwoSum(m.mean, m.meanLow+delta*share)
		m.squares += o.squares + delta*share*delta*float64(m.count)
	} else {
		m.mean, m.meanLow, m.squares = m.mean*(1-share)+o.mean*share, 0, math.Inf(1)
	}
	m.count += o.count
	m.nonFinite += o.nonFinite
}

// Count returns the number of values.
func (m *Moments) Count() int64 { return m.count }

// Mean returns the arithmetic mean.
func (m *Moments) Mean() float64 {
	switch {
	case m.count == 0:
		return math.NaN()
	case m.nonFinite != 0:
		return m.nonFinite
	default:
		return m.mean + m.meanLow
	}
}

// Variance returns the population variance, whose divisor is the count.
func (m *Moments) Variance() float64 { return m.variance(m.count) }

// SampleVariance returns the unbiased variance, whose divisor is the count less
// one. It is NaN for fewer than two values.
func (m *Moments) SampleVariance() float64 { return m.variance(m.count - 1) }

// StandardError returns the estimated standard deviation of the mean.
func (m *Moments) StandardError() float64 { return math.Sqrt(m.SampleVariance() / float64(m.count)) }

func (m *Moments) variance(divisor int64) float64 {
	if divisor < 1 || m.nonFinite != 0 {
		return math.NaN()
	}
	return m.squares / float64(divisor)
}

// Mean returns the mean of xs, or [ErrEmpty]. Each value counts the same, so for
// the mean of items in batches of unequal size, merge their [Moments].
func Mean[T Number](xs []T) (float64, error) {
	if len(xs) == 0 {
		return 0, ErrEmpty
	}
	return MomentsOf(xs).Mean(), nil
}

// Variance returns the population variance of xs, or [ErrEmpty].
func Variance[T Number](xs []T) (float64, error) {
	if len(xs) == 0 {
		return 0, ErrEmpty
	}
	return MomentsOf(xs).Variance(), nil
}
