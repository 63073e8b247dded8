package spread

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

func TestACancelledCallDoesNotWaitForASilentRank(t *testing.T) {
	mpitest.Ranks(t, []int{2}, func(t *testing.T, world *cluster.Comm) {
		gracePeriod = 50 * time.Millisecond
		g, err := Join(t.Context(), world, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		ctx, cancel := context.WithCancel(t.Context())
		r, err := g.Start(ctx, Plan{Total: 10}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := g.Start(ctx, Plan{Total: 10}, nil); err == nil {
			t.Error("a second run started during the first")
		}
		// Rank 1 is silent until rank 0 has given up.
		for turn := range 2 {
			if world.Rank() == turn {
				cancel()
				if err := r.End(nil); !errors.Is(err, context.Canceled) {
					t.Errorf("End gave %v", err)
				}
				if _, err := g.Start(t.Context(), Plan{}, nil); !errors.Is(err, cluster.ErrBroken) {
					t.Errorf("the next run gave %v", err)
				}
			}
			if err := world.Barrier(t.Context()); err != nil {
				t.Error(err)
			}
		}
		cancel()
	})
}
