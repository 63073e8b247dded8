// Distribute follows random walkers until they leave a disc, on any number of ranks:
//
//	go build -o walkers ./examples/distribute
//	./walkers
//	mpirun -n 4 ./walkers
//
// Each walker has its own random stream, the counts are integers and the sum is exact, so the result
// does not depend on the ranks, or on which of them took which walkers.
package main

import (
	"context"
	"fmt"
	"math"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/distribute"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/kernel/philox"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
)

const walkers, radius, step = 20_000, 1.0, 0.1

func main() { cluster.Main(context.Background(), run) }

// walk returns the x at which a walker left the disc, and after how long.
func walk(walker int) (x, time float64) {
	var y float64
	random := philox.New(1, walker)
	for math.Hypot(x, y) < radius {
		x, y, time = x+step*random.Normal(), y+step*random.Normal(), time+step*step
	}
	return x, time
}

func run(ctx context.Context, world *cluster.Comm) error {
	devices, err := distribute.Devices(ctx, world, "cpu")
	if err != nil {
		return err
	}
	defer device.CloseAll(devices)

	// The counts stay on each rank until Finish. The times travel to rank 0 as each batch's result.
	exits, err := collective.NewReducer[int64](collective.Sum, 2)
	if err != nil {
		return err
	}
	defer exits.Close()
	d, err := distribute.New(ctx, world, scheduler.Adaptive(devices),
		func(_ context.Context, b *dispatcher.Batch, s generator.Span) (*reduce.ExactSum[float64], error) {
			partial, err := exits.Partial(b.Lane())
			if err != nil {
				return nil, err
			}
			sides, err := partial.Host()
			if err != nil {
				return nil, err
			}
			times := new(reduce.ExactSum[float64])
			for walker := s.Lo; walker < s.Hi; walker++ {
				x, time := walk(walker)
				times.Add(time)
				if x < 0 {
					sides[0]++
				} else {
					sides[1]++
				}
			}
			return times, nil
		})
	if err != nil {
		return err
	}
	defer d.Close()

	total, err := distribute.Fold(ctx, d, generator.Range(0, walkers), nil, reduce.Merge)
	if err != nil {
		return err
	}
	sides := make([]int64, 2)
	if err := distribute.Finish(ctx, d, exits, sides); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("%d left and %d right, after %.6f on average\n", sides[0], sides[1], total.Value()/walkers)
	}
	return nil
}
