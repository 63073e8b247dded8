package dispatcher_test

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"testing"
	"weak"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func TestTheLargestWindowLosesNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Adaptive(open(t, "cpu@2")), echo, mode, dispatcher.Window(math.MaxInt))
		for _, run := range calls {
			got, err := run(t.Context(), d, generator.Range(0, 100))
			must(t, err)
			mustTile(t, got, 100)
		}
	})
}

// A producer that closes its channel when the context ends has not run out of items.
func TestAGeneratorThatEndsWithItsContextIsNoSuccess(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), echo, mode, withLanes(1))
		for _, run := range calls {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := run(ctx, d, &counter{end: 10, before: func(_ context.Context, item int) error {
				if item < 5 {
					return nil
				}
				cancel()
				return io.EOF
			}})
			mustMatch(t, err, context.Canceled)
			cancel()
		}
	})
}

func TestAnotherRunsErrorDoesNotMakeARunPartial(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		s := scheduler.Simple(open(t, "cpu")[0], 1)
		failing := func(err error) dispatcher.Func[span, span] {
			return func(_ context.Context, _ *batch, in span) (span, error) { return in, err }
		}
		partial := build(t, s, failing(errSoft), mode, dispatcher.KeepGoing()).Each(t.Context(), generator.Range(0, 3))
		mustMatch(t, partial, dispatcher.ErrPartial)

		d := build(t, s, failing(partial), mode, withLanes(1))
		err := d.Each(t.Context(), generator.Range(0, 10))
		mustMatch(t, err, errBoom)
		if f := dispatcher.Failures(err); errors.Is(err, dispatcher.ErrPartial) || !dispatcher.IsRecoverable(err) ||
			len(f) != 1 || len(dispatcher.Failures(f[0].Err)) != 3 {
			t.Errorf("a run that stopped at an inner run's error gave %v", err)
		}
		if first, _ := errors.AsType[*dispatcher.BatchError](err); first != dispatcher.Failures(err)[0] {
			t.Errorf("errors.As found %v", first)
		}

		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(partial) // as an errgroup does
		err = d.Each(ctx, generator.Range(0, 10))
		mustMatch(t, err, context.Canceled)
		mustMatch(t, err, errBoom)
		if errors.Is(err, dispatcher.ErrPartial) || dispatcher.Failures(err) != nil || dispatcher.IsRecoverable(err) {
			t.Errorf("a run that another's error cancelled gave %v", err)
		}
	})
}

func TestAPanicOnALostDeviceIsStillAPanic(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu@2")
		ds[0] = devicetest.Failing(ds[0], devicetest.Fault{Ops: devicetest.Sync, Lose: true})
		d := build(t, scheduler.RoundRobin(ds, 1), func(context.Context, *batch, span) (span, error) { panic(errBoom) },
			mode, dispatcher.Retry(1, 0))
		err := d.Each(t.Context(), generator.Range(0, 1))
		mustMatch(t, err, errBoom)
		mustMatch(t, err, device.ErrLost)
		if f := dispatcher.Failures(err); len(f) != 1 || f[0].Stack == nil || f[0].Attempts != 1 {
			t.Errorf("got %v", err)
		}
	})
}

// The logical devices of a GPU are lost together, so a retry on the next one would be wasted.
func TestARetrySkipsDevicesThatWereLostWithItsOwn(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		ds := open(t, "cpu@3")
		for i := range 2 {
			ds[i] = devicetest.Failing(ds[i], devicetest.Fault{Ops: devicetest.Alloc, Lose: true})
		}
		retired := 0
		d := build(t, scheduler.RoundRobin(ds, 1), func(_ context.Context, b *batch, in span) (span, error) {
			_, _ = device.Alloc[byte](ds[0], 1)
			_, _ = device.Alloc[byte](ds[1], 1)
			return in, nil
		}, mode, dispatcher.Retry(1, 0), dispatcher.Observe(observerFunc(func(e dispatcher.Event) {
			if e.Kind == dispatcher.DeviceRetired {
				retired++
			}
		})))
		if must(t, d.Each(t.Context(), generator.Range(0, 1))); retired != 2 {
			t.Errorf("%d devices were retired, want 2", retired)
		}
	})
}

func TestAnIdleDispatcherKeepsNothingOfItsLastRun(t *testing.T) {
	type block = [1 << 10]byte
	for _, mode := range []dispatcher.Option{dispatcher.Sync(), withLanes(2)} {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in []*block) (*block, error) {
			return in[0], nil
		}, mode)
		held := func() weak.Pointer[block] {
			item := new(block)
			_, err := d.Run(t.Context(), generator.Slice([]*block{item, item, item}))
			must(t, err)
			return weak.Make(item)
		}()
		for tries := 0; held.Value() != nil; tries++ { // a lane may still be on its way to parking
			if tries == 100 {
				t.Fatal("the run's input or results are still reachable")
			}
			runtime.GC()
		}
	}
}

func TestAGoexitInASyncTeardownEndsOnlyItsCaller(t *testing.T) {
	d, err := dispatcher.New(scheduler.Simple(open(t, "cpu")[0], 1), echo, dispatcher.Sync(),
		dispatcher.Pool(pool.Hooks(nil, func(*pool.Lane) error { runtime.Goexit(); return nil })))
	must(t, err)
	panicked := make(chan any)
	go func() {
		defer func() { panicked <- recover() }()
		_ = d.Close()
	}()
	if p := <-panicked; p != nil {
		t.Fatalf("Close panicked: %v", p)
	}
	if d.Close() == nil {
		t.Error("the next Close did not report the hook")
	}
}

func TestCloseFromAGoroutineThatABatchWaitsFor(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		var d *spanDispatcher
		d = build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			closed := make(chan error)
			go func() { closed <- d.Close() }()
			return in, <-closed
		}, mode)
		mustMatch(t, d.Each(t.Context(), generator.Range(0, 10)), dispatcher.ErrClosed)
	})
}
