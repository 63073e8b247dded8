package collective

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
)

// recovers checks that a failed all-reduce of src into dst left dst stale and the group usable.
func recovers(r *rig, dst, src []device.Buffer[int32]) {
	r.Helper()
	ctx, k := r.Context(), int32(r.Size())
	wantError(r, AllReduce(ctx, r.Group, Sum, src, dst), ErrStale, "source of member 0")
	wantError(r, Send(ctx, r.Group, slice(r, src[0], 0, 1), slice(r, dst[1], 2, 3)), ErrStale, "source of member 1")
	must(r, AllReduce(ctx, r.Group, Sum, dst, src))
	must(r, AllReduce(ctx, r.Group, Max, src, dst))
	sameBits(r, "sum", get(r, src[0]), slices.Repeat([]int32{k * (k + 1) / 2}, src[0].Len()))
}

func TestFailingMember(t *testing.T) {
	ds := open(t, "cpu@3")
	ds[1] = devicetest.Failing(ds[1], devicetest.Fault{Ops: devicetest.Sync, Times: 1})
	r := newRig(t, ds)
	dst, src := putAll[int32](r, 5), putAll[int32](r, 5)
	wantError(t, AllReduce(t.Context(), r.Group, Sum, dst, src), devicetest.ErrInjected, "member 1")
	recovers(r, dst, src)
}

func TestLostMemberLeavesTheOthersUsable(t *testing.T) {
	ds := open(t, "cpu@3")
	r := newRig(t, ds)
	bs := putAll[int32](r, 1)
	bridge.Device(ds[1]).Lose(errors.New("unplugged"))
	wantError(t, AllReduce(t.Context(), r.Group, Sum, bs, bs), device.ErrLost, "member 1")
	wantError(t, r.Barrier(t.Context()), device.ErrLost, "member 1")
	must(t, Send(t.Context(), r.Group, bs[0], bs[2]))
	sub, err := r.Sub(0, 2)
	must(t, err)
	rest := []device.Buffer[int32]{bs[0], bs[2]}
	must(t, errors.Join(AllReduce(t.Context(), sub, Sum, rest, rest), sub.Close()))
	sameBits(t, "sum", get(r, bs[0]), []int32{6})
}

func TestEndedContextMovesNothing(t *testing.T) {
	r := newRig(t, open(t, "cpu@2"))
	bs := putAll[int32](r, 1)
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("enough"))
	wantError(t, AllReduce(ctx, r.Group, Sum, bs, bs), context.Canceled, "enough")
	must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
	sameBits(t, "sum", get(r, bs[0]), []int32{3})
}

func TestDeadlineAndCloseEndASlowCall(t *testing.T) {
	ds := open(t, "cpu@2")
	ds[1] = devicetest.Slow(ds[1], devicetest.Delay{Ops: devicetest.Sync, Each: time.Hour})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ds)
		dst, src := putAll[int32](r, 5), putAll[int32](r, 5)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, AllReduce(ctx, r.Group, Sum, dst, src), context.DeadlineExceeded, "member 1")
		recovers(r, dst, src)

		start, calls := time.Now(), make(chan error)
		for range 2 { // one runs, and one waits for its turn
			go func() { calls <- AllReduce(t.Context(), r.Group, Sum, dst, src) }()
		}
		synctest.Wait()
		must(t, r.Close())
		for range 2 {
			wantError(t, <-calls, device.ErrClosed, "group")
		}
		if waited := time.Since(start); waited > 0 {
			t.Errorf("Close took %v", waited)
		}
	})
}

