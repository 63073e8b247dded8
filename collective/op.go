package collective

import (
	"github.com/x448/float16"

	"github.com/fanfold/fanfold/internal/vec"
)

// An Op is a way to combine elements. The package documentation gives the rules.
type Op uint8

// The operators.
const (
	Sum     = Op(vec.Sum)
	Product = Op(vec.Product)
	Min     = Op(vec.Min)
	Max     = Op(vec.Max)
	Mean    = Op(vec.Mean)
)

// String returns the operator's name in lower case.
func (op Op) String() string { return vec.Op(op).String() }

// Number is the element types that can be reduced.
type Number interface {
	Float16 | BFloat16 | ~float32 | ~float64 |
		~int8 | ~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~int | ~uint
}

// Float16 is an IEEE 754 half-precision number. Its Float32 method returns its value.
type Float16 = float16.Float16

// BFloat16 is the upper 16 bits of a float32. Its Float32 method returns its value.
type BFloat16 = vec.BF16

// ToFloat16 rounds f to the nearest Float16, ties to even.
func ToFloat16(f float32) Float16 { return vec.ToF16(f) }

// ToBFloat16 rounds f to the nearest BFloat16, ties to even.
func ToBFloat16(f float32) BFloat16 { return vec.ToBF16(f) }

func typeOf[T Number]() vec.DType {
	t, _ := vec.TypeOf[T]()
	return t
}
