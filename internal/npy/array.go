// Package npy reads and writes NumPy's .npy files in pieces, so that an array
// need not fit in memory.
//
// A row is one index of an array's first axis. Callers see rows in C layout and
// native byte order, however the file stores them. Every error names the file.
package npy

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// DType is an element type. The zero value is not a valid one.
type DType uint8

// The element types.
const (
	Bool DType = iota + 1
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
)

// DTypes lists every element type.
var DTypes = [...]DType{Bool, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64, Float32, Float64}

var traits = [...]struct {
	kind reflect.Kind // whose name is also NumPy's
	code string
	size int
}{
	Bool:    {reflect.Bool, "b1", 1},
	Int8:    {reflect.Int8, "i1", 1},
	Int16:   {reflect.Int16, "i2", 2},
	Int32:   {reflect.Int32, "i4", 4},
	Int64:   {reflect.Int64, "i8", 8},
	Uint8:   {reflect.Uint8, "u1", 1},
	Uint16:  {reflect.Uint16, "u2", 2},
	Uint32:  {reflect.Uint32, "u4", 4},
	Uint64:  {reflect.Uint64, "u8", 8},
	Float32: {reflect.Float32, "f4", 4},
	Float64: {reflect.Float64, "f8", 8},
}

func (t DType) valid() bool { return t >= Bool && t <= Float64 }

// String returns NumPy's name for t, such as "float64".
func (t DType) String() string {
	if !t.valid() {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return traits[t].kind.String()
}

// Size returns the bytes in one element.
func (t DType) Size() int { return traits[t].size }

// ParseDType is the inverse of [DType.String].
func ParseDType(name string) (DType, bool) {
	return findDType(func(t DType) bool { return t.String() == name })
}

func findDType(match func(DType) bool) (DType, bool) {
	if i := slices.IndexFunc(DTypes[:], match); i >= 0 {
		return DTypes[i], true
	}
	return 0, false
}

// Element is a Go type that a file can hold.
type Element interface {
	~bool | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// TypeOf returns the element type that T is stored as.
func TypeOf[T Element]() DType {
	t, _ := findDType(func(t DType) bool { return traits[t].kind == reflect.TypeFor[T]().Kind() })
	return t
}

// Header describes an array. An empty Shape is a single value, which counts as
// one row of one element.
type Header struct {
	DType DType
	Shape []int
}

// Rows returns the length of the first axis.
func (h Header) Rows() int {
	if len(h.Shape) == 0 {
		return 1
	}
	return h.Shape[0]
}

// RowShape returns the axes after the first.
func (h Header) RowShape() []int { return h.Shape[min(1, len(h.Shape)):] }

// RowLen returns the elements in one row.
func (h Header) RowLen() int {
	n := 1
	for _, axis := range h.RowShape() {
		n *= axis
	}
	return n
}

// RowBytes returns the bytes in one row.
func (h Header) RowBytes() int { return h.RowLen() * h.DType.Size() }

// Len returns the elements in the array.
func (h Header) Len() int { return h.Rows() * h.RowLen() }

// Bytes returns the bytes in the array.
func (h Header) Bytes() int { return h.Len() * h.DType.Size() }

// String returns a description such as "float64 (100, 6)".
func (h Header) String() string { return h.DType.String() + " " + tuple(h.Shape) }

// maxAxes is NumPy's own limit.
const maxAxes = 64

// Validate reports whether a file can hold the array. If so, none of h's
// methods overflows.
func (h Header) Validate() error {
	if !h.DType.valid() {
		return fmt.Errorf("%v is not an element type", h.DType)
	}
	if len(h.Shape) > maxAxes {
		return fmt.Errorf("the shape has %d axes; the limit is %d", len(h.Shape), maxAxes)
	}
	room := (math.MaxInt - 2*maxHeaderBytes) / h.DType.Size()
	for _, axis := range h.Shape {
		if axis < 0 {
			return fmt.Errorf("shape %s has a negative length", tuple(h.Shape))
		}
		if axis > room {
			return fmt.Errorf("shape %s is too large: its size in bytes overflows", tuple(h.Shape))
		}
		room /= max(axis, 1)
	}
	return nil
}

// tuple formats a shape as Python does.
func tuple(shape []int) string {
	axes := make([]string, len(shape))
	for i, axis := range shape {
		axes[i] = strconv.Itoa(axis)
	}
	if len(axes) == 1 {
		axes[0] += ","
	}
	return "(" + strings.Join(axes, ", ") + ")"
}
