package devicetest

import (
	_ "embed"
	"errors"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o kernels.ptx kernels.cu
//go:embed kernels.ptx
var kernelsPTX []byte

// load returns nil on a device that does not run PTX, after checking that it refuses.
func (r *rig) load() *device.Module {
	m, err := r.device.Load(kernelsPTX)
	if bridge.Device(r.device).Info().Code != backend.PTX {
		r.fails(err, errors.ErrUnsupported)
		return nil
	}
	r.ok(err)
	return m
}

func (r *rig) kernel(m *device.Module, name string) *device.Kernel {
	r.Helper()
	k, err := m.Kernel(name)
	r.ok(err)
	return k
}

func testKernels(r *rig) {
	m := r.load()
	if m == nil {
		return
	}
	s := r.stream
	x, y := upload(r, ramp[float32](0, 300)), alloc[float32](r, 300)
	for _, n := range []int{300, 0} {
		r.ok(s.Launch(r.kernel(m, "axpb"), device.Cover(n, 128),
			y.Arg(), x.Arg(), device.Value[float32](1), device.Value[float32](5), device.Value(int64(n))))
	}
	r.ok(x.Free())
	holds(r, y, ramp[float32](5, 300))

	cells, out := upload(r, []int32{10, 20, 30}), alloc[int32](r, 3)
	gather := struct {
		sources [8]uintptr
		count   int64
	}{count: 3}
	for i := range 3 {
		var err error
		gather.sources[i], err = slice(r, cells, 2-i, 3).Ptr()
		r.ok(err)
	}
	for i, arg := range []device.Arg{device.Value(gather), device.ValueAt(&gather)} {
		r.ok(s.Launch(r.kernel(m, "gather"), device.Cover(3, 8), device.Value(uint8(i)), arg, out.Arg()))
		holds(r, out, []int32{30 + int32(i), 20 + int32(i), 10 + int32(i)})
	}

	for _, shared := range []int{32, 60 << 10} { // the second is more than a kernel gets by default
		xs, want := upload(r, ramp[int32](0, 8)), ramp[int32](0, 8)
		slices.Reverse(want)
		grid := device.Cover(8, 8)
		grid.SharedBytes = shared
		r.ok(s.Launch(r.kernel(m, "reverse"), grid, xs.Arg(), device.Value(int32(shared/4))))
		holds(r, xs, want)
	}

	places := alloc[int32](r, 24*30)
	grid := device.Grid{Blocks: device.Dim{X: 2, Y: 3, Z: 4}, Threads: device.Dim{X: 5, Y: 3, Z: 2}}
	r.ok(s.Launch(r.kernel(m, "place"), grid, places.Arg()))
	r.ok(m.Close()) // with the launch still queued
	holds(r, places, ramp[int32](0, 24*30))
}

func testKernelMisuse(r *rig) {
	s, one := r.stream, device.Cover(1, 1)
	r.fails(s.Launch(nil, one), device.ErrInvalid)
	r.fails(errorOf(r.device.Load(nil)), device.ErrInvalid)
	m := r.load()
	if m == nil {
		return
	}
	if errorOf(r.device.Load([]byte("not PTX"))) == nil || errorOf(m.Kernel("absent")) == nil {
		r.Error("bad PTX loaded, or an absent kernel was found")
	}
	k, b, freed := r.kernel(m, "place"), upload(r, []int32{9}), alloc[int32](r, 1)
	r.ok(freed.Free())
	other := r.another()
	r.fails(s.Launch(k, one, freed.Arg()), device.ErrFreed)
	r.fails(s.Launch(k, one, alloc[int32](other, 1).Arg()), device.ErrWrongDevice)
	r.fails(other.stream.Launch(k, one, b.Arg()), device.ErrWrongDevice)
	for _, args := range [][]device.Arg{nil, {b.Arg(), b.Arg()}, {device.Value[int32](1)}, {device.Value(new(int))}, {{}}} {
		r.fails(s.Launch(k, one, args...), device.ErrInvalid)
	}
	for _, grid := range []device.Grid{{}, device.Cover(-1, 1), device.Cover(1, 1025), device.Cover(1<<32+1, 1)} {
		r.fails(s.Launch(k, grid, b.Arg()), device.ErrInvalid)
	}
	r.ok(m.Close())
	r.fails(s.Launch(k, one, b.Arg()), device.ErrClosed)
	r.fails(errorOf(m.Kernel("place")), device.ErrClosed)
	holds(r, b, []int32{9})
}
