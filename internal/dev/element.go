package dev

import (
	"fmt"
	"math"
	"reflect"
	"sync"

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

var compositeVerdicts sync.Map // reflect.Type to bool

// CheckElement refuses types whose bytes mean nothing on a device.
func CheckElement[T any]() error {
	t := reflect.TypeFor[T]()
	if isScalar(t.Kind()) {
		return nil
	}
	ok, known := compositeVerdicts.Load(t)
	if !known {
		ok = t.Size() > 0 && pointerFree(t)
		compositeVerdicts.Store(t, ok)
	}
	if !ok.(bool) {
		return fmt.Errorf("%w: type %v must have a size and hold no pointers, strings, slices or maps", ErrInvalid, t)
	}
	return nil
}

func isScalar(k reflect.Kind) bool { return reflect.Bool <= k && k <= reflect.Complex128 }

func pointerFree(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return pointerFree(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !pointerFree(field.Type) {
				return false
			}
		}
		return true
	}
	return isScalar(t.Kind())
}
