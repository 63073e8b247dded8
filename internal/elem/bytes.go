package elem

import "unsafe"

// Bytes views the memory of xs, whose elements must hold no pointers.
func Bytes[T any](xs []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(xs))), len(xs)*int(unsafe.Sizeof(xs[0])))
}

// BytesOf views the memory of one value.
func BytesOf[T any](p *T) []byte { return Bytes(unsafe.Slice(p, 1)) }

// View is the inverse of Bytes. The bytes must be aligned for T.
func View[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Stride[T]())
}

// Stride returns the size of a T, and at least 1.
func Stride[T any]() int {
	var v T
	return max(int(unsafe.Sizeof(v)), 1)
}
