package reduce_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/reduce"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func fold[O, Of any](parts []O, acc Of, f func(Of, O) (Of, error)) (_ Of, err error) {
	for _, part := range parts {
		if acc, err = f(acc, part); err != nil {
			break
		}
	}
	return acc, err
}

func prints(t *testing.T, want string, got ...any) {
	t.Helper()
	if s := strings.TrimSpace(fmt.Sprintln(got...)); s != want {
		t.Errorf("got %s, want %s", s, want)
	}
}

func TestScalars(t *testing.T) {
	xs := []int8{100, -3, 100}
	prints(t, "-59 -48 -3 100", must(reduce.Sum(xs)), must(reduce.Product(xs)), must(reduce.Min(xs)), must(reduce.Max(xs)))
	prints(t, "-59 -48 -3 100", must(fold(xs, int8(0), reduce.Add)), must(fold(xs, int8(1), reduce.Multiply)),
		must(fold(xs, int8(127), reduce.Lesser)), must(fold(xs, int8(-128), reduce.Greater)))
	prints(t, "0 1", must(reduce.Sum(xs[:0])), must(reduce.Product(xs[:0])))
	prints(t, "100 0", must(reduce.Mean([]int8{100, 100})), must(reduce.Variance([]float64{0.1, 0.1, 0.1})))
	prints(t, "-0 NaN", must(reduce.Min([]float64{0, negativeZero})), must(reduce.Max([]float64{1, math.NaN(), 2})))
}

func TestConcat(t *testing.T) {
	parts := [][]string{{"a"}, nil, {"b", "c"}}
	prints(t, "[a b c] [a b c]", must(reduce.Concat(parts)), must(fold(parts, nil, reduce.Append)))
	table := func(name string, xs ...int) generator.Table {
		return must(generator.NewTable(generator.NewColumn(name, xs, 1)))
	}
	joined := must(reduce.ConcatTables([]generator.Table{table("x", 1), table("x", 2, 3)}))
	prints(t, "[1 2 3]", must(generator.Values[int](joined, "x")))
	if errorOf(reduce.ConcatTables([]generator.Table{table("x", 1), table("y", 2)})) == nil {
		t.Error("joined tables with different columns")
	}
}

func elementwiseMatchesScalar[T reduce.Number](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, op := range []struct {
		scalar func([]T) (T, error)
		each   func([][]T) ([]T, error)
		fold   func(acc, row []T) ([]T, error)
	}{
		{reduce.Sum[T], reduce.SumEach[[]T], reduce.AddEach[[]T]},
		{reduce.Product[T], reduce.ProductEach[[]T], reduce.MultiplyEach[[]T]},
		{reduce.Min[T], reduce.MinEach[[]T], reduce.LesserEach[[]T]},
		{reduce.Max[T], reduce.MaxEach[[]T], reduce.GreaterEach[[]T]},
	} {
		for range 20 {
			rows, want := make([][]T, 1+rng.IntN(20)), make([]T, rng.IntN(400))
			for i := range want {
				column := make([]T, len(rows))
				for r := range rows {
					column[r] = T(rng.IntN(200)-100) / 7
					rows[r] = append(rows[r], column[r])
				}
				want[i] = must(op.scalar(column))
			}
			first := slices.Clone(rows[0])
			if !slices.Equal(must(op.each(rows)), want) || !slices.Equal(must(fold(rows, nil, op.fold)), want) || !slices.Equal(rows[0], first) {
				t.Fatalf("%d rows of %d %T: wrong result, or the input changed", len(rows), len(want), want)
			}
		}
	}
}

func TestElementwiseMatchesScalar(t *testing.T) {
	type joules float32
	elementwiseMatchesScalar[joules](t)
	elementwiseMatchesScalar[float64](t)
	elementwiseMatchesScalar[int](t)
	elementwiseMatchesScalar[int16](t)
	elementwiseMatchesScalar[uint8](t)
}

func TestEmptyAndRaggedInput(t *testing.T) {
	var none []float64
	var noRows [][]float64
	for i, err := range []error{
		errorOf(reduce.Min(none)), errorOf(reduce.Max(none)), errorOf(reduce.Mean(none)), errorOf(reduce.Variance(none)),
		errorOf(reduce.MinEach(noRows)), errorOf(reduce.MaxEach(noRows)), errorOf(reduce.MeanEach(noRows)),
	} {
		if !errors.Is(err, reduce.ErrEmpty) {
			t.Errorf("empty case %d: %v", i, err)
		}
	}
	prints(t, "[] []", must(reduce.SumEach(noRows)), new(reduce.ElementSums[float64]).Values())

	ragged := [][]float64{{}, {1, 2}}
	var sums [2]reduce.ElementSums[float64]
	var moments [2]reduce.ElementMoments[float64]
	for i, row := range ragged {
		_, _ = sums[i].Add(row), moments[i].Add(row)
	}
	var binless reduce.Histogram
	binless.Add(1)
	h := must(reduce.NewHistogram(0, 1, 2))
	for i, err := range []error{
		errorOf(reduce.SumEach(ragged)), errorOf(reduce.VarianceEach(ragged)), errorOf(fold(ragged, nil, reduce.AddEach)),
		sums[1].Add([]float64{1}), sums[1].Merge(&sums[0]), moments[1].Add([]float64{1}), moments[1].Merge(&moments[0]),
		h.Merge(must(reduce.NewHistogram(0, 1, 3))), h.Merge(&binless), binless.Merge(h),
		errorOf(reduce.MergeAll([]*reduce.Histogram{h, nil, must(reduce.NewHistogram(0, 2, 2))})),
	} {
		if !errors.Is(err, reduce.ErrMismatch) {
			t.Errorf("ragged case %d: %v", i, err)
		}
	}
	prints(t, "[1 2] 1", sums[1].Values(), moments[1].At(0).Count())
}

