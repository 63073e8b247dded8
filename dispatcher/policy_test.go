package dispatcher_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

func takesASecond(_ context.Context, _ *batch, in span) (span, error) {
	time.Sleep(time.Second)
	return in, nil
}

func TestABadPolicyIsAnError(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		for want, a := range map[string]scheduler.Assignment{
			"batch size of 0":       {},
			"unknown device 2":      {Device: 2, Size: 1},
			"unknown device -1":     {Device: -1, Size: 1},
			"unknown placement":     {Size: 1, Placement: 9},
			"every device was idle": {Wait: true},
		} {
			d := build(t, &custom{devices: open(t, "cpu@2"), assign: func(scheduler.Request) (scheduler.Assignment, error) { return a, nil }}, echo, mode)
			for _, g := range bothGenerators(3) {
				if err := d.Each(t.Context(), g); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			}
		}
	})
	bubble(t, "busy device", func(t *testing.T) {
		first := func(scheduler.Request) (scheduler.Assignment, error) { return scheduler.Assignment{Size: 1}, nil }
		d := build(t, &custom{devices: open(t, "cpu@2"), assign: first}, takesASecond, withLanes(1))
		if err := d.Each(t.Context(), generator.Range(0, 3)); err == nil || !strings.Contains(err.Error(), "no idle lane") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatThePolicyIsTold(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		var dispatched, completed, load, peak int
		s := &custom{
			devices: open(t, "cpu"),
			assign: func(r scheduler.Request) (scheduler.Assignment, error) {
				if r.Devices[0].Load != load || r.Offset != 3*r.Batch && r.Offset != 10 {
					t.Errorf("request %+v at a load of %d", r, load)
				}
				return scheduler.Assignment{Size: 3}, nil
			},
			dispatched: func(d scheduler.Dispatch) {
				dispatched, load, peak = dispatched+d.Items, load+d.Items, max(peak, load+d.Items)
			},
			completed: func(c scheduler.Completion) {
				if completed, load = completed+c.Items, max(0, load-c.Items); c.Elapsed != time.Second || c.Failed {
					t.Errorf("completion %+v", c)
				}
			},
		}
		mustWork(t, build(t, s, takesASecond, mode), 10)
		want := []int{20, 20, 6}
		if strings.HasSuffix(t.Name(), "/sync") {
			want = []int{0, 20, 0}
		}
		if got := []int{dispatched, completed, peak}; !slices.Equal(got, want) {
			t.Errorf("items dispatched, completed and at once: %v, want %v", got, want)
		}
	})
}

func TestPartitionsRunAtOnceAndNeverMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ds, counts := open(t, "cpu@4"), []int{1001, 0, 1000, 500}
		d := build(t, scheduler.Partitioned(ds, counts, 10), func(ctx context.Context, b *batch, in span) (span, error) {
			home := ds[3]
			if in.Hi <= 1001 {
				home = ds[0]
			} else if in.Hi <= 2001 {
				home = ds[2]
			}
			if b.Lane().Device() != home || in.Len() > 10 || b.Offset != in.Lo {
				t.Errorf("%v ran on %v", in, b.Lane())
			}
			return takesASecond(ctx, b, in)
		}, withLanes(1))
		for name, run := range calls {
			start := time.Now()
			got, err := run(t.Context(), d, generator.Range(0, 2501))
			must(t, err)
			mustTile(t, got, 2501)
			if took := time.Since(start); name != "Stream" && name != "Fold" && took != 101*time.Second {
				t.Errorf("%s took %v, want the 101 s of the largest partition", name, took)
			}
		}
		mustWork(t, d, 2501)
		for _, g := range bothGenerators(2502) {
			if d.Each(t.Context(), g) == nil {
				t.Error("an item beyond the partitions was accepted")
			}
		}
	})
}

func TestHybridCapacityHoldsAcrossConcurrentRuns(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		var load atomic.Int64
		s := scheduler.Hybrid([]scheduler.Quota{{Device: open(t, "cpu")[0], Batch: 5, Capacity: 12}})
		d := build(t, s, func(ctx context.Context, b *batch, in span) (span, error) {
			if n := load.Add(int64(b.Len)); n > 12 {
				t.Errorf("%d items in flight", n)
			}
			defer load.Add(-int64(b.Len))
			return takesASecond(ctx, b, in)
		}, mode, withLanes(8))
		var runs sync.WaitGroup
		for i := range 6 {
			runs.Go(func() {
				if err := d.Each(t.Context(), bothGenerators(100)[i%2]); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
	})
}
