package dispatcher_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

// eachPath runs f with Simple's fast path on and off.
func eachPath(t *testing.T, batch int, f func(t *testing.T, s scheduler.WorkScheduler)) {
	t.Helper()
	bubble(t, "fast path on", func(t *testing.T) { f(t, scheduler.Simple(open(t, "cpu")[0], batch)) })
	bubble(t, "fast path off", func(t *testing.T) { f(t, withoutFastPath{scheduler.Simple(open(t, "cpu")[0], batch)}) })
}

func TestALoneRunTakesTheFastPath(t *testing.T) {
	const batches, lanes = 200, 2
	eachPath(t, 1, func(t *testing.T, s scheduler.WorkScheduler) {
		_, off := s.(withoutFastPath)
		for name, run := range calls {
			for _, g := range bothGenerators(batches) {
				d := build(t, s, func(_ context.Context, _ *batch, in span) (span, error) {
					time.Sleep(time.Second + time.Duration(in.Lo*in.Lo)) // no two batches end together
					return in, nil
				}, withLanes(lanes))
				read := dispatcher.CountPaths(d)
				got, err := run(t.Context(), d, g)
				must(t, err)
				mustTile(t, got, batches)
				n := read()
				if off && (n.Continued > 0 || n.Assigned < batches) || !off && (n.Continued < batches-lanes || n.Assigned > lanes) {
					t.Errorf("%s on %T: %+v", name, g, n)
				}
			}
		}
	})
}

func TestRunsTakeTurnsAtTheOnlyLane(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, s scheduler.WorkScheduler) {
		d := build(t, s, takesASecond, withLanes(1))
		var long sync.WaitGroup
		long.Go(func() { _ = d.Each(t.Context(), generator.Range(0, 100)) })
		synctest.Wait()
		if took := timed(func() { must(t, d.Each(t.Context(), generator.Range(0, 1))) }); took > 3*time.Second {
			t.Errorf("a run of one batch took %v beside a long one", took)
		}
		long.Wait()
	})
}

func TestARetryGoesAheadOfNewBatches(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, s scheduler.WorkScheduler) {
		var order []int
		d := build(t, s, func(ctx context.Context, b *batch, in span) (span, error) {
			if order = append(order, in.Lo); in.Lo == 0 && b.Attempt == 1 {
				return in, errSoft
			}
			return takesASecond(ctx, b, in)
		}, withLanes(1), dispatcher.Retry(1, 1500*time.Millisecond))
		must(t, d.Each(t.Context(), generator.Range(0, 5)))
		if want := []int{0, 1, 2, 0, 3, 4}; !slices.Equal(order, want) {
			t.Errorf("the batches ran in the order %v, want %v", order, want)
		}
	})
}

func TestEveryLaneResumesAfterASlowFetch(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, s scheduler.WorkScheduler) {
		d := build(t, s, takesASecond, withLanes(2))
		g := &counter{end: 6, before: func(_ context.Context, item int) error {
			if item == 2 {
				time.Sleep(time.Second)
			}
			return nil
		}}
		if took := timed(func() { must(t, d.Each(t.Context(), g)) }); took != 4*time.Second {
			t.Errorf("three pairs of batches and one slow fetch took %v", took)
		}
	})
}

func TestEveryLaneResumesAfterABatchHadItsDeviceToItself(t *testing.T) {
	eachPath(t, 1, func(t *testing.T, s scheduler.WorkScheduler) {
		var crowded sync.Once
		d := build(t, s, func(_ context.Context, _ *batch, in span) (_ span, err error) {
			if time.Sleep(time.Second); in.Lo == 0 {
				crowded.Do(func() { err = device.ErrOutOfMemory })
			} else if in.Lo == 1 {
				time.Sleep(time.Second)
			}
			return in, err
		}, withLanes(2), dispatcher.Retry(0, 0))
		// Item 1 ends at 2 s, item 0 then runs alone, and the other ten run in pairs.
		if took := timed(func() { must(t, d.Each(t.Context(), generator.Range(0, 12))) }); took != 8*time.Second {
			t.Errorf("the run took %v, want 8s", took)
		}
	})
}
