package collective

import (
	"github.com/x448/float16"

	"github.com/fanfold/fanfold/internal/elem"
)

// Float16 is an IEEE 754 half-precision number. Its Float32 method returns its value.
type Float16 = float16.Float16

// ToFloat16 rounds f to the nearest Float16, ties to even.
func ToFloat16(f float32) Float16 { return elem.ToF16(f) }

// BFloat16 is the upper 16 bits of a float32. Go's operators and conversions act on those bits, so
// compute with [BFloat16.Float32] and [ToBFloat16].
type BFloat16 uint16

// ToBFloat16 rounds f to the nearest BFloat16, ties to even.
func ToBFloat16(f float32) BFloat16 { return BFloat16(elem.ToBF16(f)) }

// Float32 returns h exactly.
func (h BFloat16) Float32() float32 { return elem.BF16(h).Float32() }

// String returns the value of h in decimal.
func (h BFloat16) String() string { return elem.BF16(h).String() }
