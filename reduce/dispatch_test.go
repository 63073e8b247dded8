package reduce_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
)

func dispatch[I, O any](t *testing.T, spec string, batch int, work func(I) O) *dispatcher.WorkDispatcher[I, O] {
	devices := must(device.Open(spec))
	d := must(dispatcher.New(scheduler.RoundRobin(devices, batch),
		func(_ context.Context, _ *dispatcher.Batch, in I) (O, error) { return work(in), nil }))
	t.Cleanup(func() {
		d.Close()
		for _, dev := range devices {
			dev.Close()
		}
	})
	return d
}

// No call here names a type argument.
func TestFunctionsFitReduceAndFold(t *testing.T) {
	ctx := t.Context()
	items := func() generator.WorkGenerator[[]int] { return generator.Slice([]int{1, 2, 3, 4, 5, 6}) }

	rows := dispatch(t, "cpu@2", 2, func(xs []int) []int { return xs })
	prints(t, "[1 2 3 4 5 6] [1 2 3 4 5 6] [9 12] [9 12] [3 4]",
		must(dispatcher.Reduce(ctx, rows, items(), reduce.Concat)),
		must(dispatcher.Fold(ctx, rows, items(), nil, reduce.Append)),
		must(dispatcher.Reduce(ctx, rows, items(), reduce.SumEach)),
		must(dispatcher.Fold(ctx, rows, items(), nil, reduce.AddEach)),
		must(dispatcher.Reduce(ctx, rows, items(), reduce.MeanEach)))

	numbers := dispatch(t, "cpu@2", 2, func(xs []int) float32 { return float32(xs[0]) })
	prints(t, "9 9 15 5 3",
		must(dispatcher.Reduce(ctx, numbers, items(), reduce.Sum)),
		must(dispatcher.Fold(ctx, numbers, items(), 0, reduce.Add)),
		must(dispatcher.Fold(ctx, numbers, items(), 1, reduce.Multiply)),
		must(dispatcher.Reduce(ctx, numbers, items(), reduce.Max)),
		must(dispatcher.Reduce(ctx, numbers, items(), reduce.Mean)))

	tables := dispatch(t, "cpu@2", 2, func(in generator.Table) generator.Table { return in })
	table := must(generator.NewTable(generator.NewColumn("x", []int{1, 2, 3}, 1)))
	prints(t, "[1 2 3]", must(generator.Values[int](must(dispatcher.Reduce(ctx, tables, generator.Columns(table), reduce.ConcatTables)), "x")))
}

func TestSchedulingCannotChangeAnExactSum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	xs := make([]float64, 5000)
	for i := range xs {
		xs[i] = math.Ldexp(rng.NormFloat64(), rng.IntN(80))
	}
	want := bigSum(xs)
	for _, spec := range []string{"cpu", "cpu@3"} {
		for _, batch := range []int{1, 7, 700, 5000} {
			d := dispatch(t, spec, batch, reduce.ExactSumOf[float64])
			reduced := must(dispatcher.Reduce(t.Context(), d, generator.Slice(xs), reduce.MergeAll))
			folded := must(dispatcher.Fold(t.Context(), d, generator.Slice(xs), nil, reduce.Merge))
			if reduced.Value() != want || folded.Value() != want {
				t.Errorf("%s, batches of %d: got %x and %x, want %x", spec, batch, reduced.Value(), folded.Value(), want)
			}
		}
	}
}
