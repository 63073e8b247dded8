package devicetest

import (
	"math"
	"strings"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

func testIdentity(r *rig) {
	d := r.device
	if !strings.HasPrefix(d.String(), d.Kind().String()) || d.Name() == "" {
		r.Errorf("a %v device is called %q, model %q", d.Kind(), d, d.Name())
	}
	if (d.Cores() > 0) != bridge.Device(d).Info().HostAddressable {
		r.Errorf("%s has %d cores", d, d.Cores())
	}
	free, total, err := d.Memory()
	r.ok(err)
	if free <= 0 || free > total {
		r.Errorf("%d of %d bytes are free", free, total)
	}
	if r.stream.Device() != d || alloc[byte](r, 1).Device() != d {
		r.Error("a stream or buffer reports another device")
	}
	if other := r.another().device; device.Compare(d, d) != 0 || device.Compare(d, other)*device.Compare(other, d) >= 0 {
		r.Error("Compare is not a strict order")
	}
}

func testAlloc(r *rig) {
	for _, n := range []int{0, 1, 7, 1000, 1000} { // twice, to meet memory that was used before
		b := alloc[int32](r, n)
		address, err := b.Ptr()
		r.ok(err)
		if address%64 != 0 {
			r.Errorf("%d elements are at %#x, which is not aligned", n, address)
		}
		holds(r, b, make([]int32, n))
		r.ok(device.Fill(r.stream, b, -1))
		r.sync()
		r.ok(b.Free())
	}
	r.fails(errorOf(device.Alloc[byte](r.device, -1)), device.ErrLength)
	for _, n := range []int{1 << 44, 1 << 58, 1 << 61, math.MaxInt} {
		r.fails(errorOf(device.Alloc[float64](r.device, n)), device.ErrOutOfMemory)
		r.fails(errorOf(device.AllocPinned[float64](r.device, n)), device.ErrOutOfMemory)
	}
	r.fails(errorOf(device.Alloc[*int](r.device, 1)), device.ErrInvalid)
	r.fails(errorOf(device.Alloc[struct{ names [2]string }](r.device, 1)), device.ErrInvalid)
	r.fails(errorOf(device.Alloc[struct{}](r.device, 1)), device.ErrInvalid)
	r.fails(errorOf(device.Pin(r.device, []any{1})), device.ErrInvalid)

	b := upload(r, []int32{1, 2})
	if host, err := b.Host(); bridge.Device(r.device).Info().HostAddressable {
		r.ok(err)
		host[0] = 5
		holds(r, b, []int32{5, 2})
	} else {
		r.fails(err, device.ErrWrongDevice)
	}
}

func testSlices(r *rig) {
	whole := upload(r, ramp[int32](0, 6))
	inner := slice(r, slice(r, whole, 1, 5), 1, 3)
	r.ok(device.Upload(r.stream, inner, []int32{-1, -2}))
	holds(r, whole, []int32{0, 1, -1, -2, 4, 5})
	holds(r, slice(r, whole, 6, 6), nil)
	for _, bounds := range [][2]int{{-1, 1}, {2, 1}, {0, 3}, {0, math.MaxInt}} {
		r.fails(errorOf(inner.Slice(bounds[0], bounds[1])), device.ErrLength)
	}
}

func testMisuse(r *rig) {
	s, b := r.stream, upload(r, ramp[int32](1, 4))
	r.fails(device.Upload(s, b, make([]int32, 3)), device.ErrLength)
	r.fails(device.Download(s, make([]int32, 5), b), device.ErrLength)
	r.fails(device.Copy(s, b, alloc[int32](r, 3)), device.ErrLength)
	r.fails(device.Copy(s, slice(r, b, 0, 3), slice(r, b, 1, 4)), device.ErrInvalid)

	other := r.another()
	r.fails(device.Upload(other.stream, b, make([]int32, 4)), device.ErrWrongDevice)
	r.fails(device.Download(other.stream, make([]int32, 4), b), device.ErrWrongDevice)
	r.fails(device.Fill(other.stream, b, 0), device.ErrWrongDevice)
	r.fails(device.Copy(other.stream, b, alloc[int32](r, 4)), device.ErrWrongDevice)

	var zero device.Buffer[int32]
	r.fails(device.Upload(s, zero, nil), device.ErrInvalid)
	r.fails(device.Copy(s, b, zero), device.ErrInvalid)
	r.fails(device.Fill(nil, b, 0), device.ErrInvalid)
	r.fails(zero.Free(), device.ErrInvalid)
	holds(r, b, ramp[int32](1, 4))
}

func testFree(r *rig) {
	s, b, kept := r.stream, upload(r, ramp[int32](1, 4)), alloc[int32](r, 4)
	part := slice(r, b, 0, 4)
	r.fails(part.Free(), device.ErrInvalid)

	r.ok(device.Copy(s, kept, b))
	r.ok(b.Free())
	r.ok(device.Fill(r.newStream(), alloc[int32](r, 4), -1)) // would take the memory, were it free
	holds(r, kept, ramp[int32](1, 4))

	r.fails(b.Free(), device.ErrFreed)
	for _, freed := range []device.Buffer[int32]{b, part} {
		r.fails(device.Upload(s, freed, make([]int32, 4)), device.ErrFreed)
		r.fails(device.Download(s, make([]int32, 4), freed), device.ErrFreed)
		r.fails(device.Copy(s, kept, freed), device.ErrFreed)
		r.fails(device.Copy(s, freed, kept), device.ErrFreed)
		r.fails(device.Fill(s, freed, 0), device.ErrFreed)
		r.fails(device.Keep(s, freed), device.ErrFreed)
		r.fails(errorOf(freed.Slice(0, 1)), device.ErrFreed)
		r.fails(errorOf(freed.Host()), device.ErrFreed)
		r.fails(errorOf(freed.Ptr()), device.ErrFreed)
	}
}

func testScratch(r *rig) {
	arena := dev.NewArena(bridge.Stream(r.stream))
	batch := func(sizes ...int) (taken []device.Buffer[int32]) {
		defer arena.Release()
		for i, n := range sizes {
			b, err := scratch[int32](arena, n)
			r.ok(err)
			r.ok(device.Upload(r.stream, b, ramp(int32(i)<<20, n)))
			taken = append(taken, b)
		}
		r.fails(errorOf(scratch[int32](arena, 1<<44)), device.ErrOutOfMemory)
		r.fails(taken[0].Free(), device.ErrInvalid)
		for i, b := range taken {
			holds(r, b, ramp(int32(i)<<20, sizes[i]))
		}
		return taken
	}
	batch(1)
	for _, b := range batch(3, 0, 50_000, 1, 20_000) {
		r.fails(device.Fill(r.stream, b, 0), device.ErrFreed)
	}
	batch(90_000, 5)
	r.ok(arena.Close())
	if now, peak := bridge.Device(r.device).Usage(); now != 0 || peak < 4*90_000 {
		r.Errorf("%d bytes are in use after a peak of %d", now, peak)
	}
}

func testClose(r *rig) {
	b, got := upload(r, ramp[int32](1, 4)), make([]int32, 4)
	r.ok(device.Download(r.stream, got, b))
	r.ok(r.stream.Close())
	same(r, got, ramp[int32](1, 4))
	r.ok(r.stream.Close())
	r.fails(r.stream.Sync(r.Context()), device.ErrClosed)
	r.fails(device.Fill(r.stream, b, 0), device.ErrClosed)

	s := r.newStream()
	r.ok(device.Fill(s, b, 0))
	r.ok(r.device.Close())
	r.fails(r.device.Err(), device.ErrClosed)
	r.fails(s.Sync(r.Context()), device.ErrClosed)
	r.fails(device.Fill(s, b, 0), device.ErrClosed)
	r.fails(errorOf(b.Ptr()), device.ErrClosed)
	r.fails(errorOf(r.device.NewStream()), device.ErrClosed)
	r.fails(errorOf(device.NewEvent(r.device)), device.ErrClosed)
	r.fails(errorOf(device.Alloc[byte](r.device, 1)), device.ErrClosed)
	r.fails(errorOf(device.AllocPinned[byte](r.device, 1)), device.ErrClosed)
	r.ok(b.Free())
	r.ok(s.Close())
}

func scratch[T any](a *dev.Arena, n int) (device.Buffer[T], error) {
	r, err := dev.Scratch[T](a, n)
	return bridge.Buffer[T](r), err
}
