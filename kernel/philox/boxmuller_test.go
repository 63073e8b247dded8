package philox

import (
	"math"
	"testing"
)

// The textbook form rounds the angle, so its error is relative to the radius.
func TestBoxMullerIsWithinRoundingOfTheTextbookForm(t *testing.T) {
	s := New(3, 0)
	uniforms := []float64{0x1p-53, 1 - 0x1p-53, 0.25 + 0x1p-53, 0.5 - 0x1p-53, 0.75 + 0x1p-53, math.Sqrt2 / 2}
	for range 500 {
		uniforms = append(uniforms, s.Uniform())
	}
	for _, u1 := range uniforms {
		for _, u2 := range uniforms {
			radius := math.Sqrt(-2 * math.Log(u1))
			sin, cos := math.Sincos(2 * math.Pi * u2)
			z0, z1 := boxMuller(u1, u2)
			if !(math.Hypot(z0/radius-cos, z1/radius-sin) < 2e-15) {
				t.Fatalf("%x, %x: got %v, %v, want %v, %v", u1, u2, z0, z1, radius*cos, radius*sin)
			}
		}
	}
}

// Go fuses multiplies and adds on some architectures, which must not change a bit.
func TestNormalsKeepTheirBits(t *testing.T) {
	s := New(3, 0)
	var digest uint64
	for range 100_000 {
		digest = digest*31 + math.Float64bits(s.Normal())
	}
	if want := uint64(0x3b07762e720644e3); digest != want {
		t.Errorf("the digest is %#x, want %#x", digest, want)
	}
}
