package nodeshare

import (
	"context"
	"os"
	"runtime"
	"sync"

	"github.com/fanfold/fanfold/cluster"
)

// undivided is GOMAXPROCS before any division, which may be below the cores in a container.
var undivided = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })

// DivideCores is a collective that lowers GOMAXPROCS to this rank's part of the cores that it shares
// with other ranks of its node. A rank that is bound to cores of its own keeps them all, and so does
// one whose environment sets GOMAXPROCS.
func DivideCores(ctx context.Context, world *cluster.Comm) error {
	node, err := world.Node(ctx)
	if err != nil || node.Size() == 1 {
		return err
	}
	allowed, err := cluster.AllGatherValues(ctx, node, allowedCores())
	if err != nil {
		return err
	}
	own, dealt := len(allowed[node.Rank()]), dealCores(allowed)[node.Rank()]
	if dealt < own && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(1, dealt*undivided()/own))
	}
	return nil
}

// dealCores gives each core to one of the ranks that may run on it, and returns how many each got.
func dealCores(allowed [][]int) []int {
	var rivals [][]int // by core
	for rank, cores := range allowed {
		for _, core := range cores {
			rivals = append(rivals, make([][]int, max(0, core+1-len(rivals)))...)
			rivals[core] = append(rivals[core], rank)
		}
	}
	counts := make([]int, len(allowed))
	for contenders := 1; contenders <= len(allowed); contenders++ { // the least contested cores first
		for _, ranks := range rivals {
			if len(ranks) != contenders {
				continue
			}
			poorest := ranks[0]
			for _, rank := range ranks {
				if counts[rank] < counts[poorest] {
					poorest = rank
				}
			}
			counts[poorest]++
		}
	}
	return counts
}
