package kernel

import (
	"fmt"
	"reflect"
	"strings"
)

// Type is the element type of a field. The zero value is not a type.
type Type uint8

// The element types. In C they are bool, int8_t to uint64_t, float and double.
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
)

// Element is the Go types that have a [Type].
type Element interface {
	~bool | ~int8 | ~int16 | ~uint8 | ~uint16 | Count
}

// Count is the Go types that a tally can hold.
type Count interface {
	~int32 | ~int64 | ~uint32 | ~uint64 | ~float32 | ~float64
}

var types = [...]struct {
	kind            reflect.Kind
	size            int
	c               string
	lowest, highest string // in C; only the types that a tally can hold have them
}{
	Bool:    {reflect.Bool, 1, "bool", "", ""},
	Int8:    {reflect.Int8, 1, "int8_t", "", ""},
	Int16:   {reflect.Int16, 2, "int16_t", "", ""},
	Int32:   {reflect.Int32, 4, "int32_t", "INT32_MIN", "INT32_MAX"},
	Int64:   {reflect.Int64, 8, "int64_t", "INT64_MIN", "INT64_MAX"},
	Uint8:   {reflect.Uint8, 1, "uint8_t", "", ""},
	Uint16:  {reflect.Uint16, 2, "uint16_t", "", ""},
	Uint32:  {reflect.Uint32, 4, "uint32_t", "0", "UINT32_MAX"},
	Uint64:  {reflect.Uint64, 8, "uint64_t", "0", "UINT64_MAX"},
	Float32: {reflect.Float32, 4, "float", "-INFINITY", "INFINITY"},
	Float64: {reflect.Float64, 8, "double", "-INFINITY", "INFINITY"},
}

// TypeOf returns the Type of T.
func TypeOf[T Element]() Type {
	t, kind := Bool, reflect.TypeFor[T]().Kind()
	for types[t].kind != kind {
		t++
	}
	return t
}

// ParseType returns the Type with the name that Go and NumPy both use, such as "uint8".
func ParseType(name string) (Type, error) {
	var known []string
	for t := Bool; t.valid(); t++ {
		if t.String() == name {
			return t, nil
		}
		known = append(known, t.String())
	}
	return 0, fmt.Errorf("unknown type %q: the types are %s", name, strings.Join(known, ", "))
}

// String returns the name that [ParseType] reads.
func (t Type) String() string {
	if !t.valid() {
		return fmt.Sprintf("Type(%d)", uint8(t))
	}
	return types[t].kind.String()
}

// Size returns the bytes in one element, or 0 if t is not a type.
func (t Type) Size() int {
	if !t.valid() {
		return 0
	}
	return types[t].size
}

func (t Type) valid() bool { return t >= Bool && t <= Float64 }

func (t Type) isFloat() bool { return t == Float32 || t == Float64 }