func TestGPUFailingMember(t *testing.T) {
	for _, c := range []struct {
		spec string
		op   devicetest.Op
	}{{"cpu,cuda:0", devicetest.Download}, {"cpu,cuda:0", devicetest.Pin}, {"cuda:0,cuda:1", devicetest.Launch}} {
		withoutNCCL(t)
		lower(t, &leastShare, 256)
		ds := open(t, c.spec)
		ds[1] = devicetest.Failing(ds[1], devicetest.Fault{Ops: c.op, Times: 1})
		r := newRig(t, ds)
		if c.op == devicetest.Launch && r.Transport() != Fused {
			t.Skip("needs peer access")
		}
		dst, src := putAll[int32](r, 200), putAll[int32](r, 200)
		wantError(t, AllReduce(t.Context(), r.Group, Sum, dst, src), devicetest.ErrInjected, "member 1")
		recovers(r, dst, src)
	}
}

func TestGPUStuckOrFaulted(t *testing.T) {
	defer backend.SetGrace(400 * time.Millisecond)()
	for _, via := range []Transport{Fused, Staged, NCCL} {
		for name, harm := range map[string]func(*standin.Controls){
			"stuck":   func(c *standin.Controls) { c.Hang(1) },
			"ECC":     func(c *standin.Controls) { c.Poison(1, standin.ECCUncorrectable) },
			"faulted": func(c *standin.Controls) { c.Poison(1, standin.IllegalAddress) },
		} {
			t.Run(via.String()+" "+name, func(t *testing.T) {
				controls := gputest.Standin(t)
				nccltest.Standin(t)
				r := newRig(t, open(t, "cuda:0,cuda:1"), Via(via))
				bs := putAll[int32](r, 200)
				must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
				must(t, device.Fill(r.streams[1], bs[1], 1))
				harm(controls)
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
				defer cancel()
				err := AllReduce(ctx, r.Group, Sum, bs, bs)
				if !errors.Is(err, context.DeadlineExceeded) { // a loaded machine may not get as far as the GPU
					wantError(t, err, device.ErrLost, "member ")
					wantError(t, r.Devices()[1].Err(), device.ErrLost, "cuda:1")
				}
				if name == "ECC" {
					must(t, r.Devices()[0].Err())
				}
				_ = r.Close() // it returns, with the loss or without
			})
		}
	}
}

func TestGPUNCCLFailuresAbortAndRecover(t *testing.T) {
	for name, c := range map[string]struct {
		fault   nccltest.Fault
		mention string
	}{
		"asynchronous": {nccltest.FailLater, "remote error"},
		"immediate":    {nccltest.FailNow, "rank 0 (cuda:0): ncclAllReduce: internal error"},
		"hang":         {nccltest.Hang, "canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			controls := nccltest.Standin(t)
			r := newRig(t, open(t, "cuda:0,cuda:1,cuda:2"))
			dst, src := putAll[int32](r, 5), putAll[int32](r, 5)
			must(t, AllReduce(t.Context(), r.Group, Sum, dst, src))
			aborts, calls := controls.Aborts(), controls.Calls()
			controls.SetFault(c.fault)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan error)
			go func() { ended <- AllReduce(ctx, r.Group, Sum, dst, src) }()
			if c.fault == nccltest.Hang {
				for controls.Calls() < calls+3 {
					time.Sleep(time.Millisecond)
				}
				cancel()
			}
			wantError(t, <-ended, nil, c.mention)
			if n := controls.Aborts() - aborts; n != 3 {
				t.Errorf("%d ranks were aborted, want 3", n)
			}
			controls.SetFault(nccltest.None)
			recovers(r, dst, src)
		})
	}
}

func TestGPUSendGoesOnWithoutALostMember(t *testing.T) {
	for _, c := range []struct {
		spec string
		opts []Option
	}{{"cuda:0,cuda:1,cuda:2", nil}, {"cuda:0,cuda:1,cuda:2", []Option{Via(Staged)}}, {"cpu@2,cuda:0", nil}} {
		for lost := range 3 {
			t.Run(fmt.Sprint(c.spec, len(c.opts), lost), func(t *testing.T) {
				gputest.Standin(t)
				nccltest.Standin(t)
				r := newRig(t, open(t, c.spec), c.opts...)
				bs := putAll[int32](r, 3)
				if lost != 2 { // so that some groups have connected and pinned, and some have not
					must(t, AllReduce(t.Context(), r.Group, Max, putAll[int32](r, 3), bs))
				}
				must(t, r.Barrier(t.Context()))
				bridge.Device(r.Devices()[lost]).Lose(errors.New("unplugged"))
				to, from := (lost+1)%3, (lost+2)%3
				must(t, Send(t.Context(), r.Group, bs[to], bs[from]))
				sameBits(t, "sent", get(r, bs[to]), slices.Repeat([]int32{int32(from + 1)}, 3))
			})
		}
	}
}

