package distribute_test

import (
	"context"
	"fmt"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/distribute"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
)

// This prints the same under "mpirun -n 4".
func Example() {
	cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
		devices, err := distribute.Devices(ctx, world, "cpu")
		if err != nil {
			return err
		}
		defer device.CloseAll(devices)

		d, err := distribute.New(ctx, world, scheduler.Adaptive(devices),
			func(_ context.Context, _ *dispatcher.Batch, s generator.Span) (squares []int, _ error) {
				for i := s.Lo; i < s.Hi; i++ {
					squares = append(squares, i*i)
				}
				return squares, nil
			})
		if err != nil {
			return err
		}
		defer d.Close()

		squares, err := distribute.Reduce(ctx, d, generator.Range(0, 8), reduce.Concat)
		if err == nil && world.Rank() == 0 {
			fmt.Println(squares)
		}
		return err
	})
	// Output: [0 1 4 9 16 25 36 49]
}
