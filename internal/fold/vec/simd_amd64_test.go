//go:build !purego

package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/internal/elem"
)

func set[T any](t *testing.T, variable *T, value T) {
	if !useAVX2 {
		t.Skip("needs AVX2 and F16C")
	}
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func TestTwinsMatchReference(t *testing.T) {
	set(t, &useAVX2, false)
	eachPair(t, checkRandomReductions)
}

func TestStreamingStoresMatchReference(t *testing.T) {
	set(t, &streamFrom, 0)
	eachPair(t, checkRandomReductions)
}

func TestEveryHalfMatchesTwin(t *testing.T) {
	a, b := make([]uint16, 1<<16), make([]uint16, 1<<16)
	for i := range a {
		a[i], b[i] = uint16(i), uint16(i+i%5*641)
	}
	srcs := [][]byte{elem.Bytes(a), elem.Bytes(b)}
	for _, dtype := range []elem.Type{elem.Float16, elem.BFloat16} {
		for _, op := range Ops {
			got, want := make([]byte, 2<<16), make([]byte, 2<<16)
			Reduce(op, dtype, [][]byte{got}, srcs)
			reducePortable(op, dtype, [][]byte{want}, srcs, 0, len(want))
			if !slices.Equal(got, want) {
				t.Errorf("%v %v differs", dtype, op)
			}
		}
	}
}

func TestAddExactMatchesTwin(t *testing.T) {
	t.Run("float32", addExactMatchesTwin[float32])
	t.Run("float64", addExactMatchesTwin[float64])
}

func addExactMatchesTwin[T float32 | float64](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := range 70 {
		guarded := slices.Repeat([]float64{7}, n+2)
		got, want := [][]float64{guarded[1 : n+1]}, [][]float64{slices.Clone(guarded[:n])}
		var gotOutliers, wantOutliers []int
		for range 30 {
			xs := make([]T, n)
			for i := range xs {
				xs[i] = T(math.Ldexp(rng.NormFloat64(), rng.IntN(1+n*n/2)-n*n/4))
				if rng.IntN(200) == 0 {
					xs[i] = T(math.NaN())
				}
			}
			got = AddExact(got, xs, func(i int, _ float64) { gotOutliers = append(gotOutliers, i) })
			want = addExactPortable(want, xs, 0, n, func(i int, _ float64) { wantOutliers = append(wantOutliers, i) })
		}
		if !slices.EqualFunc(got, want, slices.Equal) || !slices.Equal(gotOutliers, wantOutliers) || guarded[0] != 7 || guarded[n+1] != 7 {
			t.Fatalf("%d elements: got %v, want %v", n, got, want)
		}
	}
}
