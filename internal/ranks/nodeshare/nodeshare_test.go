package nodeshare

import (
	"errors"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

func TestAssignLeavesNothingIdle(t *testing.T) {
	for n := 1; n <= 9; n++ {
		for ranks := 1; ranks <= 20; ranks++ {
			users := make([]int, n)
			for rank := range ranks {
				own := assign(n, rank, ranks)
				lo, hi := own.Lo, own.Hi
				if lo >= hi || hi-lo > (n+ranks-1)/ranks {
					t.Fatalf("rank %d of %d gets %d to %d of %d", rank, ranks, lo, hi, n)
				}
				for i := lo; i < hi; i++ {
					users[i]++
				}
			}
			if slices.Min(users) != max(ranks/n, 1) || slices.Max(users) != (ranks+n-1)/n {
				t.Errorf("%d ranks use %d things %v times", ranks, n, users)
			}
		}
	}
	if own := assign(0, 1, 2); own != (ranges.Range{}) {
		t.Errorf("got %v of nothing", own)
	}
}

func TestSharesOfFourGPUs(t *testing.T) {
	gputest.Standin(t)
	gputest.Require(t, 4)
	mpitest.Ranks(t, []int{3}, func(t *testing.T, world *cluster.Comm) {
		for _, c := range []struct{ specs, want [3]string }{
			{[3]string{"auto", " AUTO", "auto"}, [3]string{"cpu,cuda:0", "cpu,cuda:1", "cpu,cuda:2,cuda:3"}},
			{[3]string{"cpu@2", "cpu@2", "cpu@2"}, [3]string{"cpu@2", "cpu@2", "cpu@2"}},
			{[3]string{"cuda:1@2, cuda:3", "cuda:1@2,cuda:3", "cuda:1,cuda:3"}, [3]string{"cuda:1@2", "cuda:1@2", "cuda:3"}},
			{[3]string{"cuda:0,cuda:1", "cuda:2,cuda:3", "cuda:2,cuda:3"}, [3]string{"cuda:0,cuda:1", "cuda:2", "cuda:3"}},
			{[3]string{"cuda,cuda:1", "cuda:9", "gpu"}, [3]string{"cuda,cuda:1", "cuda:9", "gpu"}},
		} {
			spec, want := c.specs[world.Rank()], c.want[world.Rank()]
			if got, err := Spec(t.Context(), world, spec); got != want || err != nil {
				t.Errorf("the share of %q is %q, %v; want %q", spec, got, err, want)
			}
		}
		_, err := Open(t.Context(), world, []string{"cuda", "cuda:9", "cuda"}[world.Rank()])
		if _, elsewhere := errors.AsType[*cluster.RankError](err); !errors.Is(err, device.ErrUnavailable) || elsewhere == (world.Rank() == 1) {
			t.Errorf("with a GPU missing on rank 1: %v", err)
		}
	})
}
