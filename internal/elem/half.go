package elem

import (
	"math"
	"strconv"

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
