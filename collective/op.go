package collective

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/elem"
)

// An Op is a way to combine elements. The package documentation gives the rules.
type Op uint8

// The operators.
const (
	Sum Op = iota
	Product
	Min
	Max
	Mean
)

// An Op converts to an elem.Op, or this has a duplicate key and does not compile.
var _ = map[bool]int{false: 0, Sum == Op(elem.Sum) && Product == Op(elem.Product) &&
	Min == Op(elem.Min) && Max == Op(elem.Max) && Mean == Op(elem.Mean): 1}

// String returns the operator's name in lower case.
func (op Op) String() string {
	if op > Mean {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return elem.Op(op).String()
}

// Number is the element types that can be reduced.
type Number interface {
	Float16 | BFloat16 | ~float32 | ~float64 |
		~int8 | ~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~int | ~uint
}
