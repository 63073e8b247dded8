package device_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/native/cuda"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
)

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// hang stops GPU 0, and shortens the grace until the test ends.
func hang(t *testing.T, driver *standin.Controls) {
	t.Cleanup(backend.SetGrace(20 * time.Millisecond))
	driver.Hang(0)
}

func TestGPUCancelledWorkThatDrainsCostsNothing(t *testing.T) {
	driver := gputest.Standin(t)
	d := gputest.Devices(t, "cuda:0")[0]
	defer backend.SetGrace(time.Hour)()
	s, b := must(d.NewStream()), must(device.Alloc[int32](d, 1))
	driver.Hang(0)
	ok(t, device.Fill(s, b, 7))
	done := make(chan error)
	go func() { done <- s.Sync(endedContext()) }()
	for start := driver.Calls("cuStreamQuery"); driver.Calls("cuStreamQuery") < start+200; {
		runtime.Gosched()
	}
	driver.Resume()
	ok(t, <-done, d.Err())
	holds(t, s, b, 7)
}

func TestGPUStuckWaitsEnd(t *testing.T) {
	large := make([]byte, 20<<20) // more than a stream's staging
	type scene struct {
		d    device.Device
		s    *device.Stream
		b    device.Buffer[byte]
		mark *device.Event
	}
	for name, wait := range map[string]func(scene) error{
		"Sync":         func(c scene) error { return c.s.Sync(endedContext()) },
		"Upload":       func(c scene) error { return device.Upload(c.s, c.b, large) },
		"Download":     func(c scene) error { return device.Download(c.s, large, c.b) },
		"Alloc":        func(c scene) error { return errorOf(device.Alloc[byte](c.d, 1)) },
		"Stream.Close": func(c scene) error { return c.s.Close() },
		"Device.Close": func(c scene) error { return c.d.Close() },
		"full queue": func(c scene) (err error) {
			for i := 0; i < 1000 && err == nil; i++ {
				err = device.Fill(c.s, must(c.b.Slice(0, 1)), 1)
			}
			return err
		},
		"CPU stream": func(c scene) error {
			cpu := must(open(t, "cpu")[0].NewStream())
			cpu.Watch(endedContext())
			return errors.Join(c.s.Record(c.mark), cpu.Wait(c.mark))
		},
	} {
		t.Run(name, func(t *testing.T) {
			driver := gputest.Standin(t)
			ds := gputest.Devices(t, "cuda:0@2,cuda:1")
			d := ds[0]
			c := scene{d, must(d.NewStream()), must(device.Alloc[byte](d, len(large))), must(device.NewEvent(d))}
			pinned := must(device.AllocPinned[byte](d, 8))
			hang(t, driver)
			c.s.Watch(endedContext())
			ok(t, device.Download(c.s, pinned.Slice(), must(c.b.Slice(0, 8))))

			err := wait(c)
			fails(t, err, device.ErrLost)
			if errors.Is(err, context.Canceled) {
				t.Errorf("the loss looks like a cancellation: %v", err)
			}
			fails(t, ds[1].Err(), device.ErrLost)
			fails(t, errorOf(device.Open("cuda:0")), device.ErrLost)
			ok(t, ds[2].Err(), pinned.Free(), c.b.Free(), device.CloseAll(ds))
			if n := driver.Calls("cuMemHostUnregister") + driver.Calls("cuMemFreeHost") + driver.Calls("cuMemFree"); n != 0 {
				t.Errorf("%d calls released memory that the GPU may still touch", n)
			}

			driver.Resume()
			backend.SetGrace(time.Minute)
			must(device.Alloc[byte](gputest.Devices(t, "cuda:0")[0], 1))
		})
	}
}

func TestGPUWaitingForOthersIsNotUnwantedWork(t *testing.T) {
	driver := gputest.Standin(t)
	d := gputest.Devices(t, "cuda:0")[0]
	busy, lane, b := must(d.NewStream()), must(d.NewStream()), must(device.Alloc[byte](d, 1))
	lane.Watch(endedContext()) // left over from its last batch
	hang(t, driver)
	ok(t, device.Fill(busy, b, 1))
	ok(t, bridge.Stream(lane).Wait(t.Context(), must(bridge.Stream(busy).Mark())))
	time.AfterFunc(10*backend.Grace(), driver.Resume)
	ok(t, errorOf(device.Alloc[byte](d, 1)))
}

