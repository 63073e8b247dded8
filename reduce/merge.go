package reduce

import "fmt"

// Mergeable is a pointer to an accumulator whose zero value is empty. Its Merge
// takes in what another has seen, and does not change the other.
type Mergeable[A any] interface {
	*A
	Merge(other *A) error
}

// MergeAll merges accumulators, in order, into a new one. It skips nil parts.
func MergeAll[P Mergeable[A], A any](parts []P) (P, error) {
	acc := P(new(A))
	for i, part := range parts {
		if _, err := Merge(acc, part); err != nil {
			return nil, fmt.Errorf("%w (in part %d)", err, i)
		}
	}
	return acc, nil
}

// Merge is [MergeAll] for a fold. It updates acc in place; a nil acc starts empty.
func Merge[P Mergeable[A], A any](acc, part P) (P, error) {
	if acc == nil {
		acc = new(A)
	}
	if part == nil {
		return acc, nil
	}
	return acc, acc.Merge(part)
}
