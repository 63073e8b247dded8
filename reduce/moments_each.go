package reduce

import "github.com/fanfold/fanfold/internal/elem"

// ElementMoments accumulates [Moments] for each index of rows of equal length.
// The zero value is empty, and takes its length from the first row.
type ElementMoments[T Number] struct {
	elements []Moments // nil until the first row
}

// Add takes in one row.
func (e *ElementMoments[T]) Add(row []T) error {
	if err := e.fit(len(row)); err != nil {
		return err
	}
	if elem.IsHalf[T]() {
		addHalfRow(e.elements, row)
		return nil
	}
	for i, x := range row {
		e.elements[i].Add(float64(x))
	}
	return nil
}

// Merge takes in the rows that other has seen.
func (e *ElementMoments[T]) Merge(other *ElementMoments[T]) error {
	if other.elements == nil {
		return nil
	}
	if err := e.fit(other.Len()); err != nil {
		return err
	}
	for i, m := range other.elements {
		e.elements[i].merge(m)
	}
	return nil
}

func (e *ElementMoments[T]) fit(length int) error {
	if e.elements == nil {
		e.elements = make([]Moments, length)
	}
	return checkLength(length, e.Len())
}

// Len returns the length of a row.
func (e *ElementMoments[T]) Len() int { return len(e.elements) }

// At returns a copy of the moments at index i. It panics if i is out of range.
func (e *ElementMoments[T]) At(i int) *Moments { return new(e.elements[i]) }

// MeanEach returns the mean at each index of rows of equal length, or [ErrEmpty].
func MeanEach[S ~[]T, T Number](rows []S) ([]float64, error) {
	return statisticEach(rows, (*Moments).Mean)
}

// VarianceEach returns the population variance at each index of rows of equal length, or [ErrEmpty].
func VarianceEach[S ~[]T, T Number](rows []S) ([]float64, error) {
	return statisticEach(rows, (*Moments).Variance)
}

func statisticEach[S ~[]T, T Number](rows []S, statistic func(*Moments) float64) ([]float64, error) {
	if len(rows) == 0 {
		return nil, ErrEmpty
	}
	if err := checkRows(rows); err != nil {
		return nil, err
	}
	var e ElementMoments[T]
	for _, row := range rows {
		_ = e.Add(row) // the lengths are checked
	}
	result := make([]float64, e.Len())
	for i := range result {
		result[i] = statistic(&e.elements[i])
	}
	return result, nil
}
