// Package elem is the one table of element types and operators. A package that takes only some of
// them lists those, and adds only what is its own, such as a name in C.
package elem

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"reflect"
)

// Type is an element type. The zero value is not one.
type Type uint8

// The element types. kernel.Type has released the numbers up to Float64.
const (
	Bool Type = iota + 1
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Float16
	BFloat16
	Complex64
	Complex128
)

// table holds special values as bit patterns.
var table = [...]struct {
	name                      string // in Go and in NumPy
	kind                      reflect.Kind
	size                      int
	one, lowest, highest, nan uint64
}{
	Bool:       {"bool", reflect.Bool, 1, 1, 0, 1, 0},
	Int8:       {"int8", reflect.Int8, 1, 1, 1 << 7, math.MaxInt8, 0},
	Int16:      {"int16", reflect.Int16, 2, 1, 1 << 15, math.MaxInt16, 0},
	Int32:      {"int32", reflect.Int32, 4, 1, 1 << 31, math.MaxInt32, 0},
	Int64:      {"int64", reflect.Int64, 8, 1, 1 << 63, math.MaxInt64, 0},
	Uint8:      {"uint8", reflect.Uint8, 1, 1, 0, math.MaxUint8, 0},
	Uint16:     {"uint16", reflect.Uint16, 2, 1, 0, math.MaxUint16, 0},
	Uint32:     {"uint32", reflect.Uint32, 4, 1, 0, math.MaxUint32, 0},
	Uint64:     {"uint64", reflect.Uint64, 8, 1, 0, math.MaxUint64, 0},
	Float32:    {"float32", reflect.Float32, 4, 0x3F80 << 16, 0xFF80 << 16, 0x7F80 << 16, 0x7FC0 << 16},
	Float64:    {"float64", reflect.Float64, 8, 0x3FF0 << 48, 0xFFF0 << 48, 0x7FF0 << 48, 0x7FF8 << 48},
	Float16:    {"float16", reflect.Uint16, 2, 0x3C00, 0xFC00, 0x7C00, 0x7E00},
	BFloat16:   {"bfloat16", reflect.Uint16, 2, 0x3F80, 0xFF80, 0x7F80, 0x7FC0},
	Complex64:  {name: "complex64", kind: reflect.Complex64, size: 8},
	Complex128: {name: "complex128", kind: reflect.Complex128, size: 16},
}

// Valid reports whether t is a type.
func (t Type) Valid() bool { return t > 0 && int(t) < len(table) }

func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("Type(%d)", uint8(t))
	}
	return table[t].name
}

// Size returns the bytes in one element.
func (t Type) Size() int { return table[t].size }

// IsFloat reports whether t is a real floating-point type.
func (t Type) IsFloat() bool { return table[t].nan != 0 }

// IsHalf reports whether t is a float that Go's operators take for an integer.
func (t Type) IsHalf() bool { return t == Float16 || t == BFloat16 }

// NaN returns the bits of the canonical quiet NaN of a floating-point type.
func (t Type) NaN() uint64 { return table[t].nan }

// Parse returns the type with a name.
func Parse(name string) (Type, bool) {
	for t := Bool; t.Valid(); t++ {
		if table[t].name == name {
			return t, true
		}
	}
	return 0, false
}

// TypeOf returns the type of T's values, or 0 if there is none. Apart from the halves, that is its
// underlying type.
func TypeOf[T any]() Type {
	t := Underlying[T]()
	if t == Uint16 {
		return cmp.Or(halfOf((*T)(nil)), t)
	}
	return t
}

// Underlying is TypeOf that takes a half for the Uint16 that holds its bits.
func Underlying[T any]() Type {
	if kind := reflect.TypeFor[T]().Kind(); kind <= reflect.Complex128 {
		return byKind[kind]
	}
	return 0
}

var byKind = func() (types [reflect.Complex128 + 1]Type) {
	for t := Bool; t.Valid(); t++ {
		if !t.IsHalf() {
			types[table[t].kind] = t
		}
	}
	types[reflect.Int], types[reflect.Uint] = Int64, Uint64
	if bits.UintSize == 32 {
		types[reflect.Int], types[reflect.Uint] = Int32, Uint32
	}
	return types
}()
