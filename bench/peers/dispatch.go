package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// contenders starts with fanfold, at one item a batch and one call of the generator for each.
var contenders = append([]contender{
	{"fanfold", openFanfold(generator.Slice[int])},
	{"fanfold, user's generator", openFanfold(func(xs []int) generator.WorkGenerator[[]int] { return &ownSlice{xs} })},
}, libraries...)

// ownSlice is a generator that fanfold must assume may block.
type ownSlice struct{ rest []int }

func (g *ownSlice) Remaining() int { return len(g.rest) }

func (g *ownSlice) Next(_ context.Context, n int) (batch []int, _ int, _ error) {
	if n = min(n, len(g.rest)); n == 0 {
		return nil, 0, io.EOF
	}
	batch, g.rest = g.rest[:n], g.rest[n:]
	return batch, n, nil
}

func openFanfold(generate func([]int) generator.WorkGenerator[[]int]) func(int, func(int) int) (mapper, func(), error) {
	return func(workers int, work func(int) int) (mapper, func(), error) {
		cpu, err := device.Open("cpu")
		if err != nil {
			return nil, nil, err
		}
		d, err := dispatcher.New(scheduler.Simple(cpu[0], 1), func(_ context.Context, _ *dispatcher.Batch, x []int) (int, error) {
			return work(x[0]), nil
		}, dispatcher.Pool(pool.Lanes(workers)))
		if err != nil {
			return nil, nil, errors.Join(err, cpu[0].Close())
		}
		return func(xs []int) ([]int, error) { return d.Run(context.Background(), generate(xs)) },
			func() { _, _ = d.Close(), cpu[0].Close() }, nil
	}
}

// churn is arithmetic that takes time in proportion to steps.
//
//go:noinline
func churn(x, steps int) int {
	for range steps {
		x = x*6364136223846793005 + 1442695040888963407
		x ^= x >> 29
	}
	return x
}

func compareDispatch(ctx context.Context, out io.Writer, rounds int) error {
	const probe = 1 << 20
	x := 1
	unit, err := medians(ctx, []trial{{run: func() error { x = churn(x, probe); return nil }}}, 21)
	if err != nil {
		return err
	}
	workers := runtime.GOMAXPROCS(0)
	rows := make([]string, len(contenders))
	header := "| |"
	for _, micros := range []time.Duration{0, 1, 2, 5, 20, 100} {
		cost := micros * time.Microsecond
		n := int(20*time.Millisecond/(cost+400)) * workers
		times, err := timeDispatch(ctx, workers, n, int(cost*probe/unit[0]), rounds)
		if err != nil {
			return err
		}
		header += fmt.Sprintf(" %d µs |", micros)
		for i, took := range times {
			rows[i] += fmt.Sprintf(" %d (%.2f) |", int(took)/n, float64(took)/float64(times[0]))
		}
	}
	fmt.Fprintf(out, "Nanoseconds of wall time per batch (and as a multiple of fanfold's), by the cost of a batch, on %d workers.\n\n", workers)
	fmt.Fprintf(out, "%s\n%s|\n", header, strings.Repeat("| --- ", strings.Count(header, "|")-1))
	for i, c := range contenders {
		fmt.Fprintf(out, "| %s |%s\n", c.name, rows[i])
	}
	return nil
}

// timeDispatch times each contender on n items, and checks every result.
func timeDispatch(ctx context.Context, workers, n, steps, rounds int) ([]time.Duration, error) {
	xs, want := make([]int, n), make([]int, n)
	for i := range xs {
		xs[i], want[i] = i, churn(i, steps)
	}
	var trials []trial
	for _, c := range contenders {
		apply, shut, err := c.open(workers, func(x int) int { return churn(x, steps) })
		if err != nil {
			return nil, err
		}
		defer shut()
		var got []int
		trials = append(trials, trial{c.name,
			func() (err error) { got, err = apply(xs); return err },
			func() error {
				if !slices.Equal(got, want) {
					return errWrong
				}
				return nil
			}})
	}
	return medians(ctx, trials, rounds)
}

var errWrong = errors.New("the results are wrong")
