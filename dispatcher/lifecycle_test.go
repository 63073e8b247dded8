package dispatcher_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// stuckAt returns a generator and work of which one waits for its context at item 5, if asked to.
func stuckAt(where string, stuck *atomic.Bool) (func() generator.WorkGenerator[span], dispatcher.Func[span, span]) {
	wait := func(ctx context.Context, here string, item int) error {
		if here != where || item < 5 || !stuck.Load() {
			return nil
		}
		<-ctx.Done()
		return ctx.Err()
	}
	return func() generator.WorkGenerator[span] {
			return &counter{end: -1, before: func(ctx context.Context, item int) error { return wait(ctx, "generator", item) }}
		}, func(ctx context.Context, _ *batch, in span) (span, error) {
			return in, wait(ctx, "work", in.Lo)
		}
}

func TestCancellationEndsARunAndLeavesTheDispatcherUsable(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		for _, where := range []string{"generator", "work"} {
			var stuck atomic.Bool
			endless, work := stuckAt(where, &stuck)
			d := build(t, scheduler.RoundRobin(open(t, "cpu@2"), 1), work, mode)
			for name, run := range calls {
				stuck.Store(true)
				ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errBoom)
				_, err := run(ctx, d, endless())
				if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errBoom) || dispatcher.Failures(err) != nil {
					t.Errorf("%s stuck in the %s: got %v", name, where, err)
				}
				_, err = run(ctx, d, generator.Range(0, 0))
				mustMatch(t, err, context.DeadlineExceeded)
				cancel()
				stuck.Store(false)
				mustWork(t, d, 20)
			}
		}
	})
}

func TestCancellationStopsWorkThatIgnoresIt(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		ctx, cancel := context.WithCancel(t.Context())
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			if in.Lo == 100 {
				cancel()
			}
			return in, nil
		}, mode)
		mustMatch(t, d.Each(ctx, generator.Range(0, 1<<62)), context.Canceled)
	})
}

func TestCloseDuringARun(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		for _, where := range []string{"generator", "work"} {
			for _, run := range calls {
				var stuck atomic.Bool
				var live atomic.Int32
				stuck.Store(true)
				endless, work := stuckAt(where, &stuck)
				d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), work, mode, dispatcher.Pool(pool.Hooks(
					func(*pool.Lane) error { live.Add(1); return nil },
					func(*pool.Lane) error { live.Add(-1); return nil })))
				ended := make(chan error, 2)
				for range 2 {
					go func() { _, err := run(t.Context(), d, endless()); ended <- err }()
				}
				synctest.Wait()
				must(t, d.Close())
				if n := live.Load(); n != 0 {
					t.Errorf("Close left %d lanes", n)
				}
				mustMatch(t, <-ended, dispatcher.ErrClosed)
				mustMatch(t, <-ended, dispatcher.ErrClosed)
				_, err := run(t.Context(), d, generator.Range(0, 1))
				mustMatch(t, err, dispatcher.ErrClosed)
			}
		}
	})
}

func TestCloseFromInsideARun(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		for _, where := range []string{"generator", "work", "consumer"} {
			var d *spanDispatcher
			closeIn := func(here string, item int) error {
				if here == where && item == 3 {
					return d.Close()
				}
				return nil
			}
			d = build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
				return in, closeIn("work", in.Lo)
			}, mode)
			g := &counter{end: -1, before: func(_ context.Context, item int) error { return closeIn("generator", item) }}
			_, err := dispatcher.Fold(t.Context(), d, g, 0, func(_ int, s span) (int, error) { return 0, closeIn("consumer", s.Lo) })
			mustMatch(t, err, dispatcher.ErrClosed)
		}
	})
}