// A stuck GPU may still write to the pinned memory that it was given.
func TestGPUSlabOfALostMemberIsNotReused(t *testing.T) {
	gputest.Standin(t)
	r := newRig(t, open(t, "cuda:0,cuda:1,cuda:2"), Via(Staged))
	bs := putAll[int32](r, 3)
	must(t, AllReduce(t.Context(), r.Group, Max, bs, bs))
	before := r.stagers[0].slab
	bridge.Device(r.Devices()[1]).Lose(errors.New("stuck"))
	must(t, Send(t.Context(), r.Group, bs[0], bs[2]))
	if r.stagers[0].slab == before {
		t.Error("the slab was used again")
	}
}

func TestClearStale(t *testing.T) {
	ds := open(t, "cpu@2")
	ds[1] = devicetest.Failing(ds[1], devicetest.Fault{Ops: devicetest.Sync, Times: 1})
	r := newRig(t, ds)
	bs := putAll[int32](r, 2)
	wantError(t, AllReduce(t.Context(), r.Group, Sum, bs, bs), devicetest.ErrInjected, "")
	for _, b := range bs {
		host, err := b.Host()
		must(t, err)
		copy(host, []int32{4, 5})
	}
	ClearStale(bs[0], slice(t, bs[1], 0, 1), device.Buffer[int32]{})
	wantError(t, AllReduce(t.Context(), r.Group, Sum, bs, bs), ErrStale, "member 1")
	ClearStale(bs...)
	must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
	sameBits(t, "sum", get(r, bs[0]), []int32{8, 10})
}

// The earlier work is someone else's, and may be as long as they like.
func TestGPUGivingUpBehindEarlierWorkHarmsNothing(t *testing.T) {
	for _, spec := range []string{"cuda:0@2", "cpu,cuda:0", "cuda:0,cuda:1"} {
		t.Run(spec, func(t *testing.T) {
			controls := gputest.Standin(t)
			nccltest.Standin(t)
			r := newRig(t, open(t, spec))
			bs := putAll[int32](r, 2)
			must(t, device.Fill(r.streams[1], bs[1], 7))
			controls.Hang(r.Devices()[1].Ordinal())
			restore := backend.SetGrace(time.Millisecond)
			defer restore()
			for _, call := range []func(context.Context) error{
				func(ctx context.Context) error { return AllReduce(ctx, r.Group, Sum, bs, bs) },
				func(ctx context.Context) error { return AllToAll(ctx, r.Group, bs, bs) },
				r.Barrier,
			} {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
				wantError(t, call(ctx), context.DeadlineExceeded, "")
				cancel()
				must(t, r.Devices()[1].Err())
			}
			restore()
			controls.Resume()
			must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
			sameBits(t, "sum", get(r, bs[0]), []int32{8, 8})
		})
	}
}

func TestGPUAGroupSaysThatItLacksNCCL(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "libnccl.so.2")
	t.Setenv("FANFOLD_LIBNCCL", absent)
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	gpus := open(t, "cuda:0,cuda:1")
	newRig(t, open(t, "cuda:0@2"))
	if newRig(t, gpus, Reproducible()); log.Len() > 0 {
		t.Errorf("groups that have no use for NCCL logged %s", &log)
	}
	newRig(t, gpus)
	if newRig(t, gpus); strings.Count(log.String(), "instead of NCCL") != 1 || !strings.Contains(log.String(), absent) {
		t.Errorf("the log is %q", &log)
	}
}
