package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func newReducer[T Number](t testing.TB, op Op, n int, opts ...ReducerOption) *Reducer[T] {
	r, err := NewReducer[T](op, n, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

// contribute combines values into the lane's partial, on any device.
func contribute[T Number](ctx context.Context, r *Reducer[T], l *pool.Lane, values []T) error {
	partial, err := r.Partial(l)
	if err != nil {
		return err
	}
	old := make([]T, len(values))
	if err := errors.Join(device.Download(l.Stream(), old, partial), l.Stream().Sync(ctx)); err != nil {
		return err
	}
	return device.Upload(l.Stream(), partial, reference(r.Op(), [][]T{old, values}))
}

// run calls work for each item, in a dispatcher with three lanes a device that it then closes.
func run(ctx context.Context, ds []device.Device, items int, work func(context.Context, *pool.Lane, int) error,
	opts ...dispatcher.Option) error {
	d, err := dispatcher.New(scheduler.RoundRobin(ds, 1), func(ctx context.Context, b *dispatcher.Batch, s generator.Span) (int, error) {
		return 0, work(ctx, b.Lane(), s.Lo)
	}, append([]dispatcher.Option{dispatcher.Pool(pool.Lanes(3))}, opts...)...)
	if err != nil {
		return err
	}
	return errors.Join(d.Each(ctx, generator.Range(0, items)), d.Close())
}

func counting(r *Reducer[int64]) func(context.Context, *pool.Lane, int) error {
	return func(ctx context.Context, l *pool.Lane, _ int) error {
		return contribute(ctx, r, l, slices.Repeat([]int64{1}, r.Len()))
	}
}

func finished[T Number](t testing.TB, r *Reducer[T]) []T {
	t.Helper()
	dst := slices.Repeat([]T{99}, r.Len())
	must(t, r.Finish(t.Context(), dst))
	return dst
}

func onEveryLane(t testing.TB, ds []device.Device, lanes int, f func(context.Context, *pool.Lane) error) {
	p, err := pool.New(ds, pool.Lanes(lanes))
	must(t, err)
	must(t, errors.Join(p.Each(t.Context(), f), p.Close()))
}

func TestReducerCountsEachItemOnce(t *testing.T) { eachItemOnce(t, "cpu@2", 4) }

func TestGPUReducerCountsEachItemOnce(t *testing.T) {
	for _, spec := range []string{"cuda:0", "cpu,cuda:0@2", "cuda:0,cuda:1"} {
		t.Run(spec, func(t *testing.T) { eachItemOnce(t, spec, 1) })
	}
}

func eachItemOnce(t *testing.T, spec string, typesPerOp int) {
	ds, random := open(t, spec), rand.New(rand.NewPCG(*seed, 0))
	types := []func(*testing.T, []device.Device, *rand.Rand, Op){
		itemsOnce[float32], itemsOnce[float64], itemsOnce[int64], itemsOnce[uint8],
	}
	for _, op := range []Op{Sum, Product, Min, Max} {
		for _, i := range random.Perm(len(types))[:typesPerOp] {
			types[i](t, ds, random, op)
		}
	}
}

// Two runs add up, with and without retries whose failed attempts have already contributed.
func itemsOnce[T Number](t *testing.T, ds []device.Device, random *rand.Rand, op Op) {
	const items, n = 14, 37
	r := newReducer[T](t, op, n, []ReducerOption{PerDevice()}[:random.IntN(2)]...)
	for range 2 {
		var all [][]T
		for range 2 {
			values := make([][]T, items)
			for i := range values {
				values[i] = sample[T](random, n, true)
			}
			all = append(all, values...)
			retries := random.IntN(2)
			var attempts [items]atomic.Int32
			opts := []dispatcher.Option{dispatcher.Retry(1, 0), dispatcher.RetireAfter(100)}[:2*retries]
			must(t, run(t.Context(), ds, items, func(ctx context.Context, l *pool.Lane, i int) error {
				err := contribute(ctx, r, l, values[i])
				if err == nil && retries > 0 && i%3 == 0 && attempts[i].Add(1) == 1 {
					return dispatcher.Recoverable(errors.New("flaky"))
				}
				return err
			}, opts...))
		}
		want, got := reference(op, all), finished(t, r)
		if !slices.Equal(got, want) {
			t.Fatalf("%v of %T:\n got %v\nwant %v", op, got, got, want)
		}
	}
}

func TestEmptyReducerGivesTheIdentity(t *testing.T) {
	sameBits(t, "min", finished(t, newReducer[float64](t, Min, 3)), slices.Repeat([]float64{math.Inf(1)}, 3))
	sameBits(t, "max", finished(t, newReducer[int8](t, Max, 2)), []int8{-128, -128})
	sameBits(t, "product", finished(t, newReducer[Float16](t, Product, 1)), []Float16{ToFloat16(1)})
	empty := newReducer[int64](t, Sum, 0)
	must(t, run(t.Context(), open(t, "cpu"), 4, counting(empty)))
	sameBits(t, "no elements", finished(t, empty), nil)
}

func TestReducerMisuse(t *testing.T) {
	_, err := NewReducer[float32](Mean, 1)
	wantError(t, err, device.ErrInvalid, "mean")
	_, err = NewReducer[float32](Sum, -1)
	wantError(t, err, device.ErrLength, "-1")

	ds, r := open(t, "cpu"), newReducer[int64](t, Sum, 1)
	_, err = r.Partial(nil)
	wantError(t, err, device.ErrInvalid, "running a batch")
	must(t, run(t.Context(), ds, 1, func(ctx context.Context, l *pool.Lane, _ int) error {
		partial, err := r.Partial(l)
		for what, refused := range map[string]bool{
			"Free":       partial.Free() != nil,
			"Finish":     errors.Is(r.Finish(ctx, make([]int64, 1)), ErrBusy),
			"Reset":      errors.Is(r.Reset(), ErrBusy),
			"second run": errors.Is(run(t.Context(), ds, 1, counting(r)), ErrBusy),
		} {
			if !refused {
				t.Errorf("%s was not refused during a run", what)
			}
		}
		return errors.Join(err, counting(r)(ctx, l, 0))
	}))
	wantError(t, r.Finish(t.Context(), nil), device.ErrLength, "1 elements and the destination 0")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, r.Finish(ended, make([]int64, 1)), context.Canceled, "")
	sameBits(t, "count", finished(t, r), []int64{1})

	must(t, run(t.Context(), ds, 1, func(ctx context.Context, l *pool.Lane, _ int) error {
		return errors.Join(counting(r)(ctx, l, 0), r.Close(), counting(r)(ctx, l, 0))
	}))
	if inUse, _ := bridge.Device(ds[0]).Usage(); inUse != 0 {
		t.Errorf("%d bytes outlive the run that Close waited for", inUse)
	}
	wantError(t, r.Finish(t.Context(), make([]int64, 1)), device.ErrClosed, "reducer")
	wantError(t, run(t.Context(), ds, 1, counting(r)), device.ErrClosed, "reducer")
}

func TestFailedRunGivesNoResultUntilReset(t *testing.T) {
	ds, r := open(t, "cpu@2"), newReducer[int64](t, Sum, 1)
	for _, opts := range [][]dispatcher.Option{nil, {dispatcher.Retry(1, 0)}, {dispatcher.Sync()}} {
		wantError(t, run(t.Context(), ds, 9, func(ctx context.Context, l *pool.Lane, i int) error {
			err := counting(r)(ctx, l, i)
			if i == 5 {
				panic("bad item")
			}
			return err
		}, opts...), nil, "bad item")
		wantError(t, r.Finish(t.Context(), make([]int64, 1)), ErrIncomplete, "bad item")
		wantError(t, run(t.Context(), ds, 1, counting(r)), ErrIncomplete, "Reset")
		must(t, r.Reset())
		must(t, run(t.Context(), ds, 9, counting(r), opts...))
		sameBits(t, "count", finished(t, r), []int64{9})
	}
}

func TestKeepGoingCountsOnlyWhatSucceeded(t *testing.T) {
	r := newReducer[int64](t, Sum, 1)
	err := run(t.Context(), open(t, "cpu@2"), 9, func(ctx context.Context, l *pool.Lane, i int) error {
		if err := counting(r)(ctx, l, i); err != nil || i%4 != 0 {
			return err
		}
		return errors.New("bad item")
	}, dispatcher.KeepGoing())
	if failed := len(dispatcher.Failures(err)); failed != 3 {
		t.Fatalf("%d failures: %v", failed, err)
	}
	sameBits(t, "count", finished(t, r), []int64{6})
}

func TestPartialsLostWithADevice(t *testing.T) {
	for successes, want := range map[int32]error{0: nil, 2: device.ErrLost} {
		ds, r := open(t, "cpu@2"), newReducer[int64](t, Sum, 1)
		var batches atomic.Int32
		d, err := dispatcher.New(scheduler.RoundRobin(ds, 1), func(ctx context.Context, b *dispatcher.Batch, _ generator.Span) (int, error) {
			err := counting(r)(ctx, b.Lane(), 0)
			if b.Lane().Device() == ds[1] && batches.Add(1) > successes {
				bridge.Device(ds[1]).Lose(errors.New("unplugged"))
				return 0, ds[1].Err()
			}
			return 0, err
		}, dispatcher.Pool(pool.Lanes(1)), dispatcher.Retry(3, 0))
		must(t, err)
		must(t, d.Each(t.Context(), generator.Range(0, 12)))
		must(t, d.Close())
		if want != nil {
			err := r.Finish(t.Context(), make([]int64, 1))
			wantError(t, err, want, "cpu#1")
			wantError(t, err, ErrIncomplete, "")
			must(t, r.Reset())
			must(t, run(t.Context(), ds[:1], 12, counting(r)))
		}
		sameBits(t, "count", finished(t, r), []int64{12})
	}
}

func TestShortMemorySharesOnePartial(t *testing.T) {
	const n = 100
	var allocations atomic.Int32
	for name, wrap := range map[string]func(device.Device) device.Device{
		"little is free": func(d device.Device) device.Device { return devicetest.Limited(d, 2*8*n) },
		"an allocation fails": func(d device.Device) device.Device {
			return devicetest.Intercept(d, func(_ context.Context, op devicetest.Op, _ int) error {
				if op == devicetest.Alloc && allocations.Add(1) == 3 {
					return device.ErrOutOfMemory
				}
				return nil
			})
		},
	} {
		ds, r := []device.Device{wrap(open(t, "cpu")[0])}, newReducer[int64](t, Sum, n)
		must(t, run(t.Context(), ds, 50, counting(r)))
		must(t, run(t.Context(), ds, 50, counting(r), dispatcher.Retry(1, 0)))
		sameBits(t, name, finished(t, r), slices.Repeat([]int64{100}, n))
		if inUse, _ := bridge.Device(ds[0]).Usage(); inUse != 2*8*n {
			t.Errorf("%s: %d bytes in use, want one partial and its scratch", name, inUse)
		}
	}
	tiny := []device.Device{devicetest.Limited(open(t, "cpu")[0], 8)}
	wantError(t, run(t.Context(), tiny, 1, counting(newReducer[int64](t, Sum, n))), device.ErrOutOfMemory, "partial")
}

func TestSharedPartialsInOppositeOrders(t *testing.T) {
	rs := []*Reducer[int64]{newReducer[int64](t, Sum, 1, PerDevice()), newReducer[int64](t, Sum, 1, PerDevice())}
	must(t, run(t.Context(), open(t, "cpu"), 2000, func(ctx context.Context, l *pool.Lane, i int) error {
		return errors.Join(counting(rs[i%2])(ctx, l, i), counting(rs[1-i%2])(ctx, l, i))
	}))
	for _, r := range rs {
		sameBits(t, "count", finished(t, r), []int64{2000})
	}
}

// Under the race detector: a lane's first Partial must not read what another lane's merge writes.
func TestFirstPartialDuringAnotherLanesMerge(t *testing.T) {
	ds := open(t, "cpu")
	for range 200 {
		r := newReducer[int64](t, Sum, 1)
		must(t, run(t.Context(), ds, 6, func(ctx context.Context, l *pool.Lane, i int) error {
			runtime.Gosched()
			return counting(r)(ctx, l, i)
		}, dispatcher.Retry(1, 0)))
		sameBits(t, "count", finished(t, r), []int64{6})
	}
}

func TestLanesHoldTheirPartialsAtOnce(t *testing.T) {
	r := newReducer[int64](t, Sum, 1)
	var all sync.WaitGroup
	all.Add(4)
	onEveryLane(t, open(t, "cpu"), 4, func(ctx context.Context, l *pool.Lane) error {
		err := counting(r)(ctx, l, 0)
		all.Done()
		all.Wait()
		return err
	})
	sameBits(t, "count", finished(t, r), []int64{4})
}

func TestPartialDoesNotAllocate(t *testing.T) {
	const batches = 2000
	for _, opts := range [][]dispatcher.Option{{dispatcher.Sync()}, {dispatcher.Sync(), dispatcher.Retry(1, 0)}} {
		r := newReducer[float64](t, Sum, 8)
		d, err := dispatcher.New(scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, b *dispatcher.Batch, _ generator.Span) (int, error) {
			_, err := r.Partial(b.Lane())
			return 0, err
		}, opts...)
		must(t, err)
		if n := testing.AllocsPerRun(2, func() { must(t, d.Each(t.Context(), generator.Range(0, batches))) }); n > batches/10 {
			t.Errorf("%d options: %v allocations in %d batches", len(opts), n, batches)
		}
		must(t, d.Close())
	}
}

