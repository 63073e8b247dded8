package dispatcher_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

// The next item is sent only once the last one's result has come, so a lane that waits in the
// generator must be given up for the retry.
func TestARetryStartsWhileTheGeneratorBlocks(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu@2")
		for _, s := range []scheduler.WorkScheduler{scheduler.Simple(ds[0], 1), scheduler.RoundRobin(ds, 1), scheduler.Adaptive(ds)} {
			for _, backoff := range []time.Duration{0, time.Second} {
				d := build(t, s, func(_ context.Context, b *batch, in []int) (int, error) {
					if time.Sleep(time.Second); b.Attempt == 1 {
						return 0, errSoft
					}
					return in[0], nil
				}, mode, withLanes(1), dispatcher.Retry(1, backoff), dispatcher.RetireAfter(0))
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				requests := make(chan int, 1)
				requests <- 0
				for n, err := range d.Stream(ctx, generator.Chan(requests)) {
					if err != nil {
						t.Errorf("%T with a backoff of %v: %v", s.NewPolicy(), backoff, err)
					} else if n < 5 {
						requests <- n + 1
					} else {
						close(requests)
					}
				}
				cancel()
			}
		}
	})
}

func TestABatchTakesAnIdleLaneBesideALongOneOfAnotherRun(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu")
		for _, s := range []scheduler.WorkScheduler{scheduler.Simple(ds[0], 1), scheduler.Adaptive(ds)} {
			d := build(t, s, func(_ context.Context, _ *batch, in []time.Duration) (int, error) {
				time.Sleep(in[0])
				return 0, nil
			}, mode)
			var runs sync.WaitGroup
			late, start := make(chan time.Duration), time.Now()
			runs.Go(func() {
				if err := d.Each(t.Context(), generator.Chan(late)); err != nil || time.Since(start) != time.Second {
					t.Errorf("%T: a batch of 1s took %v: %v", s.NewPolicy(), time.Since(start), err)
				}
			})
			synctest.Wait()
			runs.Go(func() { _ = d.Each(t.Context(), generator.Slice([]time.Duration{time.Hour})) })
			synctest.Wait()
			late <- time.Second
			close(late)
			runs.Wait()
		}
	})
}

func TestSyncRunsTakeTurnsAtALane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []int
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			order = append(order, in.Lo/10)
			time.Sleep(time.Second)
			return in, nil
		}, dispatcher.Sync())
		var runs sync.WaitGroup
		for run := range 3 {
			runs.Go(func() {
				if err := d.Each(t.Context(), generator.Range(10*run, 10*run+4)); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		if runs.Wait(); len(order) != 12 || len(slices.Compact(slices.Clone(order))) != 12 {
			t.Errorf("the lane served the runs in the order %v", order)
		}
	})
}

// It is the second run that finds the device lost, while the first has nothing on a lane.
func TestAPausedRunEndsWhenItsLastDeviceIsLost(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		cpu := devicetest.Failing(open(t, "cpu")[0], devicetest.Fault{Ops: devicetest.Alloc, Lose: true})
		d := build(t, scheduler.Simple(cpu, 1), echo, mode, dispatcher.Retry(1, 0), dispatcher.Window(1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := dispatcher.Fold(ctx, d, generator.Range(0, 10), 0, func(int, span) (int, error) {
			_, _ = device.Alloc[byte](cpu, 1)
			if err := d.Each(ctx, generator.Range(0, 1)); !errors.Is(err, dispatcher.ErrNoDevices) {
				t.Errorf("the second run gave %v", err)
			}
			return 0, nil
		})
		mustMatch(t, err, dispatcher.ErrNoDevices)
	})
}

// The iterator's goroutine is started by whoever first calls the generator, and that must not make
// it look like the child of a batch.
func TestAnIteratorMayRunTheDispatcherThatItFeeds(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in []int) (int, error) {
			time.Sleep(time.Second)
			return in[0], nil
		}, mode)
		must(t, d.Each(t.Context(), generator.Seq(func(yield func(int) bool) {
			for yield(1) && time.Now().Second() < 10 {
				if err := d.Each(t.Context(), generator.Slice([]int{2})); err != nil {
					t.Error(err)
					return
				}
			}
		})))
	})
}

// A timer's goroutine has no parent, like the main one, and a lane that has only just started has
// no goroutine on record.
func TestACallerWithNoParentIsNotTakenForABatch(t *testing.T) {
	cpu := open(t, "cpu")[0]
	var refused atomic.Int32
	for range 40 {
		d, err := dispatcher.New(scheduler.Simple(cpu, 1), echo, withLanes(64))
		must(t, err)
		var runs sync.WaitGroup
		for range 4 {
			runs.Add(1)
			time.AfterFunc(0, func() {
				defer runs.Done()
				if d.Each(t.Context(), &counter{end: 8}) != nil || d.Each(t.Context(), generator.Range(0, 64)) != nil {
					refused.Add(1)
				}
			})
		}
		runs.Wait()
		must(t, d.Close())
	}
	if n := refused.Load(); n > 0 {
		t.Errorf("%d concurrent runs were refused", n)
	}
}

// Lanes change hands between generators, retries and runs in real time here, for the race detector.
func TestFaultyRunsComeAndGoUnderStress(t *testing.T) {
	ds := open(t, "cpu@2")
	work := func(_ context.Context, b *batch, in span) (span, error) {
		switch {
		case in.Lo%7 == 3 && b.Attempt == 1:
			return in, errSoft
		case in.Lo%11 == 5 && in.Len() > 1:
			return in, device.ErrOutOfMemory
		}
		return in, nil
	}
	for _, mode := range []dispatcher.Option{withLanes(1), withLanes(3), dispatcher.Sync()} {
		for _, s := range []scheduler.WorkScheduler{
			scheduler.Simple(ds[0], 2), withoutFastPath{scheduler.Simple(ds[0], 2)}, scheduler.RoundRobin(ds, 3), scheduler.Adaptive(ds), &custom{devices: ds},
		} {
			for _, callers := range []uint64{1, 3} {
				d := build(t, s, work, mode, dispatcher.Retry(1, time.Duration(callers-1)*time.Microsecond))
				var runs sync.WaitGroup
				for seed := range callers {
					runs.Go(func() {
						dice := rand.New(rand.NewPCG(seed, 3))
						for range *seeds / 16 {
							n := dice.IntN(60)
							got, err := calls[callNames[dice.IntN(len(callNames))]](t.Context(), d, bothGenerators(n)[dice.IntN(2)])
							if err != nil {
								t.Error(err)
								return
							}
							mustTile(t, got, n)
						}
					})
				}
				runs.Wait()
			}
		}
	}
}