func TestGPUCloseEndsAWaitWithNoDeadline(t *testing.T) {
	driver := gputest.Standin(t)
	d := gputest.Devices(t, "cuda:0")[0]
	s, b := must(d.NewStream()), must(device.Alloc[byte](d, 1))
	hang(t, driver)
	ok(t, device.Fill(s, b, 1))
	done, start := make(chan error), driver.Calls("cuStreamQuery")
	go func() { done <- s.Sync(context.Background()) }()
	for driver.Calls("cuStreamQuery") == start {
		runtime.Gosched()
	}
	ok(t, d.Close())
	fails(t, <-done, device.ErrLost)
}

func TestGPUFreeDoesNotWaitForOthersWork(t *testing.T) {
	driver := gputest.Standin(t)
	ds := gputest.Devices(t, "cuda:0@2")
	must(device.Alloc[byte](ds[0], 1))
	must(device.AllocPinned[byte](ds[0], 1))
	scaleKernel(ds[0])
	s, b := must(ds[1].NewStream()), must(device.Alloc[byte](ds[1], 1))
	hang(t, driver)
	ok(t, device.Fill(s, b, 1), ds[0].Close(), ds[1].Err())
	driver.Resume()
	holds(t, s, b, 1)
	backend.SetGrace(time.Minute)
	ok(t, ds[1].Close())
	for driver.Live() != (standin.Live{}) { // the frees that were left behind finish on their own
		time.Sleep(time.Millisecond)
	}
}

func TestGPUStickyErrorLosesEveryLogicalDevice(t *testing.T) {
	driver := gputest.Standin(t)
	ds := gputest.Devices(t, "cuda:0@2")
	s, idle := must(ds[0].NewStream()), must(ds[1].NewStream())
	b, got := must(device.Alloc[byte](ds[0], 1)), []byte{42}
	ok(t, device.Download(s, got, b))
	driver.Poison(0, standin.IllegalAddress)
	fails(t, s.Sync(t.Context()), device.ErrLost)
	fails(t, idle.Sync(t.Context()), device.ErrLost)
	fails(t, device.Fill(s, b, 0), device.ErrLost)
	ok(t, device.CloseAll(ds))
	fails(t, errorOf(device.Open("cuda:0")), device.ErrLost)
	if got[0] != 42 {
		t.Error("a failed download wrote to its slice")
	}
}

func TestGPUAFaultLosesEveryGPUAndAnECCErrorOne(t *testing.T) {
	const contained, tensorMemoryLeak = 226, 721
	for _, code := range []standin.Code{standin.IllegalAddress, contained, tensorMemoryLeak, standin.ECCUncorrectable} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			driver := gputest.Standin(t)
			ds := gputest.Devices(t, "cpu,cuda:0,cuda:1")
			driver.Poison(1, code)
			fails(t, errorOf(ds[2].NewStream()), device.ErrLost)
			ok(t, ds[0].Err())
			if code == standin.ECCUncorrectable {
				ok(t, errorOf(device.Alloc[byte](ds[1], 1)))
				return
			}
			if err := ds[1].Err(); !errors.Is(err, device.ErrLost) || !strings.Contains(err.Error(), "cuda:1 reported") {
				t.Errorf("the other GPU has %v", err)
			}
			fails(t, errorOf(device.Open("cuda:2")), device.ErrLost)
		})
	}
}

