package cluster

import (
	"unsafe"

	"github.com/fanfold/fanfold/internal/elem"
)

// An Element is a type whose slices travel as they lie in memory. All ranks must have the same byte order.
type Element interface {
	~bool | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// movedAs is the type that ranks compare before they move Ts. Unlike a reduction, a move may give a
// half float to a rank that takes it as its bits.
func movedAs[T Element]() elem.Type {
	if t := elem.TypeOf[T](); !t.IsHalf() {
		return t
	}
	return elem.Uint16
}

// viewOrNil views received bytes as elements.
func viewOrNil[T Element](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return elem.View[T](b)
}

// resize returns n elements, in s if it has the capacity.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n)
	}
	return s[:n]
}

func overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 &&
		uintptr(unsafe.Pointer(&a[0])) <= uintptr(unsafe.Pointer(&b[len(b)-1])) &&
		uintptr(unsafe.Pointer(&b[0])) <= uintptr(unsafe.Pointer(&a[len(a)-1]))
}
