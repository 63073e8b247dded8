// Package philox gives Go code the random numbers that a C kernel draws with ff_uniform and
// ff_normal.
//
// The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
// as 1, 2, 3", 2011). Each item of a job has a stream of its own, fixed by the seed and the item's
// index, so results do not depend on how items are batched or where they run. It is not for
// cryptography.
package philox

import "math"

// A Stream is the sequence of random numbers of one item. It is a math/rand/v2 Source. It is not
// safe for concurrent use, and a copy repeats the original.
type Stream struct {
	seed, index uint64
	draws       uint64
	spareBits   uint64 // the second half of the last block, due when draws is odd
	spareNormal float64
	hasNormal   bool
}

// New returns the start of the stream of the item with the given index in the whole job.
func New(seed uint64, index int) Stream {
	return Stream{seed: seed, index: uint64(index)}
}

// Uint64 returns the next 64 random bits.
func (s *Stream) Uint64() uint64 {
	draw := s.draws
	s.draws++
	if draw&1 != 0 {
		return s.spareBits
	}
	var bits uint64
	bits, s.spareBits = block(draw>>1, s.index, s.seed)
	return bits
}

// Uniform returns the next number from the open interval (0, 1), with 52 random bits. It equals
// ff_uniform bit for bit, on every device.
func (s *Stream) Uniform() float64 {
	return math.Float64frombits(0x3FF<<52|s.Uint64()>>12) - (1 - 0x1p-53)
}

// Normal returns the next standard normal number. Every other call draws two uniforms, for the
// Box-Muller transform. It equals ff_normal bit for bit, on every device.
func (s *Stream) Normal() float64 {
	s.hasNormal = !s.hasNormal
	if !s.hasNormal {
		return s.spareNormal
	}
	var normal float64
	normal, s.spareNormal = boxMuller(s.Uniform(), s.Uniform())
	return normal
}

// block encrypts one counter. Each 64-bit value holds two of Philox's words, the first in its low half.
func block(counterLow, counterHigh, key uint64) (low, high uint64) {
	c0, c1, c2, c3 := uint32(counterLow), uint32(counterLow>>32), uint32(counterHigh), uint32(counterHigh>>32)
	k0, k1 := uint32(key), uint32(key>>32)
	for range 10 {
		p0, p1 := 0xD2511F53*uint64(c0), 0xCD9E8D57*uint64(c2)
		c0, c1, c2, c3 = uint32(p1>>32)^c1^k0, uint32(p1), uint32(p0>>32)^c3^k1, uint32(p0)
		k0 += 0x9E3779B9
		k1 += 0xBB67AE85
	}
	return uint64(c1)<<32 | uint64(c0), uint64(c3)<<32 | uint64(c2)
}