// A free that waits for a stuck kernel holds up every call of the driver, on any GPU.
func TestGPUWaitsEndBehindAStuckFree(t *testing.T) {
	type scene struct {
		d    device.Device
		s    *device.Stream
		b    device.Buffer[float32]
		k    *device.Kernel
		mark *device.Event
	}
	for name, call := range map[string]func(scene) error{
		"Sync":      func(c scene) error { return c.s.Sync(bridge.Stream(c.s).Watched()) },
		"Upload":    func(c scene) error { return device.Upload(c.s, c.b, []float32{1}) },
		"Download":  func(c scene) error { return device.Download(c.s, []float32{1}, c.b) },
		"Fill":      func(c scene) error { return device.Fill(c.s, c.b, 0) },
		"Launch":    func(c scene) error { return scale(c.s, c.k, c.b) },
		"Record":    func(c scene) error { return c.s.Record(c.mark) },
		"Wait":      func(c scene) error { return c.s.Wait(c.mark) },
		"Native":    func(c scene) error { return c.s.Native(func(_, _ uintptr) error { return nil }) },
		"NewStream": func(c scene) error { return errorOf(c.d.NewStream()) },
		"NewEvent":  func(c scene) error { return errorOf(device.NewEvent(c.d)) },
		"Alloc":     func(c scene) error { return errorOf(device.Alloc[byte](c.d, 1)) },
		"Memory":    func(c scene) error { _, _, err := c.d.Memory(); return err },
	} {
		t.Run(name, func(t *testing.T) {
			driver := gputest.Standin(t)
			ds := gputest.Devices(t, "cuda:0,cuda:1")
			var scenes []scene
			for _, d := range ds {
				c := scene{d, must(d.NewStream()), must(device.Alloc[float32](d, 1)), scaleKernel(d), must(device.NewEvent(d))}
				ok(t, device.Upload(c.s, c.b, []float32{1}))
				scenes = append(scenes, c)
			}
			idle, spare := must(ds[0].NewStream()), must(device.Alloc[byte](ds[0], 1))
			unbind := must(bridge.Stream(idle).Bind())
			hang(t, driver)
			ok(t, spare.Free())
			for driver.Calls("cuMemFree") == 0 {
				time.Sleep(time.Millisecond)
			}
			ok(t, unbind(), idle.Close(), ds[0].Err()) // nobody has given up on the kernel yet

			scenes[0].s.Watch(endedContext())
			fails(t, call(scenes[0]), device.ErrLost)
			fails(t, call(scenes[1]), device.ErrLost) // although it has no deadline
			fails(t, errorOf(device.Open("cuda:2")), device.ErrLost)
			ok(t, device.CloseAll(ds))

			driver.Resume()
			for cuda.Blocked() {
				time.Sleep(time.Millisecond)
			}
		})
	}
}

func TestGPUWorkGoesOnAfterASlowFree(t *testing.T) {
	driver := gputest.Standin(t)
	ds := gputest.Devices(t, "cuda:0,cuda:1")
	slow, other := must(ds[0].NewStream()), must(ds[1].NewStream())
	b, spare, far := must(device.Alloc[byte](ds[0], 1)), must(device.Alloc[byte](ds[0], 1)), must(device.Alloc[float32](ds[1], 1))
	k := scaleKernel(ds[1])
	hang(t, driver)
	ok(t, device.Fill(slow, b, 1), device.Fill(other, far, 1.5), spare.Free())
	time.AfterFunc(10*backend.Grace(), driver.Resume)
	ok(t, scale(other, k, far))
	holds(t, other, far, 4)
	holds(t, slow, b, 1)
}

func TestGPUGrowingScratchFreesNothing(t *testing.T) {
	driver := gputest.Standin(t)
	arena := dev.NewArena(bridge.Stream(must(gputest.Devices(t, "cuda:0")[0].NewStream())))
	const most = 32 << 20
	for n := 1; n <= most; n += n/10 + 1 {
		must(scratch[byte](arena, n))
		arena.Release()
	}
	if frees, held := driver.Calls("cuMemFree"), driver.Live().Bytes; frees != 0 || held > 4*most {
		t.Errorf("%d frees, and %d bytes held", frees, held)
	}
}

func TestGPUSmallCopiesPinLittleAndSurviveALargeOne(t *testing.T) {
	driver := gputest.Standin(t)
	d := gputest.Devices(t, "cuda:0")[0]
	s, small, large := must(d.NewStream()), must(device.Alloc[byte](d, 1)), must(device.Alloc[byte](d, 1<<20))
	got := []byte{0}
	ok(t, device.Upload(s, small, []byte{7}), device.Download(s, got, small))
	if pinned := driver.Live().PinnedBytes; pinned > 64<<10 {
		t.Errorf("two bytes pinned %d", pinned)
	}
	if ok(t, device.Upload(s, large, make([]byte, 1<<20)), s.Sync(t.Context()), s.Close()); got[0] != 7 || driver.Live().Pinned != 0 {
		t.Errorf("got %d, and %+v is left", got[0], driver.Live())
	}
}

