//go:build !purego

package vec

import (
	"unsafe"

	"golang.org/x/exp/constraints"
	"golang.org/x/sys/cpu"

	"github.com/fanfold/fanfold/internal/elem"
)

const (
	// chunkBytes is a multiple of what every reduction kernel handles per step.
	chunkBytes = 256
	// segmentBytes bounds one call, because assembly cannot be preempted.
	segmentBytes = 256 << 10
	// maxMeanSources is as far as the kernels' integer means are exact.
	maxMeanSources = 1 << 15
	// exactGroup is the elements that the AddExact kernels handle per step.
	exactGroup = 16
	cacheLine  = 64
)

var (
	useAVX2 = cpu.X86.HasAVX2 && hasF16C()
	// streamFrom is the total size of buffers that is taken to overflow the cache.
	streamFrom = 32 << 20
)

// Accelerated reports whether vector kernels are in use.
func Accelerated() bool { return useAVX2 }

func reduceBytes(op elem.Op, t elem.Type, dsts, srcs [][]byte, lo, hi int) {
	if !useAVX2 || op == elem.Mean && !t.IsFloat() && len(srcs) > maxMeanSources {
		reducePortable(op, t, dsts, srcs, lo, hi)
		return
	}
	if op == elem.Sum || op == elem.Product {
		t = signed(t)
	}
	stream := shouldStream(t, dsts, srcs)
	if stream {
		head := min(int(-(address(dsts[0])+uintptr(lo))%cacheLine), hi-lo)
		reducePortable(op, t, dsts, srcs, lo, lo+head)
		lo += head
	}
	for hi-lo >= chunkBytes {
		end := lo + min(hi-lo, segmentBytes)/chunkBytes*chunkBytes
		if !avx2Reduce(op, t, dsts, srcs, lo, end, stream) {
			break
		}
		lo = end
	}
	reducePortable(op, t, dsts, srcs, lo, hi)
}

func signed(t elem.Type) elem.Type {
	switch t {
	case elem.Uint8:
		return elem.Int8
	case elem.Uint32:
		return elem.Int32
	case elem.Uint64:
		return elem.Int64
	default:
		return t
	}
}

// shouldStream reports whether to write with non-temporal stores, which spare
// reading the destinations. They need all destinations to reach a 32-byte
// boundary at the same element, and gain nothing on one that is read anyway.
func shouldStream(t elem.Type, dsts, srcs [][]byte) bool {
	first := address(dsts[0])
	if len(dsts[0])*(len(dsts)+len(srcs)) < streamFrom || first%uintptr(t.Size()) != 0 {
		return false
	}
	for _, dst := range dsts {
		if (address(dst)-first)%32 != 0 {
			return false
		}
	}
	for _, src := range srcs {
		if address(src) == first {
			return false
		}
	}
	return true
}

func addExact[T constraints.Float](limbs [][]float64, xs []T, outlier func(int, float64)) [][]float64 {
	i := 0
	for useAVX2 && len(xs)-i >= exactGroup {
		var carry [exactGroup]float64
		var carried bool
		end := i + min(len(xs)-i, segmentBytes/8)/exactGroup*exactGroup
		if p := unsafe.Pointer(&xs[0]); unsafe.Sizeof(xs[0]) == 4 {
			i, carried = avx2AddExactFloat32(limbs, (*float32)(p), i, end, &carry)
		} else {
			i, carried = avx2AddExactFloat64(limbs, (*float64)(p), i, end, &carry)
		}
		switch {
		case i == end:
			continue
		case carried: // the group at i ran out of limbs
			limbs = append(limbs, make([]float64, len(xs)))
			copy(limbs[len(limbs)-1][i:], carry[:])
		default: // it holds an outlier, and is untouched
			limbs = addExactPortable(limbs, xs, i, i+exactGroup, outlier)
		}
		i += exactGroup
	}
	return addExactPortable(limbs, xs, i, len(xs), outlier)
}
