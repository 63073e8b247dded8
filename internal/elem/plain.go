package elem

import (
	"reflect"
	"sync"
)

var plainComposites sync.Map // reflect.Type to bool

// IsPlain reports whether a T is nothing but its bytes, and has some: a number or a bool, or arrays and
// structs of those. Only such a value may be viewed as bytes, or leave Go's memory.
func IsPlain[T any]() bool {
	t := reflect.TypeFor[T]()
	if isScalar(t.Kind()) {
		return true
	}
	plain, known := plainComposites.Load(t)
	if !known {
		plain = t.Size() > 0 && pointerFree(t)
		plainComposites.Store(t, plain)
	}
	return plain.(bool)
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
