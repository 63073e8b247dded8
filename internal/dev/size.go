package dev

import (
	"fmt"
	"math"
	"reflect"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/elem"
)

// maxBytes leaves room to round any size up without overflow.
const maxBytes = math.MaxInt / 2

// SizeOf returns the bytes in n elements, refusing what a device cannot hold.
func SizeOf[T any](n int) (int, error) {
	if err := CheckElement[T](); err != nil {
		return 0, err
	}
	size := elem.Stride[T]()
	switch {
	case n < 0:
		return 0, fmt.Errorf("%w: %d elements", ErrLength, n)
	case n > maxBytes/size:
		return 0, tooLarge(n, size)
	}
	return n * size, nil
}

func tooLarge(n, size int) error {
	return fmt.Errorf("%w: %d elements of %d bytes exceed any address space", backend.ErrOutOfMemory, n, size)
}

// CheckElement refuses types whose bytes mean nothing on a device.
func CheckElement[T any]() error {
	if !elem.IsPlain[T]() {
		return fmt.Errorf("%w: type %v must have a size and hold no pointers, strings, slices or maps", ErrInvalid, reflect.TypeFor[T]())
	}
	return nil
}
