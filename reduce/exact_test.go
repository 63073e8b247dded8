package reduce_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/fanfold/fanfold/reduce"
)

type float interface{ float32 | float64 }

var negativeZero = math.Copysign(0, -1)

func bigSum[T float](xs []T) T {
	var nonFinite T
	sum := big.NewFloat(negativeZero).SetPrec(2300)
	for _, x := range xs {
		if x-x != 0 {
			nonFinite += x
		} else {
			sum.Add(sum, big.NewFloat(float64(x)))
		}
	}
	switch {
	case nonFinite != nonFinite:
		return T(math.NaN())
	case nonFinite != 0:
		return nonFinite
	case unsafe.Sizeof(nonFinite) == 4:
		f, _ := sum.Float32()
		return T(f)
	}
	f, _ := sum.Float64()
	return T(f)
}

func sameBits[T float](a, b T) bool {
	return math.Float64bits(float64(a)) == math.Float64bits(float64(b))
}

// checkExact sums each column both ways, in a random order and random parts.
func checkExact[T float](t *testing.T, rng *rand.Rand, columns [][]T, want []T) {
	t.Helper()
	parts := 1 + rng.IntN(5)
	elementwise := make([]*reduce.ElementSums[T], parts)
	for i := range elementwise {
		elementwise[i] = new(reduce.ElementSums[T])
	}
	row := make([]T, len(columns))
	for _, r := range rng.Perm(len(columns[0])) {
		for i, column := range columns {
			row[i] = column[r]
		}
		if err := elementwise[rng.IntN(parts)].Add(row); err != nil {
			t.Fatal(err)
		}
	}
	got := must(reduce.MergeAll(elementwise)).Values()
	for i, column := range columns {
		var sums []*reduce.ExactSum[T]
		for part := range slices.Chunk(column, 1+rng.IntN(len(column))) {
			sums = append(sums, reduce.ExactSumOf(part))
		}
		if scalar := must(reduce.MergeAll(sums)).Value(); !sameBits(scalar, want[i]) || !sameBits(got[i], want[i]) {
			t.Fatalf("sum of %x: scalar %x, elementwise %x, want %x", column[:min(len(column), 20)], scalar, got[i], want[i])
		}
	}
}

func exactMatchesBig[T float](t *testing.T, lowest, highest int) {
	rng := rand.New(rand.NewPCG(4, 2))
	for range 400 {
		columns := make([][]T, 1+rng.IntN(1<<rng.IntN(9)))
		rows := 1 + rng.IntN(4000>>rng.IntN(5)/len(columns)+3)
		var want []T
		for i := range columns {
			spread := min(1<<rng.IntN(13), highest-lowest)
			base := [...]int{lowest, highest - spread, lowest + rng.IntN(highest-lowest-spread+1)}[rng.IntN(3)]
			for r := range rows {
				// Short significands make ties; negated terms make cancellation.
				x := T(math.Ldexp([...]float64{1 + rng.Float64()*0.99, 1, 1.5}[rng.IntN(3)], base+rng.IntN(spread)))
				switch choice := rng.IntN(1000); {
				case choice < 2 && i%4 == 3:
					x = T([...]float64{math.NaN(), math.Inf(1)}[choice])
				case choice < 100 || i%11 == 10:
					x = 0
				case choice < 500 && r > 0:
					x = columns[i][rng.IntN(r)]
				}
				if rng.IntN(2) == 0 {
					x = -x
				}
				columns[i] = append(columns[i], x)
			}
			want = append(want, bigSum(columns[i]))
		}
		checkExact(t, rng, columns, want)
	}
}

func TestExactSumsMatchBig(t *testing.T) {
	t.Run("float32", func(t *testing.T) { exactMatchesBig[float32](t, -149, 128) })
	t.Run("float64", func(t *testing.T) { exactMatchesBig[float64](t, -1074, 1024) })
}

func exactCase[T float](t *testing.T, want T, xs ...T) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 1))
	padded := append(slices.Repeat([]T{T(negativeZero)}, 1000), xs...)
	rng.Shuffle(len(padded), func(i, j int) { padded[i], padded[j] = padded[j], padded[i] })
	if got := reduce.ExactSumOf(padded).Value(); !sameBits(got, want) {
		t.Errorf("among -0s, the sum of %x is %x, want %x", xs, got, want)
	}
	for _, width := range []int{1, 17, 32, 131} { // staged and direct, with and without a tail
		checkExact(t, rng, slices.Repeat([][]T{xs}, width), slices.Repeat([]T{want}, width))
	}
}

