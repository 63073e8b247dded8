// Cluster estimates how much of a beam crosses a layered shield, on any number of ranks:
//
//	go build -o shield ./examples/cluster
//	./shield
//	mpirun -n 4 ./shield
//
// Each block of particles has its own random stream and the tallies are integers, so the result
// does not depend on the number of ranks.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/fanfold/fanfold/cluster"
)

const blocks, particlesPerBlock = 64, 20_000

func main() { cluster.Main(context.Background(), run) }

func run(ctx context.Context, world *cluster.Comm) error {
	// Only each node's root supplies the table, and the node holds one copy.
	absorption, err := cluster.Share(ctx, world, []float64{0.1, 0.5, 0.25})
	if err != nil {
		return err
	}
	layers := len(absorption.Data())
	stopped := make([]int64, layers+1) // the last counts those that got through
	for block := world.Rank(); block < blocks; block += world.Size() {
		random := rand.New(rand.NewPCG(1, uint64(block)))
		for range particlesPerBlock {
			layer := 0
			for layer < layers && random.Float64() >= absorption.Data()[layer] {
				layer++
			}
			stopped[layer]++
		}
	}
	if err := absorption.Free(ctx); err != nil {
		return err
	}
	if err := cluster.Reduce(ctx, world, cluster.Sum, stopped, stopped, 0); err != nil {
		return err
	}
	return world.OnRoot(ctx, func() error {
		_, err := fmt.Printf("absorbed by layer: %v\ntransmitted: %.4f\n",
			stopped[:layers], float64(stopped[layers])/(blocks*particlesPerBlock))
		return err
	})
}
