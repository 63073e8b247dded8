package reduce

import (
	"slices"

	"golang.org/x/exp/constraints"

	"github.com/fanfold/fanfold/internal/fold/vec"
)

// ElementSums is an [ExactSum] for each index of rows of equal length. The zero
// value is empty, and takes its length from the first row.
//
// Time and memory grow with the spread of magnitudes within one index. Long rows
// take 16 to 24 bytes an element for most data, and 8 more for each further 13 decades or so.
type ElementSums[T constraints.Float] struct {
	length int
	// Element i is exactly outliers[i] plus every j-th value of limbs and staged,
	// where j%length == i. limbs[0][j] is -0 for as long as its terms are.
	limbs    [][]float64
	staged   []T                 // short rows, gathered into one as long as a limb
	outliers map[int]*fixedPoint // terms too large for limbs, and NaNs
}

// stagedRows is the elements in one step of the vector kernel, so that gathered rows leave it no tail.
const stagedRows = 16

// Add adds one row.
func (s *ElementSums[T]) Add(row []T) error {
	if s.limbs == nil || len(row) != s.length {
		if err := s.fit(len(row)); err != nil {
			return err
		}
	}
	if s.staged != nil {
		if s.staged = append(s.staged, row...); len(s.staged) < cap(s.staged) {
			return nil
		}
		row, s.staged = s.staged, s.staged[:0]
	}
	s.limbs = vec.AddExact(s.limbs, row, s.addOutlier)
	return nil
}

// Merge adds the rows that other has seen.
func (s *ElementSums[T]) Merge(other *ElementSums[T]) error {
	if other.limbs == nil {
		return nil
	}
	if err := s.fit(other.length); err != nil {
		return err
	}
	if s == other {
		other, _ = Merge(nil, other) // a copy, which cannot fail
	}
	for i, f := range other.outliers {
		s.outlier(i).merge(*f)
	}
	for level, limb := range other.limbs {
		s.addLimb(level, limb)
	}
	for rows := other.staged; len(rows) > 0; rows = rows[s.length:] {
		_ = s.Add(rows[:s.length]) // the length is checked
	}
	return nil
}

// addLimb adds a limb of other sums. Lower limbs hold zeros that are not terms, and must not touch
// the sign of the first.
func (s *ElementSums[T]) addLimb(level int, limb []float64) {
	from := min(level, 1)
	s.limbs = append(s.limbs[:from], vec.AddExact(s.limbs[from:], limb, s.addOutlier)...)
}

func (s *ElementSums[T]) fit(length int) error {
	if s.limbs == nil {
		s.length = length
		width := length
		if length < shortRow && length%stagedRows != 0 {
			width *= stagedRows
			s.staged = make([]T, 0, width)
		}
		s.limbs = [][]float64{slices.Repeat([]float64{negativeZero}, width), make([]float64, width)}
	}
	return checkLength(length, s.length)
}

func (s *ElementSums[T]) outlier(i int) *fixedPoint {
	if s.outliers == nil {
		s.outliers = map[int]*fixedPoint{}
	}
	if s.outliers[i] == nil {
		s.outliers[i] = new(fixedPoint)
	}
	return s.outliers[i]
}

func (s *ElementSums[T]) addOutlier(j int, x float64) { addTerms(s.outlier(j%s.length), []float64{x}) }

// Len returns the length of a row.
func (s *ElementSums[T]) Len() int { return s.length }

// Values returns each sum, rounded as [ExactSum.Value] does. No rows give nil.
func (s *ElementSums[T]) Values() []T {
	if s.limbs == nil {
		return nil
	}
	values := make([]T, s.length)
	var terms []float64
	for i := range values {
		terms = terms[:0]
		for level, limb := range s.limbs {
			for j := i; j < len(limb); j += s.length {
				if level == 0 || limb[j] != 0 {
					terms = append(terms, limb[j])
				}
			}
		}
		for j := i; j < len(s.staged); j += s.length {
			terms = append(terms, float64(s.staged[j]))
		}
		values[i] = roundTerms[T](terms, s.outliers[i])
	}
	return values
}

func roundTerms[T constraints.Float](terms []float64, outliers *fixedPoint) T {
	if outliers == nil && len(terms) == 1 {
		return T(terms[0])
	}
	if outliers == nil && len(terms) == 2 {
		// The float64 sum is the answer if narrowing does not round it again.
		if sum := terms[0] + terms[1]; float64(T(sum)) == sum {
			return T(sum)
		}
	}
	var f fixedPoint
	if outliers != nil {
		f = *outliers
	}
	addTerms(&f, terms)
	return round[T](f)
}
