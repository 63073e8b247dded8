package vec

import (
	"fmt"
	"math"
	"reflect"

	"github.com/x448/float16"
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
)

// Ops lists every operator.
var Ops = [...]Op{Sum, Product, Min, Max, Mean}

// Valid reports whether op is one of [Ops].
func (op Op) Valid() bool { return int(op) < len(Ops) }

func (op Op) String() string {
	if !op.Valid() {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return [...]string{"sum", "product", "min", "max", "mean"}[op]
}

// DType is an element type.
type DType uint8

// The element types.
const (
	Float16 DType = iota
	BFloat16
	Float32
	Float64
	Int8
	Uint8
	Int32
	Uint32
	Int64
	Uint64
)

// DTypes lists every element type.
var DTypes = [...]DType{Float16, BFloat16, Float32, Float64, Int8, Uint8, Int32, Uint32, Int64, Uint64}

// traits holds each type's special values as bit patterns.
var traits = [len(DTypes)]struct {
	name                      string
	size                      int
	one, lowest, highest, nan uint64
}{
	Float16:  {"float16", 2, 0x3C00, 0xFC00, 0x7C00, nanF16},
	BFloat16: {"bfloat16", 2, 0x3F80, 0xFF80, 0x7F80, nanBF16},
	Float32:  {"float32", 4, 0x3F80 << 16, 0xFF80 << 16, 0x7F80 << 16, nanF32},
	Float64:  {"float64", 8, 0x3FF0 << 48, 0xFFF0 << 48, 0x7FF0 << 48, nanF64},
	Int8:     {"int8", 1, 1, 1 << 7, math.MaxInt8, 0},
	Uint8:    {"uint8", 1, 1, 0, math.MaxUint8, 0},
	Int32:    {"int32", 4, 1, 1 << 31, math.MaxInt32, 0},
	Uint32:   {"uint32", 4, 1, 0, math.MaxUint32, 0},
	Int64:    {"int64", 8, 1, 1 << 63, math.MaxInt64, 0},
	Uint64:   {"uint64", 8, 1, 0, math.MaxUint64, 0},
}

// The canonical quiet NaNs.
const (
	nanF16  = 0x7E00
	nanBF16 = 0x7FC0
	nanF32  = 0x7FC0 << 16
	nanF64  = 0x7FF8 << 48
)

// Valid reports whether t is one of [DTypes].
func (t DType) Valid() bool { return int(t) < len(DTypes) }

func (t DType) String() string {
	if !t.Valid() {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return traits[t].name
}

// Size returns the bytes in one element.
func (t DType) Size() int { return traits[t].size }

// IsFloat reports whether t is one of the four floating-point types.
func (t DType) IsFloat() bool { return t <= Float64 }

// NaN returns the bits of the canonical quiet NaN of a floating-point type.
func (t DType) NaN() uint64 { return traits[t].nan }

// Identity returns, in its low t.Size() bytes, the bits of the value that an
// accumulator for op starts from: +0 for Sum and Mean, 1 for Product, and the
// highest or lowest value (an infinity, for floats) for Min or Max.
func Identity(op Op, t DType) uint64 {
	switch op {
	case Product:
		return traits[t].one
	case Min:
		return traits[t].highest
	case Max:
		return traits[t].lowest
	default:
		return 0
	}
}

// PublicBF16 is collective.BFloat16. That package sets it, since this one
// cannot import it.
var PublicBF16 reflect.Type

// TypeOf returns the element type that T is stored as, and whether there is
// one. The halves are [float16.Float16], [BF16] and [PublicBF16]; any other
// type goes by its underlying type.
func TypeOf[T any]() (DType, bool) {
	t := reflect.TypeFor[T]()
	switch t {
	case reflect.TypeFor[float16.Float16]():
		return Float16, true
	case reflect.TypeFor[BF16](), PublicBF16:
		return BFloat16, true
	}
	var dtype DType
	switch kind, wide := t.Kind(), t.Size() == 8; {
	case kind == reflect.Float32:
		dtype = Float32
	case kind == reflect.Float64:
		dtype = Float64
	case kind == reflect.Int8:
		dtype = Int8
	case kind == reflect.Uint8:
		dtype = Uint8
	case kind == reflect.Int32, kind == reflect.Int && !wide:
		dtype = Int32
	case kind == reflect.Uint32, kind == reflect.Uint && !wide:
		dtype = Uint32
	case kind == reflect.Int64, kind == reflect.Int:
		dtype = Int64
	case kind == reflect.Uint64, kind == reflect.Uint:
		dtype = Uint64
	default:
		return 0, false
	}
	return dtype, true
}
