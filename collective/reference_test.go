package collective

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/fanfold/fanfold/internal/elem"
)

// reference combines sources one element at a time, as the package documentation states it.
func reference[T Number](op Op, srcs [][]T) []T {
	out := make([]T, len(srcs[0]))
	column := make([]T, len(srcs))
	for i := range out {
		for k := range srcs {
			column[k] = srcs[k][i]
		}
		var result any
		switch xs := any(column).(type) {
		case []float32:
			result = foldFloats(op, xs, math.Float32frombits(0x7fc00000))
		case []float64:
			result = foldFloats(op, xs, math.Float64frombits(0x7ff8<<48))
		case []Float16:
			result = ToFloat16(foldHalves(op, xs))
		case []BFloat16:
			result = ToBFloat16(foldHalves(op, xs))
		default:
			result = foldIntegers(op, column)
		}
		out[i] = result.(T)
	}
	return out
}

func fold[T Number](op Op, xs []T) T {
	acc := xs[0]
	for _, x := range xs[1:] {
		switch op {
		case Product:
			acc *= x
		case Min:
			acc = min(acc, x) // Go's own rules for NaN and zeros are ours
		case Max:
			acc = max(acc, x)
		default:
			acc += x
		}
	}
	return acc
}

func foldFloats[F float32 | float64](op Op, xs []F, nan F) F {
	acc := fold(op, xs)
	if op == Mean {
		acc /= F(len(xs))
	}
	if acc != acc {
		return nan
	}
	return acc
}

func foldHalves[H interface{ Float32() float32 }](op Op, hs []H) float32 {
	xs := make([]float32, len(hs))
	for i, h := range hs {
		xs[i] = h.Float32()
	}
	return foldFloats(op, xs, float32(math.NaN()))
}

func foldIntegers[T Number](op Op, xs []T) T {
	if op != Mean {
		return fold(op, xs)
	}
	sum := new(big.Int)
	for _, x := range xs {
		if x < 0 {
			sum.Add(sum, big.NewInt(int64(x)))
		} else {
			sum.Add(sum, new(big.Int).SetUint64(uint64(x)))
		}
	}
	if sum.Quo(sum, big.NewInt(int64(len(xs)))); sum.Sign() < 0 {
		return T(sum.Int64())
	}
	return T(sum.Uint64())
}

// sample returns values that tell orders and roundings apart, among zeros of both signs,
// subnormals, extremes, infinities and NaNs with payloads. Tame floats are small powers of two, whose
// sums and products are the same in any order.
func sample[T Number](random *rand.Rand, n int, tame bool) []T {
	dtype := elem.TypeOf[T]()
	size := dtype.Size()
	sign := uint64(1) << (8*size - 1)
	special := []uint64{0, sign, 1, sign | 1, sign - 1, math.MaxUint64, elem.Min.Identity(dtype),
		elem.Max.Identity(dtype), elem.Min.Identity(dtype) - 1, elem.Min.Identity(dtype) + 1}
	xs := make([]T, n)
	bytes := elem.Bytes(xs)
	for i := range xs {
		bits := random.Uint64()
		switch {
		case tame && dtype.IsFloat():
			xs[i] = fromFloat[T](math.Ldexp(float64(1-2*random.IntN(2)), random.IntN(3)))
			continue
		case i%7 == 3: // whole columns of zeros and subnormals
			bits = special[random.IntN(2+2*(i/7%2))]
		case i%7 == 5:
			bits = special[random.IntN(len(special))]
		case dtype.IsFloat() && i%7 != 6:
			xs[i] = fromFloat[T](random.NormFloat64() * 3)
			continue
		}
		for b := range size {
			bytes[i*size+b] = byte(bits >> (8 * b))
		}
	}
	return xs
}

func fromFloat[T Number](f float64) T {
	switch elem.TypeOf[T]() {
	case elem.Float16:
		return T(ToFloat16(float32(f)))
	case elem.BFloat16:
		return T(ToBFloat16(float32(f)))
	}
	return T(f)
}

func sameBits[T any](t testing.TB, what string, got, want []T) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d elements, want %d", what, len(got), len(want))
	}
	if string(elem.Bytes(got)) == string(elem.Bytes(want)) {
		return
	}
	for i := range got {
		if g, w := elem.Bytes(got[i:i+1]), elem.Bytes(want[i:i+1]); string(g) != string(w) {
			t.Fatalf("%s: element %d of %d is %v (% x), want %v (% x)", what, i, len(got), got[i], g, want[i], w)
		}
	}
}