func TestLosingACPUDeviceSparesItsSiblings(t *testing.T) {
	ds := open(t, "cpu@2")
	lost, spared := must(ds[0].NewStream()), must(ds[1].NewStream())
	bridge.Device(ds[0]).Lose(errors.New("gave up"))
	fails(t, lost.Sync(t.Context()), device.ErrLost)
	ok(t, spared.Sync(t.Context()))
}

func TestGPUOutOfMemoryLeavesItUsable(t *testing.T) {
	gputest.Standin(t).SetMemory(0, 1<<20)
	d := gputest.Devices(t, "cuda:0")[0]
	s := must(d.NewStream())
	fails(t, errorOf(device.Alloc[byte](d, 2<<20)), device.ErrOutOfMemory)
	arena := dev.NewArena(bridge.Stream(s))
	for _, n := range []int{900 << 10, 1000 << 10} { // the second fits only without the first, and without slack
		b := must(scratch[byte](arena, n))
		fails(t, errorOf(scratch[byte](arena, n)), device.ErrOutOfMemory)
		ok(t, device.Fill(s, b, 1), s.Sync(t.Context()))
		arena.Release()
	}
}

// tour uses every driver call that an open device makes, and stops at the first error.
func tour(ctx context.Context) (err error) {
	ds, err := device.Open("cuda:0,cuda:1")
	if err != nil {
		return err
	}
	defer func() {
		failure, _ := recover().(error)
		err = errors.Join(err, failure, device.CloseAll(ds))
	}()
	check := func(err error) { must(0, err) }
	d, host := ds[0], make([]float32, 1<<20+1)
	_, _, err = d.Memory()
	check(err)
	s, e := must(d.NewStream()), must(device.NewEvent(d))
	b, far := must(device.Alloc[float32](d, len(host))), must(device.Alloc[float32](ds[1], 1))
	first := must(b.Slice(0, 1))
	must(device.AllocPinned[byte](d, 1))
	check(device.Upload(s, b, host))
	check(device.Fill(s, first, 1.5))
	check(scale(s, scaleKernel(d), first))
	check(device.Copy(s, must(b.Slice(1, 2)), first))
	check(device.Copy(s, far, first))
	check(s.Record(e))
	check(s.Wait(e))
	check(device.Download(s, host, b))
	check(s.Sync(ctx))
	if host[1] != 4 {
		return fmt.Errorf("got %v, want 4", host[1])
	}
	return nil
}

func TestGPUEveryReturnCodeIsChecked(t *testing.T) {
	driver := gputest.Standin(t)
	ok(t, tour(t.Context()))
	// A context that an earlier test could not release still has its peer access.
	if count, last := driver.Refusals(); count > 1 || count == 1 && !strings.Contains(last, "already enabled") || driver.Live() != (standin.Live{}) {
		t.Fatalf("a clean run left %+v, with %d refusals: %s", driver.Live(), count, last)
	}
	for _, entryPoint := range []string{
		"cuInit", "cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetName", "cuDeviceGetAttribute",
		"cuDeviceCanAccessPeer", "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease", "cuCtxGetCurrent",
		"cuCtxPushCurrent", "cuCtxEnablePeerAccess", "cuMemGetInfo", "cuMemAlloc", "cuMemFree", "cuMemHostAlloc",
		"cuMemFreeHost", "cuMemHostRegister", "cuMemHostUnregister", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync",
		"cuMemcpyDtoDAsync", "cuMemcpyPeerAsync", "cuMemsetD8Async", "cuMemsetD32Async", "cuStreamCreate",
		"cuStreamDestroy", "cuStreamQuery", "cuStreamWaitEvent", "cuEventCreate", "cuEventDestroy", "cuEventRecord",
		"cuModuleLoadDataEx", "cuModuleUnload", "cuModuleGetFunction", "cuLaunchKernel", "cuEventQuery",
	} {
		driver.Reset()
		driver.Fail(entryPoint, 1, standin.Unknown)
		if err := tour(t.Context()); err == nil || !strings.Contains(err.Error(), entryPoint+":") {
			t.Errorf("%s failed, and the error is %v", entryPoint, err)
		}
	}
}