func TestGPUReducerMovesOnlyTheResult(t *testing.T) {
	const n = 50
	controls := gputest.Standin(t)
	ds, r := open(t, "cpu,cuda:0@5"), newReducer[int64](t, Sum, n)
	onEveryLane(t, ds, 8, func(ctx context.Context, l *pool.Lane) error { return counting(r)(ctx, l, 0) })
	before, launches := controls.Traffic().Downloaded, controls.Calls("cuLaunchKernel")
	sameBits(t, "count", finished(t, r), slices.Repeat([]int64{48}, n))
	if bytes, launches := controls.Traffic().Downloaded-before, controls.Calls("cuLaunchKernel")-launches; bytes != 8*n || launches != 1 {
		t.Errorf("Finish downloaded %d bytes after %d launches", bytes, launches)
	}
	must(t, r.Close())
	if live := controls.Live(); live.Allocations != 0 {
		t.Errorf("after Close: %+v", live)
	}
}

func TestGPUReducerRoundsHalvesOnce(t *testing.T) {
	for _, spec := range []string{"cpu,cuda:0", "cuda:0@2", "cuda:0,cuda:1"} {
		t.Run(spec, func(t *testing.T) {
			ds := open(t, spec)
			halvesOnce[Float16](t, ds, 2048)
			halvesOnce[BFloat16](t, ds, 256)
		})
	}
}