func TestExactSumEdges(t *testing.T) {
	const huge, tiny = math.MaxFloat64, math.SmallestNonzeroFloat64
	inf := math.Inf(1)
	exactCase(t, 1, 1e100, 1, -1e100)
	exactCase(t, 1, 1, 0x1p-53)
	exactCase(t, 1+0x1p-52, 1, 0x1p-53, tiny)
	exactCase(t, -1-0x1p-51, -1-0x1p-52, -0x1p-53)
	exactCase(t, huge, huge, huge, -huge)
	exactCase(t, inf, huge, 0x1p970)
	exactCase(t, huge, huge, 0x1p970, -tiny)
	exactCase(t, -inf, huge, huge, -inf)
	exactCase(t, math.NaN(), inf, -inf)
	exactCase(t, 0x1p-1022-tiny, 0x1p-1022, -tiny)
	exactCase(t, negativeZero, negativeZero, negativeZero)
	exactCase(t, 0, negativeZero, 0)
	exactCase(t, 0, -huge, huge, negativeZero)
	exactCase[float32](t, 1+0x1p-23, 1, 0x1p-24, 0x1p-100) // rounding through float64 gives 1
	exactCase[float32](t, math.MaxFloat32, math.MaxFloat32, 0x1p103, -0x1p-149)
	exactCase(t, float32(inf), math.MaxFloat32, 0x1p103)
	// The largest steps that a digit can take, for more terms than fit between carries.
	for _, x := range []float64{0x1.fffffffffffffp0, -0x1.fffffffffffffp0, 0x1.fffffffffffffp959} {
		exactCase(t, 8192*x, slices.Repeat([]float64{x}, 8192)...)
	}
	if got := new(reduce.ExactSum[float64]).Value(); !sameBits(got, 0) {
		t.Errorf("an empty sum is %v", got)
	}
}

func TestExactSumsMergeWithThemselves(t *testing.T) {
	xs := []float64{1e300, 1, 0x1p-53, 0x1p-200, -1e300}
	scalar, elementwise := reduce.ExactSumOf(xs), new(reduce.ElementSums[float64])
	for _, x := range xs {
		_ = elementwise.Add([]float64{x})
	}
	for range 40 {
		must(reduce.Merge(scalar, scalar))
		must(reduce.Merge(elementwise, elementwise))
	}
	if want := 0x1p40 * (1 + 0x1p-52); scalar.Value() != want || elementwise.Values()[0] != want {
		t.Errorf("got %x and %x, want %x", scalar.Value(), elementwise.Values(), want)
	}
}

//go:noinline
func plainSum[T float](xs []T) (sum T) {
	for _, x := range xs {
		sum += x
	}
	return sum
}

//go:noinline
func plainSumEach[T float](xs []T, width int) []T {
	sums := make([]T, width)
	for ; len(xs) > 0; xs = xs[width:] {
		for i, x := range xs[:len(sums)] {
			sums[i] += x
		}
	}
	return sums
}

// BenchmarkExact reports the time of an exact sum, rounding included, over a plain loop's.
func BenchmarkExact(b *testing.B) {
	b.Run("float32", benchmarkExact[float32])
	b.Run("float64", benchmarkExact[float64])
}

func benchmarkExact[T float](b *testing.B) {
	compare := func(name string, exact, plain func()) {
		b.Run(name, func(b *testing.B) {
			var exactTime, plainTime time.Duration
			for b.Loop() {
				start := time.Now()
				exact()
				middle := time.Now()
				plain()
				exactTime, plainTime = exactTime+middle.Sub(start), plainTime+time.Since(middle)
			}
			b.ReportMetric(float64(exactTime)/float64(plainTime), "x-plain-cost")
		})
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, decades := range []float64{0, 30} {
		xs := make([]T, 512*500)
		for i := range xs {
			xs[i] = T(rng.NormFloat64() * math.Pow(10, -decades*rng.Float64()))
		}
		compare(fmt.Sprintf("decades=%v/scalar", decades), func() { reduce.ExactSumOf(xs).Value() }, func() { plainSum(xs) })
		compare(fmt.Sprintf("decades=%v/short", decades), func() {
			var sum reduce.ExactSum[T]
			for part := range slices.Chunk(xs, 400) {
				sum.Add(part...)
			}
			sum.Value()
		}, func() { plainSum(xs) })
		for _, width := range []int{2, 8, 100, 512} {
			compare(fmt.Sprintf("decades=%v/width=%d", decades, width), func() {
				var sums reduce.ElementSums[T]
				for row := range slices.Chunk(xs, width) {
					_ = sums.Add(row)
				}
				sums.Values()
			}, func() { plainSumEach(xs, width) })
		}
	}
}
