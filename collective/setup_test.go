package collective

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
)

// A trap holds an operation until its GPU is lost, as the driver may behind a stuck kernel, and
// ends the caller's context.
type trap struct {
	op     devicetest.Op
	cancel context.CancelFunc
}

func (tr *trap) wrap(d device.Device) device.Device {
	return devicetest.Intercept(d, func(_ context.Context, op devicetest.Op, _ int) error {
		if op != tr.op {
			return nil
		}
		tr.cancel()
		for start := time.Now(); d.Err() == nil && time.Since(start) < 3*time.Second; {
			time.Sleep(time.Millisecond)
		}
		return errors.Join(d.Err(), errors.New("trapped"))
	})
}

// Loading, pinning and allocating take no context, and yet must end with the call's.
func TestGPUStuckSetupEndsWithTheContext(t *testing.T) {
	type list = []device.Buffer[int32]
	allReduce := func(ctx context.Context, g *Group, a, _ list) error { return AllReduce(ctx, g, Sum, a, a) }
	for name, c := range map[string]struct {
		op   devicetest.Op
		via  Transport
		call func(ctx context.Context, g *Group, a, b list) error
	}{
		"kernel": {devicetest.Load, Fused, allReduce},
		"slab":   {devicetest.Pin, Staged, allReduce},
		"table": {devicetest.Alloc, Fused, func(ctx context.Context, g *Group, a, b list) error {
			return AllReduceMany(ctx, g, Sum, []list{a, b}, []list{a, b})
		}},
		"copy aside": {devicetest.Alloc, Fused, func(ctx context.Context, g *Group, a, _ list) error { return AllToAll(ctx, g, a, a) }},
	} {
		t.Run(name, func(t *testing.T) {
			gputest.Standin(t)
			var tr trap
			ds := open(t, "cuda:0@2")
			r := newRig(t, []device.Device{tr.wrap(ds[0]), tr.wrap(ds[1])}, Via(c.via))
			a, b := putAll[int32](r, 4), putAll[int32](r, 4)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer backend.SetGrace(20 * time.Millisecond)()
			tr = trap{c.op, cancel}
			wantError(t, c.call(ctx, r.Group, a, b), device.ErrLost, "member")
		})
	}
}

func TestGPUStuckReducerSetupEndsWithTheContext(t *testing.T) {
	for name, c := range map[string]struct {
		op       devicetest.Op
		inFinish bool
	}{"partial": {devicetest.Alloc, false}, "merge": {devicetest.Load, false}, "finish": {devicetest.Load, true}} {
		t.Run(name, func(t *testing.T) {
			gputest.Standin(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			tr := trap{c.op, cancel}
			ds, r := []device.Device{tr.wrap(open(t, "cuda:0")[0])}, newReducer[int64](t, Sum, 1)
			if c.inFinish {
				must(t, run(t.Context(), ds, 1, counting(r)))
			}
			defer backend.SetGrace(20 * time.Millisecond)()
			if c.inFinish {
				_ = r.Finish(ctx, make([]int64, 1))
			} else {
				_ = run(ctx, ds, 1, counting(r), dispatcher.Retry(1, 0))
			}
			wantError(t, ds[0].Err(), device.ErrLost, "")
		})
	}
}

func TestGPUKernelThatDoesNotLoadSpoilsNothing(t *testing.T) {
	ds := open(t, "cuda:0@2")
	ds[0] = devicetest.Failing(ds[0], devicetest.Fault{Ops: devicetest.Load, Times: 1})
	r := newRig(t, ds)
	bs := putAll[int32](r, 3)
	wantError(t, AllReduce(t.Context(), r.Group, Sum, bs, bs), devicetest.ErrInjected, "member 0")
	must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
	sameBits(t, "sum", get(r, bs[1]), []int32{3, 3, 3})
}

func TestGPUFailedFinishKeepsThePartials(t *testing.T) {
	for _, op := range []devicetest.Op{devicetest.NewStream, devicetest.Alloc, devicetest.Load, devicetest.Launch,
		devicetest.Download, devicetest.Sync} {
		ds := open(t, "cpu,cuda:0@2")
		var failing devicetest.Op
		ds[1] = devicetest.Intercept(ds[1], func(_ context.Context, op devicetest.Op, _ int) error {
			if op == failing {
				return devicetest.ErrInjected
			}
			return nil
		})
		counts, halves := newReducer[int64](t, Sum, 3), newReducer[Float16](t, Sum, 3)
		add := func(ctx context.Context, l *pool.Lane) error {
			return errors.Join(counting(counts)(ctx, l, 0), contribute(ctx, halves, l, slices.Repeat([]Float16{ToFloat16(1)}, 3)))
		}
		onEveryLane(t, ds, 2, add)
		failing = op
		wantError(t, halves.Finish(t.Context(), make([]Float16, 3)), devicetest.ErrInjected, "cuda:0")
		if op != devicetest.Alloc { // only halves need room to finish
			wantError(t, counts.Finish(t.Context(), make([]int64, 3)), devicetest.ErrInjected, "cuda:0")
		}
		failing = 0
		onEveryLane(t, ds, 2, add)
		sameBits(t, "count", finished(t, counts), []int64{12, 12, 12})
		sameBits(t, "half count", finished(t, halves), slices.Repeat([]Float16{ToFloat16(12)}, 3))
	}
}
