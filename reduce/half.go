package reduce

import (
	"slices"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/vec"
)

// Go takes a half float for the uint16 that holds its bits, so whatever computes with a type
// parameter must first ask elem.IsHalf, and leave halves to this file.

// reduceHalves combines at least one half in float32, and rounds once.
func reduceHalves[T any](op elem.Op, xs ...T) T {
	t, halves := elem.TypeOf[T](), bitsOf(xs)
	acc := t.Float32(halves[0])
	for _, h := range halves[1:] {
		switch x := t.Float32(h); op {
		case elem.Sum:
			acc += x
		case elem.Product:
			acc *= x
		case elem.Min:
			acc = min(acc, x)
		default:
			acc = max(acc, x)
		}
	}
	return elem.FromBits[T](uint64(t.FromFloat32(acc)))
}

// combineHalfRows takes all the rows in one pass, since each pass rounds.
func combineHalfRows[S ~[]T, T any](op elem.Op, acc S, rows []S) {
	srcs := append(make([][]byte, 0, 1+rowsPerPass), elem.Bytes(acc))
	for _, row := range rows {
		srcs = append(srcs, elem.Bytes(row))
	}
	vec.Reduce(op, elem.TypeOf[T](), srcs[:1], srcs)
}

func addHalfMoments[T any](m *Moments, xs []T) {
	var wide [momentsBlock]float32
	for block := range slices.Chunk(bitsOf(xs), momentsBlock) {
		elem.TypeOf[T]().Widen(wide[:], block)
		addBlock(m, wide[:len(block)])
	}
}

func addHalfRow[T any](elements []Moments, row []T) {
	t := elem.TypeOf[T]()
	for i, h := range bitsOf(row) {
		elements[i].Add(float64(t.Float32(h)))
	}
}

func bitsOf[T any](halves []T) []uint16 { return elem.View[uint16](elem.Bytes(halves)) }

// stepIfHalf is one step of a fold if T is a half, and otherwise returns asInteger. Its callers test
// only T's size, since a second call would keep them from being inlined.
func stepIfHalf[T any](op elem.Op, acc, x, asInteger T) T {
	if elem.IsHalf[T]() {
		return reduceHalves(op, acc, x)
	}
	return asInteger
}
