package device_test

import (
	"errors"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

func TestGPUCopiesBetweenAnyTwoDevices(t *testing.T) {
	for _, spec := range []string{"cpu,cuda:0@2", "cuda:0,cuda:1", "cuda:0,cuda:3"} {
		t.Run(spec, func(t *testing.T) {
			ds := gputest.Devices(t, spec)
			for _, from := range ds {
				for _, to := range ds {
					producer, consumer, e := must(from.NewStream()), must(to.NewStream()), must(device.NewEvent(from))
					src, pushed, pulled := must(device.Alloc[int32](from, 2)), must(device.Alloc[int32](to, 2)), must(device.Alloc[int32](to, 2))
					ok(t, device.Upload(producer, src, []int32{3, 4}), device.Copy(producer, pushed, src),
						producer.Record(e), consumer.Wait(e), device.Copy(consumer, pulled, src), src.Free())
					holds(t, consumer, pushed, 3, 4)
					holds(t, consumer, pulled, 3, 4)
				}
			}
		})
	}
}

func TestGPUStagingIsLazyBoundedAndSkipped(t *testing.T) {
	driver := gputest.Standin(t)
	ds := gputest.Devices(t, "cuda:0,cuda:1")
	s, b := must(ds[0].NewStream()), must(device.Alloc[byte](ds[0], 40<<20))
	chunks := func(want int, errs ...error) {
		t.Helper()
		ok(t, append(errs, s.Sync(t.Context()))...)
		if got := driver.Calls("cuMemHostAlloc"); got != want {
			t.Errorf("%d chunks of staging, want %d", got, want)
		}
	}
	pinned, part := must(device.AllocPinned[byte](ds[1], 200)), must(b.Slice(0, 100))
	chunks(0, device.Upload(s, part, pinned.Slice()[:100]), device.Download(s, pinned.Slice()[100:], part))
	fails(t, errorOf(device.Pin(ds[0], pinned.Slice()[50:60])), device.ErrInvalid)
	ok(t, pinned.Free())
	chunks(1, device.Upload(s, part, pinned.Slice()[:100]), device.Download(s, pinned.Slice()[100:], part))
	host := make([]byte, b.Len())
	chunks(1+4, device.Upload(s, b, host), device.Download(s, host, b))
	if up, down := bridge.Stream(s).Moved(); up != 40<<20+200 || down != up || driver.Traffic().Pageable != 0 {
		t.Errorf("counted %d bytes up and %d down; the driver saw %+v", up, down, driver.Traffic())
	}
}

func TestGPUPinOutlivesItsDeviceWhileAStreamHoldsIt(t *testing.T) {
	driver := gputest.Standin(t)
	ds := gputest.Devices(t, "cuda:0,cuda:1")
	pinned := must(device.AllocPinned[int32](ds[1], 1))
	s, b := must(ds[0].NewStream()), must(device.Alloc[int32](ds[0], 1))
	ok(t, device.Fill(s, b, 5), device.Download(s, pinned.Slice(), b), ds[1].Close())
	during := driver.Live().Pinned
	if ok(t, s.Sync(t.Context())); during != 1 || driver.Live().Pinned != 0 || pinned.Slice()[0] != 5 {
		t.Errorf("%d pins during the copy and %d after it, which gave %v", during, driver.Live().Pinned, pinned.Slice())
	}
}

func TestGPUKeepLastsUntilSync(t *testing.T) {
	driver := gputest.Standin(t)
	d := gputest.Devices(t, "cuda:0")[0]
	s, kept, other := must(d.NewStream()), must(device.Alloc[byte](d, 1)), must(device.Alloc[byte](d, 1))
	ok(t, device.Keep(s, kept), kept.Free())
	for range 1100 { // enough for the stream to drain on its own
		ok(t, device.Fill(s, other, 1))
	}
	early := driver.Calls("cuMemFree")
	if ok(t, s.Sync(t.Context())); early != 0 || driver.Calls("cuMemFree") != 1 {
		t.Errorf("%d frees before Sync and %d after it", early, driver.Calls("cuMemFree"))
	}
}

// batch returns what a lane does for each batch.
func batch(t testing.TB, d device.Device) func() {
	s, host, ctx := must(d.NewStream()), make([]float32, 64), t.Context()
	leave := must(bridge.Stream(s).Bind())
	t.Cleanup(func() { _ = leave() })
	arena := dev.NewArena(bridge.Stream(s))
	var k *device.Kernel
	if d.Kind() == device.CUDA {
		k = scaleKernel(d)
	}
	return func() {
		s.Watch(ctx)
		b := must(scratch[float32](arena, len(host)))
		must(scratch[byte](arena, 1<<20))
		must(0, errors.Join(device.Fill(s, b, 1.5), device.Upload(s, b, host)))
		if k != nil {
			must(0, scale(s, k, b))
		}
		must(0, errors.Join(device.Download(s, host, b), s.Sync(ctx)))
		arena.Release()
	}
}

func allocatesNothing(t *testing.T, f func()) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes sync.Pool drop what it holds")
	}
	if n := testing.AllocsPerRun(50, f); n != 0 {
		t.Errorf("%v allocations a batch", n)
	}
}

