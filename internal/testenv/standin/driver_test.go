package standin

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/fstest"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

func (r *rig) pinned() (uintptr, *int32) {
	address := r.create("cuMemHostAlloc", 4, 1)
	value := (*int32)(native.Pointer(address))
	*value = 0
	return address, value
}

// queueSeven queues work that ends by writing 7 to pinned memory.
func (r *rig) queueSeven(stream uintptr) *int32 {
	device := r.create("cuMemAlloc_v2", 4)
	host, value := r.pinned()
	r.ok("cuMemsetD32Async", device, 7, 1, stream)
	r.ok("cuMemcpyDtoHAsync_v2", host, device, 4, stream)
	return value
}

func (r *rig) record(stream uintptr) uintptr {
	event := r.create("cuEventCreate", 2)
	r.ok("cuEventRecord", event, stream)
	return event
}

func TestWorkRunsOnlyWhenAwaited(t *testing.T) {
	r := newRig(t)
	first := r.queueSeven(r.stream)
	event := r.record(r.stream)
	second := r.queueSeven(r.stream)
	r.ok("cuStreamSynchronize", r.newStream())
	r.ok("cuStreamSynchronize", 0)
	equal(t, []int32{*first, *second}, []int32{0, 0})
	r.ok("cuEventQuery", event)
	equal(t, []int32{*first, *second}, []int32{7, 0})
	r.ok("cuStreamQuery", r.stream)
	equal(t, []int32{*first, *second}, []int32{7, 7})
}

func TestDefaultStreamWaitsForBlockingStreams(t *testing.T) {
	r := newRig(t)
	blocking, nonBlocking := r.queueSeven(r.create("cuStreamCreate", 0)), r.queueSeven(r.stream)
	r.ok("cuEventSynchronize", r.record(0))
	equal(t, []int32{*blocking, *nonBlocking}, []int32{7, 0})
}

func TestWaitAcrossGPUsFollowsAHang(t *testing.T) {
	r := newRig(t)
	first := r.queueSeven(r.stream)
	event := r.record(r.stream)
	r.use(1)
	waiter := r.newStream()
	r.ok("cuStreamWaitEvent", waiter, event, 0)
	r.ok("cuEventDestroy_v2", event)
	second := r.queueSeven(waiter)
	for _, hang := range []func(){func() { r.Hang(0) }, func() { r.HangStream(r.stream) }} {
		hang()
		r.want(notReady, "cuStreamQuery", waiter)
		r.Resume()
	}
	equal(t, []int32{*first, *second}, []int32{0, 0})
	r.ok("cuStreamSynchronize", waiter)
	equal(t, []int32{*first, *second}, []int32{7, 7})
}

func TestPinnedSourceIsReadLate(t *testing.T) {
	r := newRig(t)
	pageable := []int32{1, 1}
	device := upload(r, pageable)
	host, value := r.pinned()
	r.ok("cuMemcpyHtoDAsync_v2", device+4, host, 4, r.stream)
	pageable[0], *value = 2, 2
	equal(t, download[int32](r, device, 2), []int32{1, 2})
	equal(t, []Traffic{r.Traffic()}, []Traffic{{Uploaded: 12, Downloaded: 8, Pageable: 16}})
}

func TestUnpinningUnderQueuedWorkFaults(t *testing.T) {
	r := newRig(t)
	host := new([2]int64)
	var pins runtime.Pinner
	pins.Pin(host)
	defer pins.Unpin()
	address := uintptr(unsafe.Pointer(host))
	r.ok("cuMemHostRegister_v2", address, 16, 1)
	r.want(712, "cuMemHostRegister_v2", address+8, 8, 1)
	r.ok("cuMemcpyHtoDAsync_v2", r.create("cuMemAlloc_v2", 16), address, 16, r.stream)
	r.ok("cuMemHostUnregister", address)
	r.want(IllegalAddress, "cuStreamQuery", r.stream)
}

func TestWrongContextIsRefused(t *testing.T) {
	r := newRig(t)
	device := r.create("cuMemAlloc_v2", 4)
	for _, context := range []uintptr{0, r.contexts[1]} {
		r.ok("cuCtxSetCurrent", context)
		r.want(invalidContext, "cuStreamQuery", r.stream)
		r.want(invalidContext, "cuMemFree_v2", device)
		r.want(invalidContext, "cuMemsetD8Async", device, 0, 4, 0)
	}
	r.use(0)
	elsewhere := make(chan Code)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		r.Call("cuCtxSetCurrent", 0) // an earlier test may have left a context on this thread
		elsewhere <- Code(r.Call("cuStreamQuery", r.stream))
	}()
	equal(t, []Code{<-elsewhere}, []Code{invalidContext})
	r.ok("cuStreamQuery", r.stream)
}

