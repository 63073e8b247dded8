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
	own, assigned := len(allowed[node.Rank()]), assignCores(allowed)[node.Rank()]
	if assigned < own && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(1, assigned*undivided()/own))
	}
	return nil
}

// assignCores gives each core to one of the ranks that may run on it, and returns how many each got.
func assignCores(allowed [][]int) []int {
	var sharers [][]int // by core
	for rank, cores := range allowed {
		for _, core := range cores {
			sharers = append(sharers, make([][]int, max(0, core+1-len(sharers)))...)
			sharers[core] = append(sharers[core], rank)
		}
	}
	counts := make([]int, len(allowed))
	for contenders := 1; contenders <= len(allowed); contenders++ { // the least contested cores first
		for _, ranks := range sharers {
			if len(ranks) != contenders {
				continue
			}
			fewest := ranks[0]
			for _, rank := range ranks {
				if counts[rank] < counts[fewest] {
					fewest = rank
				}
			}
			counts[fewest]++
		}
	}
	return counts
}
