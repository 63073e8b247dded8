// Package reducerbridge converts between a collective.Reducer and the tally that it holds, for entry
// points. Both conversions pass nil through.
package reducerbridge

import (
	"unsafe"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/fold/tally"
)

// A Reducer holds its tally and nothing else, or this does not compile.
var _ [unsafe.Sizeof(tally.Tally{})]byte = [unsafe.Sizeof(collective.Reducer[int64]{})]byte{}

// Tally unwraps r.
func Tally[T collective.Number](r *collective.Reducer[T]) *tally.Tally {
	return (*tally.Tally)(unsafe.Pointer(r))
}

// Reducer is the inverse of Tally. T must be the tally's element type.
func Reducer[T collective.Number](t *tally.Tally) *collective.Reducer[T] {
	return (*collective.Reducer[T])(unsafe.Pointer(t))
}
