package collective

import (
	"errors"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/devicetest"
)

func TestBadGroupsAreRefused(t *testing.T) {
	ds := open(t, "cpu@3")
	for _, c := range []struct {
		devices []device.Device
		opts    []Option
		mention string
	}{
		{nil, nil, "no members"},
		{[]device.Device{ds[0], nil}, nil, "member 1 is nil"},
		{[]device.Device{ds[0], ds[1], ds[0]}, nil, "member 2 (cpu#0) is the same device as member 0"},
		{[]device.Device{ds[0], devicetest.Limited(ds[0], 1)}, nil, "same device"},
		{[]device.Device{ds[0], ds[2], ds[1]}, nil, "member 2 (cpu#1) must come before member 1"},
		{ds, []Option{Via(Fused)}, "peer access"},
		{ds, []Option{Via(Staged)}, "on a GPU"},
		{ds, []Option{Via(NCCL)}, "GPU of its own"},
		{ds, []Option{Via(NCCL), Reproducible()}, "not reproducible"},
		{ds, []Option{Via(9)}, "does not exist"},
	} {
		_, err := NewGroup(c.devices, c.opts...)
		wantError(t, err, device.ErrInvalid, c.mention)
	}
}

func TestBadCallsAreRefused(t *testing.T)    { refusals(t, "cpu@4") }
func TestGPUBadCallsAreRefused(t *testing.T) { refusals(t, "cuda:0@4") }

func refusals(t *testing.T, spec string) {
	type list = []device.Buffer[int32]
	ds, ctx := open(t, spec), t.Context()
	r := newRig(t, ds[:3])
	g := r.Group
	src, dst, long, odd := putAll[int32](r, 6), putAll[int32](r, 6), putAll[int32](r, 18), putAll[int32](r, 7)
	with := func(bs list, i int, b device.Buffer[int32]) list {
		return slices.Replace(slices.Clone(bs), i, i+1, b)
	}
	freed := put(r, 1, make([]int32, 6))
	must(t, freed.Free())
	outsider, err := device.Alloc[int32](ds[3], 6)
	must(t, err)
	front, shifted := slice(t, long[2], 0, 6), slice(t, long[2], 1, 7)

	for _, c := range []struct {
		err, want error
		mention   string
	}{
		{AllReduce(ctx, nil, Sum, dst, src), device.ErrInvalid, "no group"},
		{AllReduce(ctx, g, 9, dst, src), device.ErrInvalid, "Op(9)"},
		{AllReduce(ctx, g, Sum, dst[:2], src), device.ErrLength, "2 destinations for 3 members"},
		{ReduceScatter(ctx, g, Sum, dst, nil), device.ErrLength, "0 sources"},
		{AllReduce(ctx, g, Sum, dst, with(src, 1, src[2])), device.ErrWrongDevice, "source of member 1"},
		{AllReduce(ctx, g, Sum, dst, with(src, 1, freed)), device.ErrFreed, "source of member 1"},
		{AllGather(ctx, g, with(long, 2, device.Buffer[int32]{}), src), device.ErrInvalid, "destination of member 2"},
		{AllReduce(ctx, g, Sum, dst, with(src, 2, odd[2])), device.ErrLength, "source of member 2"},
		{AllReduce(ctx, g, Sum, with(dst, 2, front), with(src, 2, shifted)), device.ErrInvalid, "member 2"},
		{AllReduce(ctx, g, Sum, with(dst, 2, shifted), with(src, 2, front)), device.ErrInvalid, "overlap"},
		{Reduce(ctx, g, Sum, outsider, src), device.ErrWrongDevice, "not a member"},
		{Reduce(ctx, g, Sum, odd[1], src), device.ErrLength, "destination of member 1"},
		{ReduceScatter(ctx, g, Sum, dst, odd), device.ErrLength, "7 elements do not divide among 3"},
		{ReduceScatter(ctx, g, Sum, with(dst, 2, front), long), device.ErrInvalid, "member 2"},
		{AllGather(ctx, g, long, with(src, 2, front)), device.ErrInvalid, "member 2"},
		{AllGather(ctx, g, dst, src), device.ErrLength, "6 elements, not 18"},
		{AllToAll(ctx, g, odd, odd), device.ErrLength, "do not divide"},
		{AllToAll(ctx, g, with(src, 2, front), with(src, 2, shifted)), device.ErrInvalid, "overlap"},
		{Broadcast(ctx, g, dst, freed), device.ErrFreed, "source of member 1"},
		{Broadcast(ctx, g, dst, device.Buffer[int32]{}), device.ErrInvalid, "source"},
		{Scatter(ctx, g, dst, odd[0]), device.ErrLength, "7 elements, not 18"},
		{Gather(ctx, g, long[2], with(src, 2, front)), device.ErrInvalid, "overlap"},
		{Send(ctx, g, dst[0], odd[1]), device.ErrLength, "destination of member 0"},
		{Send(ctx, g, front, shifted), device.ErrInvalid, "overlap"},
		{AllReduceMany(ctx, g, Sum, []list{dst, dst}, []list{src, src}), device.ErrInvalid, "two destinations of member 0"},
		{AllReduceMany(ctx, g, Sum, []list{dst, src}, []list{src, dst}), device.ErrInvalid, "overlap"},
		{AllReduceMany(ctx, g, Sum, []list{dst, odd}, []list{src, long}), device.ErrLength, "reduction 1"},
		{ReduceMany(ctx, g, Sum, dst, []list{src}), device.ErrLength, "sources for 1"},
	} {
		wantError(t, c.err, c.want, c.mention)
	}
	for _, bs := range []list{src, dst, long, odd} {
		for i, b := range bs {
			sameBits(t, "after the refusals", get(r, b), slices.Repeat([]int32{int32(i + 1)}, b.Len()))
		}
	}
	must(t, AllReduce(ctx, g, Sum, dst, src))
	sameBits(t, "sum", get(r, dst[1]), slices.Repeat([]int32{6}, 6))

	must(t, errors.Join(g.Close(), g.Close()))
	wantError(t, g.Barrier(ctx), device.ErrClosed, "group")
	_, err = g.Sub(0)
	wantError(t, err, device.ErrClosed, "group")
}

func TestAllToAllInPlaceNeedsMemory(t *testing.T) {
	ds := open(t, "cpu@2")
	r := newRig(t, []device.Device{devicetest.Limited(ds[0], 64), devicetest.Limited(ds[1], 40)})
	bs := putAll[int64](r, 4)
	wantError(t, AllToAll(t.Context(), r.Group, bs, bs), device.ErrOutOfMemory, "member 1")
	if free, _, _ := r.Devices()[0].Memory(); free != 32 {
		t.Errorf("member 0 has %d bytes free, want 32", free)
	}
	must(t, AllReduce(t.Context(), r.Group, Sum, bs, bs))
}