func TestANestedRunIsRefused(t *testing.T) {
	inner := func(ctx context.Context, d *spanDispatcher) error { return d.Each(ctx, generator.Range(0, 1)) }
	ways := map[string]func(context.Context, *spanDispatcher) error{
		"its context":     inner,
		"a fresh context": func(_ context.Context, d *spanDispatcher) error { return inner(context.Background(), d) },
		"another goroutine": func(ctx context.Context, d *spanDispatcher) error {
			done := make(chan error)
			go func() { go func() { done <- inner(ctx, d) }() }()
			return <-done
		},
	}
	check := func(t *testing.T, mode dispatcher.Option, nest func(context.Context, *spanDispatcher) error) {
		var d *spanDispatcher
		d = build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(ctx context.Context, _ *batch, in span) (span, error) {
			return in, nest(ctx, d)
		}, mode)
		mustMatch(t, d.Each(t.Context(), generator.Range(0, 10)), dispatcher.ErrNested)
	}
	for name, nest := range ways {
		t.Run(name, func(t *testing.T) { eachMode(t, func(t *testing.T, mode dispatcher.Option) { check(t, mode, nest) }) })
	}
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		check(t, mode, func(_ context.Context, d *spanDispatcher) error {
			done := make(chan error)
			go func() { done <- inner(context.Background(), d) }()
			return <-done
		})
	})
}

func TestOtherNestingWorks(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		cpu := open(t, "cpu")[0]
		inner := build(t, scheduler.Simple(cpu, 2), echo, mode, withLanes(1))
		nest := func(ctx context.Context) error { return inner.Each(ctx, &counter{end: 5}) }

		outer := build(t, scheduler.Simple(cpu, 1), func(ctx context.Context, _ *batch, in span) (span, error) { return in, nest(ctx) }, withLanes(3))
		mustWork(t, outer, 20)

		g := &counter{end: 20, before: func(ctx context.Context, _ int) error { return nest(ctx) }}
		items, err := dispatcher.Fold(t.Context(), inner, g, 0, func(n int, s span) (int, error) { return n + s.Len(), nest(t.Context()) })
		if err != nil || items != 20 {
			t.Errorf("runs inside a generator and a consumer: got %d, %v", items, err)
		}
	})
}

// The second run waits for the first one's results, and must not keep the only lane from it.
func TestOneRunCanFeedAnother(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in []int) (int, error) {
			return 2 * in[0], nil
		}, mode, withLanes(1))
		pipe, total := make(chan int), make(chan int)
		go func() {
			sum, err := dispatcher.Fold(t.Context(), d, generator.Chan(pipe), 0, func(a, b int) (int, error) { return a + b, nil })
			if err != nil {
				t.Error(err)
			}
			total <- sum
		}()
		synctest.Wait()
		for n, err := range d.Stream(t.Context(), generator.Slice([]int{1, 2, 3, 4})) {
			must(t, err)
			pipe <- n
		}
		close(pipe)
		if sum := <-total; sum != 40 {
			t.Errorf("got %d, want 40", sum)
		}
	})
}

func TestAnEndlessRunDoesNotStarveAnother(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu@2")
		for _, s := range []scheduler.WorkScheduler{
			scheduler.Simple(ds[0], 1), scheduler.RoundRobin(ds, 1), scheduler.Adaptive(ds),
			scheduler.Hybrid([]scheduler.Quota{{Device: ds[0], Batch: 2, Capacity: 2}}),
		} {
			d := build(t, s, func(_ context.Context, _ *batch, in span) (span, error) {
				time.Sleep(time.Duration(in.Len()) * time.Millisecond)
				return in, nil
			}, mode)
			for _, hog := range bothGenerators(1 << 62) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				var hogging sync.WaitGroup
				hogging.Go(func() { _ = d.Each(ctx, hog) })
				time.Sleep(10 * time.Millisecond)
				mustWork(t, d, 30)
				if ctx.Err() != nil {
					t.Errorf("%T kept every lane under %T", hog, s.NewPolicy())
				}
				cancel()
				hogging.Wait()
			}
		}
	})
}

func TestARunOnAClosedDeviceFails(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu")
		d := build(t, scheduler.Simple(ds[0], 1), echo, mode)
		must(t, ds[0].Close())
		mustMatch(t, d.Each(t.Context(), generator.Range(0, 1)), device.ErrClosed)
	})
}
