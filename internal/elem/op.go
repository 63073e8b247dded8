package elem

import (
	"fmt"
	"unsafe"
)

// Op is a way to combine elements.
type Op uint8

// The operators.
const (
	Sum Op = iota
	Product
	Min
	Max
	Mean
	And
	Or
)

var opNames = [...]string{Sum: "sum", Product: "product", Min: "min", Max: "max", Mean: "mean", And: "and", Or: "or"}

func (op Op) String() string {
	if int(op) >= len(opNames) {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return opNames[op]
}

// Identity returns, in its low t.Size() bytes, the value that an accumulator for op starts from. That
// of Min or Max is an infinity for floats.
func (op Op) Identity(t Type) uint64 {
	switch op {
	case Product, And:
		return table[t].one
	case Min:
		return table[t].highest
	case Max:
		return table[t].lowest
	default:
		return 0
	}
}

// IdentityOf returns op's identity as a T.
func IdentityOf[T any](op Op) T {
	t := TypeOf[T]()
	var x T
	switch p, bits := unsafe.Pointer(&x), op.Identity(t); t.Size() {
	case 1:
		*(*uint8)(p) = uint8(bits)
	case 2:
		*(*uint16)(p) = uint16(bits)
	case 4:
		*(*uint32)(p) = uint32(bits)
	default:
		*(*uint64)(p) = bits
	}
	return x
}
