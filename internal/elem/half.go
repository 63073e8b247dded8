package elem

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"github.com/x448/float16"
)

// BF16 is a bfloat16 number: the upper 16 bits of a float32.
type BF16 uint16

// ToBF16 rounds f to the nearest bfloat16, ties to even. Any NaN becomes the
// canonical one.
func ToBF16(f float32) BF16 {
	if f != f {
		return BF16(BFloat16.NaN())
	}
	b := math.Float32bits(f)
	return BF16((b + 0x7FFF + b>>16&1) >> 16)
}

// Float32 returns h exactly.
func (h BF16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

func (h BF16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

// ToF16 rounds f to the nearest float16, ties to even. Any NaN becomes the
// canonical one.
func ToF16(f float32) float16.Float16 {
	if f != f {
		return float16.Float16(Float16.NaN())
	}
	return float16.Fromfloat32(f)
}

// IsHalf reports whether T is a half. Unless T has two bytes, it compiles to nothing.
func IsHalf[T any]() bool {
	var x T
	return unsafe.Sizeof(x) == 2 && halfOf((*T)(nil)) != 0
}

// halfOf returns the half that a pointer is for, or 0.
func halfOf(pointer any) Type {
	switch pointer.(type) {
	case *float16.Float16:
		return Float16
	case *BF16:
		return BFloat16
	case interface{ Float32() float32 }:
		// collective.BFloat16 is known by name, since that package imports this one.
		if t := reflect.TypeOf(pointer).Elem(); t.Name() == "BFloat16" && t.PkgPath() == collectivePath {
			return BFloat16
		}
	}
	return 0
}

var collectivePath = strings.TrimSuffix(reflect.TypeFor[BF16]().PkgPath(), "internal/elem") + "collective"

// Float32 returns the value of a half of type t.
func (t Type) Float32(half uint16) float32 {
	if t == Float16 {
		return float16.Float16(half).Float32()
	}
	return BF16(half).Float32()
}

// FromFloat32 rounds x to a half of type t.
func (t Type) FromFloat32(x float32) uint16 {
	if t == Float16 {
		return uint16(ToF16(x))
	}
	return uint16(ToBF16(x))
}

// Widen is Float32 for a slice, with the test of t outside the loop.
func (t Type) Widen(dst []float32, halves []uint16) {
	dst = dst[:len(halves)]
	if t == Float16 {
		for i, h := range halves {
			dst[i] = float16.Float16(h).Float32()
		}
		return
	}
	for i, h := range halves {
		dst[i] = BF16(h).Float32()
	}
}

// Narrow is FromFloat32 for a slice.
func (t Type) Narrow(halves []uint16, xs []float32) {
	halves = halves[:len(xs)]
	if t == Float16 {
		for i, x := range xs {
			halves[i] = uint16(ToF16(x))
		}
		return
	}
	for i, x := range xs {
		halves[i] = uint16(ToBF16(x))
	}
}
