package team_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/team"
)

// fill leaves n copies of the worker's id on its device.
var fill = team.Register1("fill", func(_ context.Context, w *team.Worker, n int) (device.Buffer[float32], error) {
	b, err := device.Alloc[float32](w.Device(), n)
	if err != nil {
		return b, err
	}
	return b, device.Fill(w.Stream(), b, float32(w.ID()))
})

// With the world of cluster.Main in place of nil, the same program also runs under mpirun.
func Example() {
	err := team.Run(context.Background(), nil, func(ctx context.Context, t *team.Team) error {
		x := fill.Call(t, team.Value(3))
		team.AllReduce(t.InGroups(), collective.Sum, x, x)
		for worker := range t.Workers() {
			sums, err := team.Download(ctx, x, worker)
			if err != nil {
				return err
			}
			fmt.Println(worker, sums)
		}
		return nil
	}, team.Devices("cpu@4"), team.Groups(2))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 0 [1 1 1]
	// 1 [1 1 1]
	// 2 [5 5 5]
	// 3 [5 5 5]
}
