package backend

import "unsafe"

// Aligned returns n zeroed bytes of Go memory that start at a multiple of alignment, a power of two.
func Aligned(n, alignment int) []byte {
	block := make([]byte, n+alignment-1)
	skip := int(-Address(block) & uintptr(alignment-1))
	return block[skip : skip+n : skip+n]
}

// RoundUp rounds n up to a multiple of alignment, a power of two.
func RoundUp(n, alignment int) int { return (n + alignment - 1) &^ (alignment - 1) }

// Address returns where b starts.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Overlap reports whether two slices that are not empty share a byte.
func Overlap(a, b []byte) bool {
	return Address(a) < Address(b)+uintptr(len(b)) && Address(b) < Address(a)+uintptr(len(a))
}

// Repeat fills dst, whose length is a multiple of the pattern's, with copies of the pattern.
func Repeat(dst, pattern []byte) {
	// Doubling stops at a size that stays in the cache, so that large fills only write to memory.
	const cached = 16 << 10
	run := copy(dst, pattern)
	for done := run; done < len(dst); {
		done += copy(dst[done:], dst[:run])
		if run < cached {
			run = done
		}
	}
}
