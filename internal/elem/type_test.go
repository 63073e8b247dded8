package elem_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/x448/float16"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/elem"
)

func TestTypeOf(t *testing.T) {
	type celsius float32
	type BFloat16 uint16 // only the name of a half
	bits := strconv.Itoa(strconv.IntSize)
	for _, c := range []struct {
		got  elem.Type
		want string
	}{
		{elem.TypeOf[bool](), "bool"},
		{elem.TypeOf[int](), "int" + bits},
		{elem.TypeOf[uint](), "uint" + bits},
		{elem.TypeOf[celsius](), "float32"},
		{elem.TypeOf[uint16](), "uint16"},
		{elem.TypeOf[BFloat16](), "uint16"},
		{elem.TypeOf[collective.Float16](), "float16"},
		{elem.TypeOf[collective.BFloat16](), "bfloat16"},
		{elem.TypeOf[complex128](), "complex128"},
		{elem.TypeOf[string](), "Type(0)"},
	} {
		if c.got.String() != c.want {
			t.Errorf("got %v, want %s", c.got, c.want)
		}
		if parsed, ok := elem.Parse(c.want); parsed != c.got || ok != c.got.Valid() {
			t.Errorf("Parse(%q) = %v, %v", c.want, parsed, ok)
		}
	}
}

func TestIdentityOf(t *testing.T) {
	type celsius float32
	if elem.IdentityOf[celsius](elem.Product) != 1 || elem.IdentityOf[int](elem.Max) != math.MinInt || elem.IdentityOf[uint8](elem.Min) != 255 ||
		elem.IdentityOf[elem.BF16](elem.Product).String() != "1" || !elem.IdentityOf[float16.Float16](elem.Max).IsInf(-1) {
		t.Error("an identity is wrong")
	}
}

func TestBitsRoundTrip(t *testing.T) {
	if elem.Bits(int16(-2)) != 0xFFFE || elem.Bits(true) != 1 || elem.Bits(1.0) != 0x3FF0<<48 ||
		elem.FromBits[int8](0xFF) != -1 || elem.View[float32](elem.Float32.Encode(0x3F80 << 16))[0] != 1 {
		t.Error("a bit pattern is wrong")
	}
}
