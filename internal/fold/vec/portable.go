package vec

import (
	"math"
	"math/bits"
	"unsafe"

	"golang.org/x/exp/constraints"

	"github.com/fanfold/fanfold/internal/elem"
)

// blockLen is how many elements are accumulated at a time: few enough that the
// accumulator stays in the first-level cache while the sources stream past.
const blockLen = 256

type number interface {
	constraints.Integer | constraints.Float
}

// reducePortable reduces bytes lo to hi in pure Go. It is the specification of
// the assembly kernels. Each block is read from every source before any
// destination is written, which is what lets a destination be a source.
func reducePortable(op elem.Op, t elem.Type, dsts, srcs [][]byte, lo, hi int) {
	for step := blockLen * t.Size(); lo < hi; lo += step {
		b := block{dsts, srcs, lo, lo + min(step, hi-lo)}
		switch t {
		case elem.Float16, elem.BFloat16:
			reduceHalves(op, t, b)
		case elem.Float32:
			reduceFloats(op, b, math.Float32frombits(uint32(t.NaN())))
		case elem.Float64:
			reduceFloats(op, b, math.Float64frombits(t.NaN()))
		case elem.Int8:
			reduceIntegers[int8](op, b)
		case elem.Uint8:
			reduceIntegers[uint8](op, b)
		case elem.Int32:
			reduceIntegers[int32](op, b)
		case elem.Uint32:
			reduceIntegers[uint32](op, b)
		case elem.Int64:
			reduceIntegers[int64](op, b)
		case elem.Uint64:
			reduceIntegers[uint64](op, b)
		}
	}
}

// block is bytes lo to hi of every buffer, at most blockLen elements.
type block struct {
	dsts, srcs [][]byte
	lo, hi     int
}

func (b block) store(result []byte) {
	for _, dst := range b.dsts {
		copy(dst[b.lo:b.hi], result)
	}
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// elements returns src as Ts: in place when it is aligned, else copied to spare.
func elements[T number](src []byte, spare *[blockLen]T) []T {
	size := elem.Stride[T]()
	if address(src)%uintptr(size) == 0 {
		return elem.View[T](src)
	}
	copy(elem.Bytes(spare[:]), src)
	return spare[:len(src)/size]
}

// Combine folds xs into acc with a plain loop, which suits short rows and any
// number type. It takes Mean as Sum, and does not make NaNs canonical.
func Combine[T number](op elem.Op, acc, xs []T) {
	acc = acc[:len(xs)]
	switch op {
	case elem.Sum, elem.Mean:
		for i, x := range xs {
			acc[i] += x
		}
	case elem.Product:
		for i, x := range xs {
			acc[i] *= x
		}
	case elem.Min:
		for i, x := range xs {
			acc[i] = min(acc[i], x)
		}
	case elem.Max:
		for i, x := range xs {
			acc[i] = max(acc[i], x)
		}
	}
}

func accumulate[T number](op elem.Op, b block, acc *[blockLen]T) []T {
	var spare [blockLen]T
	n := copy(acc[:], elements(b.srcs[0][b.lo:b.hi], &spare))
	for _, src := range b.srcs[1:] {
		Combine(op, acc[:n], elements(src[b.lo:b.hi], &spare))
	}
	return acc[:n]
}

func divide[T constraints.Float](xs []T, k int) {
	for i := range xs {
		xs[i] /= T(k)
	}
}

func reduceFloats[T constraints.Float](op elem.Op, b block, nan T) {
	var buf [blockLen]T
	acc := accumulate(op, b, &buf)
	if op == elem.Mean {
		divide(acc, len(b.srcs))
	}
	for i, x := range acc {
		if x != x {
			acc[i] = nan
		}
	}
	b.store(elem.Bytes(acc))
}

func reduceHalves(op elem.Op, t elem.Type, b block) {
	var accBuf, nextBuf [blockLen]float32
	var halves [blockLen]uint16
	n := (b.hi - b.lo) / 2
	acc, next := accBuf[:n], nextBuf[:n]
	t.Widen(acc, elements(b.srcs[0][b.lo:b.hi], &halves))
	for _, src := range b.srcs[1:] {
		t.Widen(next, elements(src[b.lo:b.hi], &halves))
		Combine(op, acc, next)
	}
	if op == elem.Mean {
		divide(acc, len(b.srcs))
	}
	t.Narrow(halves[:], acc)
	b.store(elem.Bytes(halves[:n]))
}

func reduceIntegers[T constraints.Integer](op elem.Op, b block) {
	var buf [blockLen]T
	if op == elem.Mean {
		b.store(elem.Bytes(integerMeans(b, &buf)))
	} else {
		b.store(elem.Bytes(accumulate(op, b, &buf)))
	}
}

// integerMeans sums in 128 bits, two's complement.
func integerMeans[T constraints.Integer](b block, buf *[blockLen]T) []T {
	var sums [blockLen]struct{ hi, lo uint64 }
	var signMask uint64
	if ^T(0) < 0 {
		signMask = math.MaxUint64
	}
	for _, src := range b.srcs {
		for i, x := range elements(src[b.lo:b.hi], buf) {
			s := &sums[i]
			lo, carry := bits.Add64(s.lo, uint64(x), 0)
			s.hi, _ = bits.Add64(s.hi, uint64(int64(x)>>63)&signMask, carry)
			s.lo = lo
		}
	}
	means := buf[:(b.hi-b.lo)/elem.Stride[T]()]
	for i := range means {
		// Dividing the magnitude truncates toward zero; x^sign - sign is -x where sign is all ones.
		sign := uint64(int64(sums[i].hi) >> 63)
		lo, borrow := bits.Sub64(sums[i].lo^sign, sign, 0)
		hi, _ := bits.Sub64(sums[i].hi^sign, sign, borrow)
		q, _ := bits.Div64(hi, lo, uint64(len(b.srcs)))
		means[i] = T(q ^ sign - sign)
	}
	return means
}
