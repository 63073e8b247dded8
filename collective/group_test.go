package collective

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func reduced[T Number](r *rig, op Op, values ...T) []T {
	r.Helper()
	var bs []device.Buffer[T]
	for i, v := range values {
		bs = append(bs, put(r, i, []T{v}))
	}
	must(r, Reduce(r.Context(), r.Group, op, bs[2], bs))
	return get(r, bs[2])
}

func TestRules(t *testing.T) { rules(newRig(t, open(t, "cpu@3"))) }

func TestGPURules(t *testing.T) {
	rules(newRig(t, open(t, "cuda:0@3")))
	rules(newRig(t, open(t, "cpu,cuda:0@2")))
}

func rules(r *rig) {
	minusZero, nan, canonical := math.Copysign(0, -1), math.Float64frombits(0xfff0000000000123), math.Float64frombits(0x7ff8<<48)
	half, brain := ToFloat16, ToBFloat16
	sameBits(r, "rank order", reduced[float32](r, Sum, 1e8, 1, -1e8), []float32{0})
	sameBits(r, "one rounding", reduced(r, Sum, half(2048), half(1), half(1)), []Float16{half(2050)})
	sameBits(r, "one rounding", reduced(r, Sum, brain(256), brain(1), brain(1)), []BFloat16{brain(258)})
	sameBits(r, "wide sum", reduced(r, Mean, half(65504), half(65504), half(65504)), []Float16{half(65504)})
	sameBits(r, "zeros", reduced(r, Min, 0, minusZero, 0), []float64{minusZero})
	sameBits(r, "zeros", reduced(r, Max, minusZero, 0, minusZero), []float64{0})
	sameBits(r, "zeros", reduced(r, Sum, minusZero, minusZero, minusZero), []float64{minusZero})
	sameBits(r, "NaN", reduced(r, Max, 1, nan, math.Inf(1)), []float64{canonical})
	sameBits(r, "subnormals", reduced[float32](r, Sum, 0x1p-149, 0x1p-149, 0), []float32{0x1p-148})
	sameBits(r, "wrapping", reduced[int8](r, Sum, 127, 1, 1), []int8{-127})
	sameBits(r, "truncation", reduced(r, Mean, -3, -4, -1), []int{-2})
	sameBits(r, "exact mean", reduced[uint64](r, Mean, math.MaxUint64, math.MaxUint64, math.MaxUint64-1), []uint64{math.MaxUint64 - 1})
	sameBits(r, "exact mean", reduced[int64](r, Mean, math.MinInt64, math.MinInt64, math.MinInt64), []int64{math.MinInt64})
}

func TestAnyTypeMoves(t *testing.T) {
	type pixel [3]byte
	r := newRig(t, open(t, "cpu@2"))
	bs := []device.Buffer[pixel]{put(r, 0, []pixel{{1, 2, 3}, {4, 5, 6}}), put(r, 1, []pixel{{7}, {8}})}
	must(t, AllToAll(t.Context(), r.Group, bs, bs))
	sameBits(t, "member 1", get(r, bs[1]), []pixel{{4, 5, 6}, {8}})
	if _, ok := ReductionTransport[pixel](r.Group, Sum); ok {
		t.Error("the group claims to sum arrays")
	}
}

func TestSmallHostCallAllocatesLittle(t *testing.T) {
	r := newRig(t, open(t, "cpu@8"))
	bs := putAll[float32](r, 4)
	if n := testing.AllocsPerRun(100, func() { _ = Reduce(t.Context(), r.Group, Max, bs[0], bs) }); n > 7 {
		t.Errorf("%v allocations a call", n)
	}
	sameBits(t, "maximum", get(r, bs[0]), []float32{8, 8, 8, 8})
}

func TestSubGroup(t *testing.T) {
	r := newRig(t, open(t, "cpu@4"))
	bs := putAll[int](r, 1)
	for _, ranks := range [][]int{{}, {4}, {-1}, {2, 1}, {1, 1}} {
		_, err := r.Sub(ranks...)
		wantError(t, err, device.ErrInvalid, "")
	}
	sub, err := r.Sub(1, 3)
	must(t, err)
	must(t, r.Close())
	odd := []device.Buffer[int]{bs[1], bs[3]}
	must(t, errors.Join(AllReduce(t.Context(), sub, Sum, odd, odd), sub.Close()))
	for i, want := range []int{1, 6, 3, 6} {
		sameBits(t, "sum", get(r, bs[i]), []int{want})
	}
}

func TestGPUTransportChoice(t *testing.T) {
	gputest.Standin(t)
	controls := nccltest.Standin(t)
	ds := open(t, "cuda")
	choose := func(ds []device.Device, moves, floatSum, halfSum Transport, opts ...Option) *rig {
		t.Helper()
		r := newRig(t, ds, opts...)
		f, _ := ReductionTransport[float32](r.Group, Sum)
		h, ok := ReductionTransport[Float16](r.Group, Sum)
		if r.Transport() != moves || f != floatSum || h != halfSum || ok != (h != 0) {
			t.Fatalf("%v: got %v, %v and %v", ds, r.Transport(), f, h)
		}
		before := controls.Calls()
		bs := putAll[float32](r, 4)
		must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
		if used := controls.Calls() > before; used != (f == NCCL) {
			t.Fatalf("%v reports %v; NCCL was called: %v", ds, f, used)
		}
		return r
	}
	choose(ds[:3], NCCL, NCCL, Fused)
	choose(ds, NCCL, NCCL, Staged)
	choose(ds[:1], Fused, Fused, Fused)
	rules(choose(ds[:3], Fused, Fused, Fused, Reproducible()))
	only := choose(ds, NCCL, NCCL, 0, Via(NCCL))
	halves := putAll[Float16](only, 1)
	wantError(t, AllReduce(t.Context(), only.Group, Sum, halves, halves), errors.ErrUnsupported, "float16")

	withoutNCCL(t)
	choose(ds[:3], Fused, Fused, Fused)
	choose(ds, Staged, Staged, Staged)
	_, err := NewGroup(ds, Via(NCCL))
	wantError(t, err, nil, "absent.so")
}

