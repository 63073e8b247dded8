package reduce_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/reduce"
)

type half interface {
	collective.Float16 | collective.BFloat16
	Float32() float32
}

func TestHalvesMatchFloat32(t *testing.T) {
	t.Run("float16", func(t *testing.T) { halvesMatchFloat32(t, collective.ToFloat16) })
	t.Run("bfloat16", func(t *testing.T) { halvesMatchFloat32(t, collective.ToBFloat16) })
}

func mapped[A, B any](xs []A, f func(A) B) []B {
	ys := make([]B, len(xs))
	for i, x := range xs {
		ys[i] = f(x)
	}
	return ys
}

func sameFloat(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || a != a && b != b
}

func halvesMatchFloat32[H half](t *testing.T, round func(float32) H) {
	ones := []H{round(1), round(1)}
	prints(t, "[2 2] 1 0 1", must(reduce.SumEach([][]H{ones, ones})), must(reduce.Max([]H{round(1), round(-1), round(-2)})),
		must(reduce.Sum(ones[:0])), must(reduce.Product(ones[:0])))

	random := rand.New(rand.NewPCG(1, 1))
	special := []float32{0, float32(negativeZero), float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()), 0x1p-24, 0x1p-130, 65504}
	for _, shape := range [][2]int{{1, 5}, {2, 0}, {2, 300}, {3, 127}, {20, 3}, {20, 400}, {1100, 6}} {
		rows, columns := make([][]H, shape[0]), make([][]H, shape[1])
		for r := range rows {
			for i := range columns {
				x := float32(math.Copysign(math.Exp(random.NormFloat64()/4), random.Float64()-0.4))
				if i%3 == 2 && random.IntN(2) == 0 {
					x = special[random.IntN(len(special))]
				}
				rows[r], columns[i] = append(rows[r], round(x)), append(columns[i], round(x))
			}
		}
		halfOperators(t, round, rows, columns)
		halfMoments(t, rows, columns)
	}
}

// A Reduce function rounds once, and a Fold function at each step.
func halfOperators[H half](t *testing.T, round func(float32) H, rows, columns [][]H) {
	for name, op := range map[string]struct {
		reference func([]float32) (float32, error)
		whole     func([]H) (H, error)
		step      func(acc, x H) (H, error)
		each      func([][]H) ([]H, error)
		stepEach  func(acc, row []H) ([]H, error)
	}{
		"sum":     {reduce.Sum[float32], reduce.Sum[H], reduce.Add[H], reduce.SumEach[[]H], reduce.AddEach[[]H]},
		"product": {reduce.Product[float32], reduce.Product[H], reduce.Multiply[H], reduce.ProductEach[[]H], reduce.MultiplyEach[[]H]},
		"min":     {reduce.Min[float32], reduce.Min[H], reduce.Lesser[H], reduce.MinEach[[]H], reduce.LesserEach[[]H]},
		"max":     {reduce.Max[float32], reduce.Max[H], reduce.Greater[H], reduce.MaxEach[[]H], reduce.GreaterEach[[]H]},
	} {
		first := slices.Clone(rows[0])
		each, stepEach := must(op.each(rows)), must(fold(rows, nil, op.stepEach))
		if !slices.Equal(rows[0], first) {
			t.Fatalf("%s changed its input", name)
		}
		for i, column := range columns {
			once, stepwise := round(must(op.reference(mapped(column, H.Float32)))), column[0]
			for _, x := range column[1:] {
				stepwise = round(must(op.reference([]float32{stepwise.Float32(), x.Float32()})))
			}
			got := []H{must(op.whole(column)), each[i], must(fold(column[1:], column[0], op.step)), stepEach[i]}
			if want := []H{once, once, stepwise, stepwise}; !slices.Equal(got, want) {
				t.Fatalf("%s of column %d in %d rows of %d: got %v, want %v", name, i, len(rows), len(columns), got, want)
			}
		}
	}
}

func halfMoments[H half](t *testing.T, rows, columns [][]H) {
	wide := mapped(rows, func(row []H) []float32 { return mapped(row, H.Float32) })
	means, variances := must(reduce.MeanEach(wide)), must(reduce.VarianceEach(wide))
	if !slices.EqualFunc(must(reduce.MeanEach(rows)), means, sameFloat) || !slices.EqualFunc(must(reduce.VarianceEach(rows)), variances, sameFloat) {
		t.Fatalf("%d rows of %d: a mean or a variance differs", len(rows), len(columns))
	}
	var sent, received reduce.ElementMoments[H]
	for _, row := range rows {
		_ = sent.Add(row)
	}
	if err := received.UnmarshalBinary(must(sent.MarshalBinary())); err != nil {
		t.Fatal(err)
	}
	merged := must(reduce.Merge(nil, &received))
	for i, column := range columns {
		m := reduce.MomentsOf(mapped(column, H.Float32))
		got := []float64{must(reduce.Mean(column)), must(reduce.Variance(column)), reduce.MomentsOf(column).StandardError(),
			merged.At(i).Mean(), merged.At(i).Variance()}
		if want := []float64{m.Mean(), m.Variance(), m.StandardError(), means[i], variances[i]}; !slices.EqualFunc(got, want, sameFloat) {
			t.Fatalf("column %d in %d rows: got %v, want %v", i, len(rows), got, want)
		}
	}
}

func TestOtherTwoByteTypesAreIntegers(t *testing.T) {
	type BFloat16 uint16
	prints(t, "32512 32512 -2", must(reduce.Add[uint16](0x3F80, 0x3F80)), must(reduce.Sum([]BFloat16{0x3F80, 0x3F80})), must(reduce.Min([]int16{-1, -2})))
}