func TestMomentsKeepATinySpread(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, offset := range []float64{3, 1e9, -1e15} {
		xs := make([]float64, 3000)
		sum, squares, n := new(big.Rat), new(big.Rat), big.NewRat(int64(len(xs)), 1)
		var single reduce.Moments
		var halves [2]reduce.ElementMoments[float64]
		for i := range xs {
			xs[i] = offset + rng.NormFloat64()
			single.Add(xs[i])
			_ = halves[i%2].Add(xs[i : i+1])
			x := new(big.Rat).SetFloat64(xs[i])
			sum.Add(sum, x)
			squares.Add(squares, x.Mul(x, x))
		}
		mean, _ := sum.Quo(sum, n).Float64()
		variance, _ := squares.Sub(squares.Quo(squares, n), sum.Mul(sum, sum)).Float64()
		var parts []*reduce.Moments
		for part := range slices.Chunk(xs, 37) {
			parts = append(parts, reduce.MomentsOf(part), new(reduce.Moments))
		}
		for i, m := range []*reduce.Moments{
			&single, reduce.MomentsOf(xs), must(fold(parts, nil, reduce.Merge)), must(reduce.Merge(&halves[0], &halves[1])).At(0),
		} {
			if m.Count() != 3000 || !(math.Abs(m.Mean()/mean-1) < 1e-15) || !(math.Abs(m.Variance()/variance-1) < 1e-13) {
				t.Errorf("offset %g, way %d: got %v and %v, want %v and %v", offset, i, m.Mean(), m.Variance(), mean, variance)
			}
		}
	}
}

func TestMomentsEdges(t *testing.T) {
	inf := math.Inf(1)
	for want, xs := range map[string][]float64{
		"NaN NaN NaN": nil, "5 0 NaN": {5}, "2 1 2": {1, 3}, "+Inf NaN NaN": {1, inf, 2},
		"1e+308 0 0": {1e308, 1e308}, "0 +Inf +Inf": {1e308, -1e308},
	} {
		m := reduce.MomentsOf(xs)
		prints(t, want, m.Mean(), m.Variance(), m.SampleVariance())
	}
	rows := [][]int{{1, 10}, {3, 10}}
	prints(t, "[2 10] [1 0]", must(reduce.MeanEach(rows)), must(reduce.VarianceEach(rows)))
}

func TestHistogramFollowsItsEdges(t *testing.T) {
	inf := math.Inf(1)
	for _, h := range []*reduce.Histogram{
		must(reduce.NewHistogram(-0.3, 0.7, 97)), must(reduce.NewHistogram(0, 1e-320, 4)),
		must(reduce.NewHistogramEdges([]float64{1, 10, 100, 1e3})), must(reduce.NewHistogramEdges([]float64{-inf, 0, 1, inf})),
	} {
		edges := h.Edges()
		for i := range edges[1:] {
			part := h.Blank()
			part.Add(edges[i], math.Nextafter(edges[i], inf), math.Nextafter(edges[i+1], -inf))
			if part.Counts()[i] != 3 {
				t.Errorf("bin %d of %v: %v", i, edges, part.Counts())
			}
			must(reduce.Merge(h, part))
		}
		h.Add(edges[len(edges)-1])
		prints(t, "3 4", h.Counts()[0], h.Counts()[len(edges)-2])
	}
	h := must(reduce.NewHistogram(0, 1, 2))
	h.Add(-inf, -1e-300, negativeZero, 1, inf, math.NaN())
	h = must(reduce.MergeAll([]*reduce.Histogram{h, {}, h}))
	prints(t, "4 [2 2] 2 2", h.Below(), h.Counts(), h.Above(), h.NaNs())
}

func TestBadBinsAreRefused(t *testing.T) {
	for i, err := range []error{
		errorOf(reduce.NewHistogram(0, 1, 0)), errorOf(reduce.NewHistogram(0, 1, math.MaxInt)),
		errorOf(reduce.NewHistogram(1, 1, 2)), errorOf(reduce.NewHistogram(0, math.NaN(), 2)),
		errorOf(reduce.NewHistogram(0, math.Inf(1), 2)), errorOf(reduce.NewHistogram(1, 1+0x1p-52, 8)),
		errorOf(reduce.NewHistogramEdges([]float64{1})), errorOf(reduce.NewHistogramEdges([]float64{1, math.NaN(), 2})),
	} {
		if err == nil {
			t.Errorf("case %d was accepted", i)
		}
	}
}
