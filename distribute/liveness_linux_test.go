package distribute_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/distribute"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/reduce"
)

func length(_ context.Context, _ *dispatcher.Batch, s span) (int, error) { return s.Len(), nil }

// collectivePerBatch has a number of batches that two ranks cannot share evenly.
func collectivePerBatch(r rig) (*distribute.Dispatcher[span, int], generator.WorkGenerator[span]) {
	return open(r, 1, func(ctx context.Context, _ *dispatcher.Batch, _ span) (int, error) {
		return 0, r.world.Barrier(ctx)
	}), generator.Range(0, 11)
}

func TestStuckRunsFailAndSlowOnesDoNot(t *testing.T) {
	const longWait = 6 * time.Second // outlasts the time in which a deadlock is found
	type program struct {
		run     func(rig) error
		failure string
	}
	programs := map[string]program{
		"a rank takes the zero of Fold for convergence": {func(r rig) (err error) {
			d := open(r, 1, length)
			for residual := 1; residual > 0 && err == nil; {
				residual, err = distribute.Fold(r.Context(), d, generator.Range(0, 10), 0, reduce.Add[int])
			}
			return err
		}, "rank 1 has finished, and rank 0 still waits for it"},
		"a collective in each batch of Each": {func(r rig) error {
			d, g := collectivePerBatch(r)
			return d.Each(r.Context(), g)
		}, "they wait for each other"},
		"a collective in each batch of Run": {func(r rig) error {
			d, g := collectivePerBatch(r)
			_, err := d.Run(r.Context(), g)
			return err
		}, "they wait for each other"},
		"a long batch": {func(r rig) error {
			_, err := open(r, 1, func(context.Context, *dispatcher.Batch, span) (int, error) {
				time.Sleep(longWait)
				return 0, nil
			}).Run(r.Context(), generator.Range(0, 1))
			return err
		}, ""},
		"a long backoff": {func(r rig) error {
			_, err := open(r, 1, func(_ context.Context, b *dispatcher.Batch, _ span) (int, error) {
				if b.Attempt == 1 {
					return 0, dispatcher.Recoverable(errBoom)
				}
				return 0, nil
			}, dispatcher.Retry(1, longWait)).Run(r.Context(), generator.Range(0, 1))
			return err
		}, ""},
	}
	mpitest.Program(func() {
		cluster.Main(context.Background(), func(_ context.Context, world *cluster.Comm) error {
			err := programs[os.Getenv("CASE")].run(rig{t, world})
			if err != nil && !errors.Is(err, cluster.ErrMismatch) {
				return cluster.Exit(9, err)
			}
			return err
		})
	})
	mpitest.AtOnce(t, programs, func(t *testing.T, l mpitest.Launcher, name string, p program) {
		if got := l.Launch(t, 2, "CASE="+name); got.Code != min(1, len(p.failure)) || !strings.Contains(got.Output, p.failure) {
			t.Errorf("want %q; got exit %d and:\n%s", p.failure, got.Code, got.Output)
		}
	})
}
