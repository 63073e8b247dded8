package selftest

import (
	"context"
	_ "embed"
	"math"
	"math/big"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/distribute"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

//go:embed c/tallies.c
var talliesSource []byte

const fewBins, manyBins = 7, 10007

func talliesSpec() kernel.Spec {
	few := []int{fewBins}
	return kernel.Spec{
		Path: "tallies.c", Source: talliesSource,
		Inputs: []kernel.Field{{Name: "x", Type: kernel.Float64}},
		Tallies: []kernel.Tally{
			{Name: "few", Type: kernel.Float64, Shape: few, Op: collective.Sum},
			{Name: "many", Type: kernel.Float64, Shape: []int{manyBins}, Op: collective.Sum},
			{Name: "narrow", Type: kernel.Float32, Shape: few, Op: collective.Sum},
			{Name: "most", Type: kernel.Float64, Shape: few, Op: collective.Max},
			{Name: "indexes", Type: kernel.Int64, Shape: few, Op: collective.Sum},
		},
	}
}

// terms span 120 bits. Those in the second half undo the large ones of the first in the few bins, so
// a sum that rounds on the way is far off.
func terms(n int) []float64 {
	x, half := make([]float64, n), n/2/fewBins*fewBins
	for i := range x {
		x[i] = math.Ldexp(float64(int64(noise(2, i))), int(noise(3, i)%120)-123)
		if i >= half && i < 2*half && math.Abs(x[i-half]) > 1 {
			x[i] = -x[i-half]
		} else if i >= half && math.Abs(x[i]) > 1 {
			x[i] = 1 / x[i]
		}
	}
	return x
}

// exactSums adds term i to bin i mod bins with no rounding, and then rounds once.
func exactSums[T float32 | float64](x []float64, bins int, round func(*big.Float) (T, big.Accuracy)) []T {
	sums := make([]T, bins)
	for bin := range sums {
		sum, term := new(big.Float).SetPrec(512), new(big.Float)
		for i := bin; i < len(x); i += bins {
			sum.Add(sum, term.SetFloat64(float64(T(x[i]))))
		}
		sums[bin], _ = round(sum)
	}
	return sums
}

type tallyRun = distribute.Dispatcher[generator.Span, struct{}]

// A tally is a kernel's argument, and the collective that finishes it and judges the result.
type tally struct {
	arg    kernel.Arg
	finish func(*tallyRun) error
}

func newTally[T kernel.Count](f *fixture, name string, op collective.Op, want []T) tally {
	r := hold(f, "make a reducer", func() (*collective.Reducer[T], error) { return collective.NewReducer[T](op, len(want)) }, (*collective.Reducer[T]).Close)
	if f.err != nil {
		return tally{}
	}
	return tally{kernel.Reducer(name, r), func(d *tallyRun) error {
		got := make([]T, len(want))
		err := distribute.Finish(f.ctx, d, r, got)
		f.do("tally "+name, func() error {
			if err != nil {
				return err
			}
			return sameBits(got, want)
		})
		return err
	}}
}

// checkTallies is a collective that shares one run among the devices of all ranks.
func (ks *kernels) checkTallies(f *fixture, ranks *cluster.Comm, devices []device.Device) {
	x := terms(ks.TallyItems)
	most, indexes := slices.Clone(x[:fewBins]), make([]int64, fewBins)
	for i := range x {
		most[i%fewBins] = max(most[i%fewBins], x[i])
		indexes[i%fewBins] += int64(i)
	}
	tallies := []tally{
		newTally(f, "few", collective.Sum, exactSums(x, fewBins, (*big.Float).Float64)),
		newTally(f, "many", collective.Sum, exactSums(x, manyBins, (*big.Float).Float64)),
		newTally(f, "narrow", collective.Sum, exactSums(x, fewBins, (*big.Float).Float32)),
		newTally(f, "most", collective.Max, most),
		newTally(f, "indexes", collective.Sum, indexes),
	}
	for _, d := range devices {
		f.do("compile", func() error { return ks.tallies.Compile(f.ctx, d) })
	}
	if !f.agree(ranks) {
		return
	}
	work := func(ctx context.Context, b *dispatcher.Batch, s generator.Span) (struct{}, error) {
		args := []kernel.Arg{kernel.Slice("x", x[s.Lo:s.Hi])}
		for _, t := range tallies {
			args = append(args, t.arg)
		}
		return struct{}{}, ks.tallies.Run(ctx, b.Lane(), s.Lo, s.Hi-s.Lo, args...)
	}
	batch := len(x)/(3*len(devices)*ranks.Size()) + 1
	d := hold(f, "start lanes", func() (*tallyRun, error) {
		return distribute.New(f.ctx, ranks, scheduler.RoundRobin(devices, batch), work, dispatcher.Pool(pool.Lanes(2)))
	}, (*tallyRun).Close)
	if !f.do("run", func() error { return d.Each(f.ctx, generator.Range(0, len(x))) }) {
		return
	}
	for _, t := range tallies {
		if t.finish(d) != nil { // a wrong value is one rank's own, and must not take it out of step
			return
		}
	}
}
