// Package tallytest stands in for a kernel in tests of exact sums.
package tallytest

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/tally"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/reduce"
)

// Add adds a term to each bin, on any device. As a kernel does, it asks only for the planes that it
// needs, and uses the rest plane for the others. It does not carry, so it suits a few dozen calls.
func Add[T float32 | float64](ctx context.Context, t *tally.Tally, lane *pool.Lane, terms []T) error {
	l := poolbridge.Lane(lane)
	if err := t.Claim(l); err != nil {
		return err
	}
	sum := split(terms)
	for p, digits := range sum.Digits {
		if digits == nil {
			continue
		}
		b, granted, err := t.Digits(l, p)
		if granted {
			err = AddTo(ctx, lane, b, digits)
		} else {
			for i, d := range digits {
				addToRest(sum, i, math.Ldexp(float64(d), p*exact.DigitBits+exact.LowestBit))
			}
		}
		if err != nil {
			return err
		}
	}
	if sum.Rest == nil {
		return nil
	}
	b, err := t.Rest(l)
	if err != nil {
		return err
	}
	return AddTo(ctx, lane, b, sum.Rest)
}

func split[T float32 | float64](terms []T) *exact.Sum {
	sum := &exact.Sum{Len: len(terms)}
	for i, term := range terms {
		sum.AddTerm(i, float64(term))
	}
	return sum
}

func addToRest(sum *exact.Sum, bin int, x float64) {
	if sum.Rest == nil {
		sum.Rest = make([]float64, sum.Len)
	}
	sum.Rest[bin] += x
}

// AddTo adds values to the bins of a partial, on any device.
func AddTo[T int64 | float32 | float64](ctx context.Context, l *pool.Lane, partial dev.Region, values []T) error {
	typed, bins := bridge.Buffer[T](partial), make([]T, len(values))
	if err := errors.Join(device.Download(l.Stream(), bins, typed), l.Stream().Sync(ctx)); err != nil {
		return err
	}
	for i, x := range values {
		bins[i] += x
	}
	return device.Upload(l.Stream(), typed, bins)
}

// Bins is the length of the rows that Terms makes.
const Bins = 9

// Terms returns a row for each of an even number of items. Its bins hold cancellation, subnormals,
// overflow, infinities and NaN, and terms from the whole range of T.
func Terms[T float32 | float64](random *rand.Rand, items int) [][]T {
	least, most := -1074, 1024
	if _, single := any(T(0)).(float32); single {
		least, most = -149, 128
	}
	near := func(exponent int) T { return T(math.Ldexp(1.9*random.Float64()-0.95, exponent)) }
	rows := make([][]T, items)
	for i := range rows {
		rows[i] = []T{near(0), near(random.IntN(120) - 60), near(least + 8), near(most), near(least + random.IntN(most-least)),
			near(random.IntN(most)), 0, near(0), near(0)}
		if i%2 == 1 && i > 1 {
			rows[i][5] = -rows[i-1][5]
		}
	}
	rows[0][5], rows[1][5] = near(-40), near(-70) // all that the cancellation leaves
	rows[0][7], rows[0][8], rows[items-1][8] = T(math.Inf(-1)), T(math.Inf(1)), T(math.Inf(-1))
	return rows
}

// Sums returns the exact sum of each bin of the rows, rounded once.
func Sums[T float32 | float64](rows [][]T) []T {
	sums := make([]T, len(rows[0]))
	for bin := range sums {
		var sum reduce.ExactSum[T]
		for _, row := range rows {
			sum.Add(row[bin])
		}
		if sums[bin] = sum.Value(); math.IsNaN(float64(sums[bin])) {
			sums[bin] = T(math.Float64frombits(0x7FF8 << 48))
		}
	}
	return sums
}
