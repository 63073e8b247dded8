package scheduler_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

// fetchFreeItems runs items that cost no work, from a generator that takes delay(n) for n of them.
func fetchFreeItems(t *testing.T, items int, delay func(n int) time.Duration, check func(longest, total time.Duration)) {
	t.Helper()
	for _, opts := range [][]dispatcher.Option{nil, {dispatcher.Sync()}} {
		synctest.Test(t, func(t *testing.T) {
			d, err := dispatcher.New(scheduler.Adaptive(threeDevices(t)),
				func(context.Context, *dispatcher.Batch, generator.Span) (int, error) { return 0, nil }, opts...)
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			var longest time.Duration
			start, source := time.Now(), generator.Range(0, items)
			err = d.Each(t.Context(), generator.Func(func(ctx context.Context, n int) (generator.Span, int, error) {
				span, n, err := source.Next(ctx, n)
				longest = max(longest, delay(n))
				time.Sleep(delay(n))
				return span, n, err
			}))
			if err != nil {
				t.Fatal(err)
			}
			check(longest, time.Since(start))
		})
	}
}

func TestAdaptiveDoesNotWaitLongForASlowSourceToFillABatch(t *testing.T) {
	fetchFreeItems(t, 20_000, func(n int) time.Duration { return time.Duration(n) * time.Millisecond }, func(longest, _ time.Duration) {
		if longest > 100*time.Millisecond {
			t.Errorf("a batch took %v to fill", longest)
		}
	})
}

func TestAdaptiveStillGrowsBatchesFromASourceWithLatency(t *testing.T) {
	fetchFreeItems(t, 1_000_000, func(int) time.Duration { return time.Second }, func(_, total time.Duration) {
		if total > time.Minute {
			t.Errorf("the run took %v", total)
		}
	})
}
