package dispatcher_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

var errSoft = dispatcher.Recoverable(errBoom)

func TestARetryStartsFromPreOnAnotherDeviceAfterABackoff(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		start := time.Now()
		var log []string
		d, err := dispatcher.NewStaged(scheduler.RoundRobin(open(t, "cpu@3"), 4),
			func(_ context.Context, b *batch, in span) (span, error) {
				log = append(log, fmt.Sprint(b.Attempt, in, b.Lane().Device(), time.Since(start)))
				return in, nil
			}, echo,
			func(_ context.Context, b *batch, in span) (span, error) {
				if b.Attempt < 4 {
					return in, errSoft
				}
				return in, nil
			}, mode, dispatcher.Retry(3, time.Second))
		must(t, err)
		defer d.Close()
		got, err := d.Run(t.Context(), generator.Range(0, 4))
		must(t, err)
		mustTile(t, got, 4)
		if want := []string{"1 {0 4} cpu#0 0s", "2 {0 4} cpu#1 1s", "3 {0 4} cpu#2 3s", "4 {0 4} cpu#0 7s"}; !slices.Equal(log, want) {
			t.Errorf("attempts %q, want %q", log, want)
		}
	})
}

func TestOnlyRecoverableErrorsAreRetried(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		for _, c := range []struct {
			fail        func() error
			attempts    int
			recoverable bool
		}{
			{func() error { return errSoft }, 3, true},
			{func() error { return errBoom }, 1, false},
			{func() error { panic(errSoft) }, 1, false},
		} {
			d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
				return in, c.fail()
			}, mode, dispatcher.Retry(2, time.Second))
			err := d.Each(t.Context(), generator.Range(0, 1))
			if f := dispatcher.Failures(err); len(f) != 1 || f[0].Attempts != c.attempts || dispatcher.IsRecoverable(err) != c.recoverable {
				t.Errorf("got %v, want %d attempts and recoverable = %v", err, c.attempts, c.recoverable)
			}
		}
	})
}

func TestCancellationCutsABackoffShort(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			return in, errSoft
		}, mode, dispatcher.Retry(2, 1<<63-1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		mustMatch(t, d.Each(ctx, generator.Range(0, 100)), context.DeadlineExceeded)
		if took := time.Since(start); took != time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestABatchPastItsDeadlineIsRetriedOnlyOnceItHasReturned(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		var running atomic.Int32
		work := func(ctx context.Context, b *batch, in span) (span, error) {
			if running.Add(1) > 1 {
				t.Error("attempts overlap")
			}
			defer running.Add(-1)
			switch b.Attempt {
			case 1:
				<-ctx.Done()
				return in, ctx.Err()
			case 2:
				time.Sleep(time.Hour)
				return span{}, nil
			}
			return in, nil
		}
		s := scheduler.RoundRobin(open(t, "cpu@2"), 1)
		mustWork(t, build(t, s, work, mode, dispatcher.BatchTimeout(time.Second), dispatcher.Retry(2, 0)), 1)

		err := build(t, s, work, mode, dispatcher.BatchTimeout(time.Second)).Each(t.Context(), generator.Range(0, 1))
		mustMatch(t, err, context.DeadlineExceeded)
		if !dispatcher.IsRecoverable(err) || !strings.Contains(err.Error(), "cpu#0, items [0, 1)") {
			t.Errorf("got %v", err)
		}
	})
}

// needsScratch takes 1 KiB for each item, and counts how often that does not fit.
func needsScratch(refused *atomic.Int32) dispatcher.Func[span, span] {
	return func(_ context.Context, b *batch, in span) (span, error) {
		_, err := pool.Scratch[byte](b.Lane(), in.Len()<<10)
		if err != nil {
			refused.Add(1)
		}
		return in, err
	}
}

func TestOutOfMemorySplitsTheBatchAndLaterOnesStaySmall(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		for _, run := range calls {
			var refused atomic.Int32
			small := devicetest.Limited(open(t, "cpu")[0], 200<<10)
			d := build(t, scheduler.Simple(small, 1000), needsScratch(&refused), mode, withLanes(1), dispatcher.Retry(0, time.Hour))
			for _, g := range bothGenerators(5000) {
				got, err := run(t.Context(), d, g)
				must(t, err)
				mustTile(t, got, 5000)
			}
			if n := refused.Load(); n != 3 {
				t.Errorf("ran out of memory %d times, want 3: at 1000, 500 and 250 items", n)
			}
		}
	})
}

