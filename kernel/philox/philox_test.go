package philox

import (
	"fmt"
	"math"
	"testing"
)

// The vectors are the philox4x32 10 lines of tests/kat_vectors in D. E. Shaw Research's Random123.
func TestPublishedVectors(t *testing.T) {
	join := func(low, high uint32) uint64 { return uint64(high)<<32 | uint64(low) }
	const ones = math.MaxUint32
	for _, v := range [][10]uint32{
		{0, 0, 0, 0, 0, 0, 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
		{ones, ones, ones, ones, ones, ones, 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
		{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1},
	} {
		low, high := block(join(v[0], v[1]), join(v[2], v[3]), join(v[4], v[5]))
		if low != join(v[6], v[7]) || high != join(v[8], v[9]) {
			t.Errorf("counter and key %x: got %x %x, want %x", v[:6], low, high, v[6:])
		}
	}
}

func TestStreamStartsAtCounterZero(t *testing.T) {
	s := New(0, 0)
	if a, b := s.Uint64(), s.Uint64(); a != 0xe169c58d6627e8d5 || b != 0x9b00dbd8bc57ac4c {
		t.Errorf("got %x %x", a, b)
	}
}

func TestUniformExcludesBothEnds(t *testing.T) {
	for bits, want := range map[uint64]float64{0: 0x1p-53, math.MaxUint64: 1 - 0x1p-53} {
		s := Stream{draws: 1, spareBits: bits}
		if got := s.Uniform(); got != want {
			t.Errorf("bits %x: got %v, want %v", bits, got, want)
		}
	}
}

func TestNormalMoments(t *testing.T) {
	const n = 200_000
	var got [5]float64
	for i := range n {
		s := New(1, i)
		a, b := s.Normal(), s.Normal()
		for j, v := range [...]float64{a + b, a * a, b * b, a * b, a * a * a * a / 3} {
			got[j] += v / n
		}
	}
	for j, want := range [...]float64{0, 1, 1, 0, 1} {
		if math.Abs(got[j]-want) > 0.025 {
			t.Errorf("moment %d is %v, want %v", j, got[j], want)
		}
	}
}

func Example() {
	const seed, items = 7, 100_000
	inside := 0
	for index := range items {
		s := New(seed, index)
		if x, y := s.Uniform(), s.Uniform(); x*x+y*y < 1 {
			inside++
		}
	}
	fmt.Printf("%.1f\n", 4*float64(inside)/items)
	// Output: 3.1
}