// Each device's own sum is one more than a half can hold.
func halvesOnce[H Number](t *testing.T, ds []device.Device, limit float64) {
	r := newReducer[H](t, Sum, 19)
	onEveryLane(t, ds, 2, func(ctx context.Context, l *pool.Lane) error {
		value := 1.0
		if l.Index() == 0 && l.Device() == ds[1] {
			value = limit
		} else if l.Index() == 0 {
			value = 0
		}
		return contribute(ctx, r, l, slices.Repeat([]H{fromFloat[H](value)}, 19))
	})
	sameBits(t, "sum", finished(t, r), slices.Repeat([]H{fromFloat[H](limit + 2)}, 19))
}

func TestGPUResultCanStayOnADevice(t *testing.T) {
	ds := open(t, "cpu,cuda:0@2")
	rig, r := newRig(t, ds), newReducer[int64](t, Sum, 9)
	for _, working := range [][]device.Device{ds, ds[:1], ds[1:], ds[2:]} {
		for rank, dst := range putAll[int64](rig, 9) {
			must(t, rig.Barrier(t.Context()))
			must(t, run(t.Context(), working, 7, counting(r)))
			must(t, r.tally.FinishOn(t.Context(), bridge.Region(dst)))
			sameBits(t, fmt.Sprint(working, " to ", rank), get(rig, dst), slices.Repeat([]int64{7}, 9))
		}
	}
}