func TestOutOfMemoryMovesABatchThatCannotBeSplit(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		var refused atomic.Int32
		ds := open(t, "cpu@2")
		ds[0] = devicetest.Limited(ds[0], 200<<10)
		d := build(t, scheduler.RoundRobin(ds, 1000), needsScratch(&refused), mode, dispatcher.Retry(1, 0))
		got, err := d.Run(t.Context(), &counter{end: 1000})
		if err != nil || len(got) != 1 || refused.Load() != 1 {
			t.Errorf("got %v, %v after %d refusals", got, err, refused.Load())
		}
		err = build(t, scheduler.Simple(ds[0], 1000), needsScratch(&refused), mode).Each(t.Context(), generator.Range(0, 1000))
		mustMatch(t, err, device.ErrOutOfMemory)
	})
}

func TestOneHugeItemDoesNotShrinkBatchesForGood(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 64), func(_ context.Context, _ *batch, in span) (span, error) {
			if in.Lo == 0 {
				return in, device.ErrOutOfMemory
			}
			return in, nil
		}, mode, dispatcher.Retry(0, 0), dispatcher.KeepGoing())
		_, err := d.Run(t.Context(), generator.Range(0, 64))
		if f := dispatcher.Failures(err); len(f) != 1 || f[0].Len != 1 {
			t.Errorf("got %v", err)
		}
		if got, _ := d.Run(t.Context(), generator.Range(1, 65)); len(got) != 2 {
			t.Errorf("64 items took %d batches, want 2", len(got))
		}
	})
}

func TestADeviceThatKeepsFailingIsRetired(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu@3")
		quotas := []scheduler.Quota{{Device: ds[0], Batch: 1, Priority: 1}, {Device: ds[1], Batch: 1}}
		for _, s := range []scheduler.WorkScheduler{scheduler.RoundRobin(ds, 1), scheduler.Hybrid(quotas), scheduler.Adaptive(ds)} {
			var broken atomic.Bool
			var failed, succeeded, retired atomic.Int32
			broken.Store(true)
			d := build(t, s, func(_ context.Context, b *batch, in span) (span, error) {
				if b.Lane().Device() == ds[0] && broken.Load() {
					failed.Add(1)
					return in, errSoft
				} else if b.Lane().Device() == ds[0] {
					succeeded.Add(1)
				}
				time.Sleep(time.Duration(in.Len()) * time.Second)
				return in, nil
			}, mode, dispatcher.Retry(1, time.Second), dispatcher.Observe(observerFunc(func(e dispatcher.Event) {
				if e.Kind == dispatcher.DeviceRetired && e.Device == ds[0] && errors.Is(e.Err, errBoom) {
					retired.Add(1)
				}
			})))
			mustWork(t, d, 200)
			// Four strikes in the first run, one in the second, and in each a lane that had started.
			if failed.Load() > 7 || failed.Load() >= 4 && retired.Load() == 0 {
				t.Errorf("%T: %d failures and %d retirements", s.NewPolicy(), failed.Load(), retired.Load())
			}
			broken.Store(false)
			if mustWork(t, d, 200); succeeded.Load() == 0 && retired.Load() > 0 {
				t.Errorf("%T: the mended device got no work", s.NewPolicy())
			}
		}
	})
}

func TestALostDevice(t *testing.T) {
	losing := func(d device.Device) device.Device {
		return devicetest.Failing(d, devicetest.Fault{Ops: devicetest.Sync, After: 3, Lose: true})
	}
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds, retry := open(t, "cpu@2"), dispatcher.Retry(5, time.Second)

		mustWork(t, build(t, scheduler.RoundRobin([]device.Device{losing(ds[0]), ds[1]}, 1), echo, mode, retry), 100)

		d := build(t, scheduler.RoundRobin([]device.Device{losing(ds[0]), losing(ds[1])}, 1), echo, mode, retry, dispatcher.KeepGoing())
		for range 2 {
			err := d.Each(t.Context(), generator.Range(0, 100))
			mustMatch(t, err, dispatcher.ErrNoDevices)
			mustMatch(t, err, device.ErrLost)
		}

		for _, opts := range []options{{mode}, {mode, retry}, {mode, dispatcher.KeepGoing()}} {
			d = build(t, scheduler.Partitioned([]device.Device{losing(ds[0]), ds[1]}, []int{50, 50}, 1), echo, opts...)
			for range 2 {
				err := d.Each(t.Context(), generator.Range(0, 100))
				if err == nil || !strings.Contains(err.Error(), "cpu#0") || errors.Is(err, dispatcher.ErrPartial) {
					t.Errorf("a partition's device was lost, and the run gave %v", err)
				}
			}
		}
	})
}