func TestGPUFusedIsOneLaunchAndNoHostTraffic(t *testing.T) {
	controls := gputest.Standin(t)
	r := newRig(t, open(t, "cuda:0@8"))
	var many [][]device.Buffer[float32]
	for n := range 20 {
		many = append(many, putAll[float32](r, 5*n))
	}
	must(t, r.Barrier(t.Context()))
	before := controls.Traffic()
	must(t, AllReduce(t.Context(), r.Group, Max, many[19], many[19]))
	if after := controls.Traffic(); after != before {
		t.Errorf("traffic went from %+v to %+v", before, after)
	}
	must(t, AllReduceMany(t.Context(), r.Group, Sum, many, many))
	if launches := controls.Calls("cuLaunchKernel"); launches != 2 {
		t.Errorf("two calls took %d launches", launches)
	}
	sameBits(t, "sum", get(r, many[3][7]), slices.Repeat([]float32{36}, 15))
}

func TestGPUCloseReleasesAllButModules(t *testing.T) {
	controls := gputest.Standin(t)
	r := newRig(t, open(t, "cuda:0@3"))
	bs := putAll[int32](r, 6)
	cycle := func() standin.Live {
		for _, via := range []Transport{Fused, Staged} {
			g, err := NewGroup(r.Devices(), Via(via))
			must(t, err)
			must(t, errors.Join(AllToAll(t.Context(), g, bs, bs), AllReduce(t.Context(), g, Min, bs, bs), g.Close()))
		}
		return controls.Live()
	}
	if first, second := cycle(), cycle(); first != second || second.Allocations != 3 {
		t.Errorf("live after one cycle: %+v; after two: %+v", first, second)
	}
}

func TestGPUCountsPastInt32(t *testing.T) {
	if !gputest.OnHardware() {
		t.Skip("needs a real GPU")
	}
	pastInt32(t, "cuda:0@2")
}

func TestCountsPastInt32(t *testing.T) {
	if !*huge {
		t.Skip("takes 4 GiB; run with -huge")
	}
	pastInt32(t, "cpu@2")
}

func pastInt32(t *testing.T, spec string) {
	const n = 1<<31 + 37
	r := newRig(t, open(t, spec))
	var bs []device.Buffer[uint8]
	for i, s := range r.streams {
		b, err := device.Alloc[uint8](s.Device(), n)
		must(t, err)
		must(t, device.Fill(s, b, uint8(i+1)))
		bs = append(bs, b)
	}
	must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
	for _, lo := range []int{0, n - 100} {
		sameBits(t, "sum", get(r, slice(t, bs[1], lo, lo+100)), slices.Repeat([]uint8{3}, 100))
	}
}

func TestSharedDevices(t *testing.T) { sharedDevices(t, "cpu@3") }

func TestGPUSharedDevices(t *testing.T) {
	nccltest.Require(t)
	for _, spec := range []string{"cuda:0@3", "cpu,cuda:0@2", "cuda:0,cuda:1,cuda:2"} {
		t.Run(spec, func(t *testing.T) { sharedDevices(t, spec) })
	}
}

// Two goroutines use two groups in opposite orders, while a dispatcher keeps the same devices busy.
func sharedDevices(t *testing.T, spec string) {
	ds := open(t, spec)
	rigs := []*rig{newRig(t, ds), newRig(t, ds[1:])}
	d, err := dispatcher.New(scheduler.RoundRobin(ds, 1), func(_ context.Context, b *dispatcher.Batch, _ generator.Span) (int, error) {
		scratch, err := pool.Scratch[int32](b.Lane(), 64)
		return 0, errors.Join(err, device.Fill(b.Lane().Stream(), scratch, 1))
	}, dispatcher.Pool(pool.Lanes(2)))
	must(t, err)
	defer d.Close()
	busy, stop := context.WithCancel(t.Context())
	defer stop()
	dispatched := make(chan error, 1)
	go func() { dispatched <- d.Each(busy, generator.Range(0, math.MaxInt)) }()

	const rounds = 10
	var callers errgroup.Group
	var results [2][2][]device.Buffer[int64]
	for caller := range 2 {
		results[caller] = [2][]device.Buffer[int64]{putAll[int64](rigs[0], 9), putAll[int64](rigs[1], 9)}
		callers.Go(func() (err error) {
			for i := caller; i < caller+2*rounds && err == nil; i++ {
				bs := results[caller][i%2]
				err = AllReduce(t.Context(), rigs[i%2].Group, Sum, bs, bs)
			}
			return err
		})
	}
	must(t, callers.Wait())
	stop()
	wantError(t, <-dispatched, context.Canceled, "")
	for _, result := range results {
		sameBits(t, "three members", get(rigs[0], result[0][0]), slices.Repeat([]int64{2 * 59049}, 9))
		sameBits(t, "two members", get(rigs[1], result[1][1]), slices.Repeat([]int64{3 * 512}, 9))
	}
}
