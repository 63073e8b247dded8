//go:build !amd64 || purego

package vec

import (
	"golang.org/x/exp/constraints"

	"github.com/fanfold/fanfold/internal/elem"
)

// Accelerated reports whether vector kernels are in use.
func Accelerated() bool { return false }

func reduceBytes(op elem.Op, t elem.Type, dsts, srcs [][]byte, lo, hi int) {
	reducePortable(op, t, dsts, srcs, lo, hi)
}

func addExact[T constraints.Float](limbs [][]float64, xs []T, outlier func(int, float64)) [][]float64 {
	return addExactPortable(limbs, xs, 0, len(xs), outlier)
}