func TestKeepGoingReportsExactlyTheFailedRanges(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.RoundRobin(open(t, "cpu@2"), 10), func(_ context.Context, _ *batch, in span) (span, error) {
			if in.Lo == 990 {
				panic(errBoom)
			} else if in.Lo < 300 {
				return in, errBoom
			}
			return in, nil
		}, mode, dispatcher.KeepGoing())
		for name, run := range calls {
			got, err := run(t.Context(), d, generator.Range(0, 1000))
			mustMatch(t, err, dispatcher.ErrPartial)
			if len(got) != 69 || !strings.Contains(err.Error(), "and 11 more failures") {
				t.Errorf("%s: %d results, and %v", name, len(got), err)
			}
			mustTile(t, withFailures(got, err), 1000)
		}
	})
}

// withFailures merges the ranges that failed into those that have a result.
func withFailures(results []span, err error) []span {
	all := slices.Clone(results)
	for _, f := range dispatcher.Failures(err) {
		at, _ := slices.BinarySearchFunc(all, f.Offset, func(s span, lo int) int { return s.Lo - lo })
		all = slices.Insert(all, at, span{Lo: f.Offset, Hi: f.Offset + f.Len})
	}
	return all
}

func TestEventsAccountForARun(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		var mu sync.Mutex
		var events []dispatcher.Event
		sleeps := func(d time.Duration) dispatcher.Func[span, span] {
			return func(_ context.Context, _ *batch, in span) (span, error) { time.Sleep(d); return in, nil }
		}
		d, err := dispatcher.NewStaged(scheduler.Simple(open(t, "cpu")[0], 5), sleeps(2),
			func(_ context.Context, b *batch, in span) (span, error) {
				time.Sleep(3 * time.Nanosecond)
				buffer, err := pool.Scratch[int32](b.Lane(), b.Len)
				return in, errors.Join(err, device.Upload(b.Lane().Stream(), buffer, make([]int32, b.Len)))
			}, sleeps(4), mode, dispatcher.Observe(observerFunc(func(e dispatcher.Event) {
				mu.Lock()
				defer mu.Unlock()
				events = append(events, e)
			})))
		must(t, err)
		defer d.Close()
		g := &announcing{counter{end: 10, before: func(context.Context, int) error { time.Sleep(time.Nanosecond); return nil }}, 10}
		_, err = dispatcher.Fold(t.Context(), d, g, 0, func(int, span) (int, error) { time.Sleep(5 * time.Nanosecond); return 0, nil })
		must(t, err)

		if len(events) != 4 || events[0].Kind != dispatcher.RunStarted || events[0].Total != 10 ||
			events[3].Kind != dispatcher.RunEnded || events[3].Stages.Reduce != 10 {
			t.Fatalf("events: %+v", events)
		}
		for _, e := range events[1:3] {
			if e.Run != events[0].Run || e.Len != 5 || e.BytesUploaded != 20 || e.Elapsed != 9 ||
				e.Stages != (dispatcher.StageTimes{Generate: 1, Pre: 2, Work: 3, Post: 4}) || !slices.Contains(events[0].Lanes, e.Lane) {
				t.Errorf("batch event %+v", e)
			}
		}
	})
}

func TestASuccessRestartsTheCountOfADevicesFailures(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.RoundRobin(open(t, "cpu@2"), 1), func(_ context.Context, _ *batch, in span) (span, error) {
			if in.Lo%4 == 0 { // every other batch of the first device
				return in, errBoom
			}
			return in, nil
		}, mode, withLanes(1), dispatcher.KeepGoing(), dispatcher.RetireAfter(2), dispatcher.Observe(observerFunc(func(e dispatcher.Event) {
			if e.Kind == dispatcher.DeviceRetired {
				t.Errorf("%v was retired", e.Device)
			}
		})))
		mustMatch(t, d.Each(t.Context(), generator.Range(0, 20)), dispatcher.ErrPartial)
	})
}