func TestBatchAllocatesNothing(t *testing.T) { allocatesNothing(t, batch(t, open(t, "cpu")[0])) }

func TestGPUBatchAllocatesNothing(t *testing.T) {
	allocatesNothing(t, batch(t, gputest.Devices(t, "cuda:0")[0]))
}

func TestGPUSteadyStateMakesNoSlowDriverCall(t *testing.T) {
	driver := gputest.Standin(t)
	run := batch(t, gputest.Devices(t, "cuda:0")[0])
	slowCalls := func() (n int) {
		for _, name := range []string{"cuMemAlloc", "cuMemFree", "cuMemHostAlloc", "cuEventCreate", "cuCtxPushCurrent"} {
			n += driver.Calls(name)
		}
		return n
	}
	run()
	warm := slowCalls()
	for range 5 {
		run()
	}
	if n := slowCalls() - warm; n != 0 {
		t.Errorf("%d allocations or context switches after the first batch", n)
	}
}

func TestGPUScratchIsNotReusedUnderAnotherStream(t *testing.T) {
	d := gputest.Devices(t, "cuda:0")[0]
	own, other, kept := must(d.NewStream()), must(d.NewStream()), must(device.Alloc[int32](d, 1))
	arena := dev.NewArena(bridge.Stream(own))
	b := must(scratch[int32](arena, 1))
	ok(t, device.Fill(own, b, 1), own.Sync(t.Context()), device.Copy(other, kept, b))
	arena.Release()
	ok(t, device.Fill(own, must(scratch[int32](arena, 1)), 2), own.Sync(t.Context()))
	holds(t, other, kept, 1)
}

func TestGPUMarkRacesWithUseAndClose(t *testing.T) {
	d := gputest.Devices(t, "cuda:0")[0]
	watcher, b := must(d.NewStream()), must(device.Alloc[int32](d, 1))
	for i := range int32(20) {
		lane := must(d.NewStream())
		ok(t, device.Fill(lane, b, i))
		closed := make(chan error)
		go func() { closed <- lane.Close() }()
		if mark := must(bridge.Stream(lane).Mark()); mark != nil {
			ok(t, mark.Await(t.Context()), mark.Close())
		}
		holds(t, watcher, b, i)
		ok(t, <-closed)
	}
	if streams := bridge.Device(d).Streams(); !slices.Equal(streams, []*dev.Stream{bridge.Stream(watcher)}) {
		t.Errorf("the device has %d streams, want 1", len(streams))
	}
}

func TestStaleMarksFollowTheBytes(t *testing.T) {
	d := open(t, "cpu")[0]
	s, b := must(d.NewStream()), must(device.Alloc[int32](d, 6))
	part := func(lo, hi int) device.Buffer[int32] { return must(b.Slice(lo, hi)) }
	bridge.Region(part(0, 4)).SetStale(true)
	ok(t, device.Fill(s, part(1, 2), 0), device.Copy(s, part(5, 6), part(0, 1)), device.Upload(s, part(3, 4), []int32{1}))
	for i, want := range []bool{true, false, true, false, false, true} {
		if got := bridge.Region(part(i, i+1)).Stale(); got != want {
			t.Errorf("element %d: stale is %v", i, got)
		}
	}
}

func scratch[T any](a *dev.Arena, n int) (device.Buffer[T], error) {
	r, err := dev.Scratch[T](a, n)
	return bridge.Buffer[T](r), err
}
