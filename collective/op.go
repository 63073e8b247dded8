package collective

import "github.com/fanfold/fanfold/internal/fold/vec"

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

func typeOf[T Number]() vec.DType {
	t, _ := vec.TypeOf[T]()
	return t
}
