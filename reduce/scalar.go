package reduce

import (
	"cmp"
	"slices"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/fanfold/fanfold/internal/elem"
)

// Sum returns the sum of xs, or 0 if there are none.
func Sum[T Number | constraints.Complex](xs []T) (T, error) {
	if len(xs) == 0 {
		return 0, nil
	}
	if elem.IsHalf[T]() {
		return reduceHalves(elem.Sum, xs...), nil
	}
	sum := xs[0]
	for _, x := range xs[1:] {
		sum += x
	}
	return sum, nil
}

// Product returns the product of xs, or 1 if there are none.
func Product[T Number | constraints.Complex](xs []T) (T, error) {
	if elem.IsHalf[T]() {
		if len(xs) == 0 {
			return elem.IdentityOf[T](elem.Product), nil
		}
		return reduceHalves(elem.Product, xs...), nil
	}
	product := T(1)
	for _, x := range xs {
		product *= x
	}
	return product, nil
}

// Min returns the least of xs, or [ErrEmpty].
func Min[T cmp.Ordered](xs []T) (T, error) {
	if len(xs) == 0 {
		return *new(T), ErrEmpty
	}
	if elem.IsHalf[T]() {
		return reduceHalves(elem.Min, xs...), nil
	}
	return slices.Min(xs), nil
}

// Max returns the greatest of xs, or [ErrEmpty].
func Max[T cmp.Ordered](xs []T) (T, error) {
	if len(xs) == 0 {
		return *new(T), ErrEmpty
	}
	if elem.IsHalf[T]() {
		return reduceHalves(elem.Max, xs...), nil
	}
	return slices.Max(xs), nil
}

// Add is [Sum] for a fold. Start from 0.
func Add[T Number | constraints.Complex](acc, x T) (T, error) {
	if unsafe.Sizeof(x) == 2 {
		return stepIfHalf(elem.Sum, acc, x, acc+x), nil
	}
	return acc + x, nil
}

// Multiply is [Product] for a fold. Start from 1, which for a half is collective.ToFloat16(1) or
// collective.ToBFloat16(1).
func Multiply[T Number | constraints.Complex](acc, x T) (T, error) {
	if unsafe.Sizeof(x) == 2 {
		return stepIfHalf(elem.Product, acc, x, acc*x), nil
	}
	return acc * x, nil
}

// Lesser is [Min] for a fold. Start from the highest value, such as math.Inf(1).
func Lesser[T cmp.Ordered](acc, x T) (T, error) {
	if unsafe.Sizeof(x) == 2 {
		return stepIfHalf(elem.Min, acc, x, min(acc, x)), nil
	}
	return min(acc, x), nil
}

// Greater is [Max] for a fold. Start from the lowest value, such as math.Inf(-1).
func Greater[T cmp.Ordered](acc, x T) (T, error) {
	if unsafe.Sizeof(x) == 2 {
		return stepIfHalf(elem.Max, acc, x, max(acc, x)), nil
	}
	return max(acc, x), nil
}