func TestBadPointersAndHandlesAreRefused(t *testing.T) {
	r := newRig(t)
	device := r.create("cuMemAlloc_v2", 16)
	host, _ := r.pinned()
	r.want(InvalidValue, "cuMemsetD8Async", device+1, 0, 16, r.stream)
	r.want(InvalidValue, "cuMemsetD32Async", device+1, 0, 1, r.stream)
	r.want(InvalidValue, "cuMemcpyHtoDAsync_v2", device, host, 8, r.stream)
	r.want(InvalidValue, "cuMemcpyHtoDAsync_v2", host, device, 4, r.stream)
	r.want(InvalidValue, "cuMemcpyDtoDAsync_v2", device, device+4, 8, r.stream)
	r.want(InvalidValue, "cuMemFree_v2", device+4)
	r.ok("cuMemFree_v2", device)
	r.create("cuMemAlloc_v2", 16)
	r.want(InvalidValue, "cuMemFree_v2", device)
	r.want(InvalidValue, "cuMemsetD8Async", device, 0, 1, r.stream)
	r.want(invalidHandle, "cuEventQuery", r.stream)
	r.ok("cuStreamDestroy_v2", r.stream)
	r.want(invalidHandle, "cuStreamQuery", r.stream)
}

func TestHostCannotReadDeviceMemory(t *testing.T) {
	r := newRig(t)
	device := upload(r, []int32{1})
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	value := *(*int32)(native.Pointer(device))
	t.Errorf("read %d", value)
}

func TestPeerAccess(t *testing.T) {
	r := newRig(t)
	remote := upload(r, []int32{41})
	r.ok("cuStreamSynchronize", r.stream)
	for _, c := range []struct {
		gpu           int
		enable, fault Code
	}{{1, 0, 0}, {2, 217, IllegalAddress}, {3, 217, IllegalAddress}} {
		r.SetPeers(0, 2, false)
		r.use(c.gpu)
		r.stream = r.newStream()
		local := r.create("cuMemAlloc_v2", 4)
		r.ok("cuMemcpyPeerAsync", local, r.contexts[c.gpu], remote, r.contexts[0], 4, r.stream)
		equal(t, download[int32](r, local, 1), []int32{41})
		r.want(c.enable, "cuCtxEnablePeerAccess", r.contexts[0], 0)
		r.launch(r.kernel(samples, "increment"), 1, remote, local)
		r.want(c.fault, "cuStreamSynchronize", r.stream)
		r.use(0)
		r.want(c.fault, "cuCtxSynchronize") // a fault is the whole process's
		r.Reset()
	}
}

func TestControls(t *testing.T) {
	r := newRig(t)
	scratch := new(uintptr)
	alloc := func(code Code, size uintptr) {
		t.Helper()
		r.want(code, "cuMemAlloc_v2", uintptr(unsafe.Pointer(scratch)), size)
	}
	r.SetMemory(0, 100)
	r.Fail("cuMemAlloc", 2, Unknown)
	alloc(0, 60)
	alloc(Unknown, 1)
	alloc(OutOfMemory, 41)
	r.FailFrom("cuMemAlloc", 1, Unknown)
	alloc(Unknown, 1)
	alloc(Unknown, 1)
	r.Mend("cuMemAlloc")
	alloc(0, 40)
	r.pinned()
	r.record(r.stream)
	r.kernel(samples, "increment")
	equal(t, []int{r.Calls("cuMemAlloc"), r.Retains(0)}, []int{6, 1})
	equal(t, []Live{r.Live()}, []Live{{Allocations: 2, Bytes: 100, Pinned: 1, PinnedBytes: 4, Streams: 1, Events: 1, Modules: 1}})
	r.Poison(0, ECCUncorrectable)
	alloc(ECCUncorrectable, 1)
	r.Reset()
	equal(t, []Live{r.Live()}, []Live{{}})
	alloc(0, 1000)
}

func TestLibraryWorkMeetsAcrossStreams(t *testing.T) {
	r := newRig(t)
	lib, err := native.Open(Build(t, "meet", fstest.MapFS{"meet.cpp": {Data: []byte(`
		#include "standin.h"
		static bool arrived[2];
		static CUresult step(void *rank) {
			arrived[size_t(rank)] = true;
			return arrived[0] && arrived[1] ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
		}
		extern "C" void meet(CUstream s, void *rank) { if (!rank) arrived[0] = arrived[1] = false; standinEnqueue(s, step, rank); }`)}}))
	if err != nil {
		t.Fatal(err)
	}
	meet, err := lib.Symbol("meet")
	if err != nil {
		t.Fatal(err)
	}
	native.Call(meet, r.stream, 0)
	r.want(notReady, "cuStreamQuery", r.stream)
	native.Call(meet, r.newStream(), 1)
	r.ok("cuStreamQuery", r.stream)
}

func TestUseEndsWithTheTest(t *testing.T) {
	t.Setenv(driverVariable, "before")
	t.Run("user", func(t *testing.T) {
		Use(t)
		Use(t)
		if got := os.Getenv(driverVariable); !strings.HasSuffix(got, "libcuda-standin.so") {
			t.Errorf("the driver is %q", got)
		}
	})
	equal(t, []string{os.Getenv(driverVariable)}, []string{"before"})
}
