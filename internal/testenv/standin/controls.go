package standin

import (
	"bytes"
	"math"
	"testing"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

// A Code is a CUresult.
type Code int32

// Codes worth injecting.
const (
	InvalidValue     Code = 1
	OutOfMemory      Code = 2
	ECCUncorrectable Code = 214
	IllegalAddress   Code = 700
	LaunchFailed     Code = 719
	Unknown          Code = 999
)

// Controls steer the stand-in, which is one per process: a test that holds them must not run in
// parallel with other GPU tests. Entry points are named without a version suffix: "cuMemAlloc".
type Controls struct {
	t   testing.TB
	lib *native.Library
}

// Control calls [Use], and resets the stand-in now and when the test ends. Call it before opening
// devices. It skips the test when GPU tests run on hardware.
func Control(t testing.TB) *Controls {
	t.Helper()
	if need.RealGPU() {
		t.Skip("needs the stand-in driver")
	}
	Use(t)
	c := open(t)
	c.Reset()
	t.Cleanup(c.Reset)
	return c
}

// Resume ends every hang, for a cleanup that must not block.
func Resume(t testing.TB) { open(t).Resume() }

// Hang is [Controls.Hang], for a test that also runs on hardware and so holds no controls.
func Hang(t testing.TB, gpu int) { open(t).Hang(gpu) }

func open(t testing.TB) *Controls {
	t.Helper()
	lib, err := native.Open(Path(t))
	check(t, err)
	return &Controls{t, lib}
}

// Call calls any of the stand-in's functions that take and return integers or pointers.
//
//go:uintptrescapes
func (c *Controls) Call(name string, args ...uintptr) uintptr {
	function, err := c.lib.Symbol(name)
	if err != nil {
		panic(err)
	}
	return native.Call(function, args...)
}

// Reset clears faults, limits, peer settings and counters, and drops the work of hung streams.
// What is still allocated stays valid, but no longer counts as live or uses up memory.
func (c *Controls) Reset() { c.Call("standinReset") }

// GPUs returns their number: 4, or FANFOLD_STANDIN_GPUS (0 to 16) when the stand-in was loaded.
func (c *Controls) GPUs() int { return int(int32(c.Call("standinGPUs"))) }

// Fail makes the nth call of an entry point from now, counting from 1, return code and do nothing.
func (c *Controls) Fail(entryPoint string, nth int, code Code) { c.fail(entryPoint, nth, 1, code) }

// FailFrom is like Fail, but every later call fails too.
func (c *Controls) FailFrom(entryPoint string, nth int, code Code) {
	c.fail(entryPoint, nth, math.MaxInt, code)
}

// Mend undoes Fail and FailFrom.
func (c *Controls) Mend(entryPoint string) { c.fail(entryPoint, 1, 0, 0) }

func (c *Controls) fail(entryPoint string, nth, times int, code Code) {
	c.Call("standinFail", uintptr(cString(entryPoint)), uintptr(nth-1), uintptr(times), uintptr(code))
}

// Hang stops all of a GPU's streams. Queries answer not ready, and whatever waits blocks. While cuMemFree or
// another call waits for a whole GPU, all calls block.
func (c *Controls) Hang(gpu int) { c.Call("standinHang", c.ordinal(gpu)) }

// HangStream stops one CUstream.
func (c *Controls) HangStream(stream uintptr) {
	if int32(c.Call("standinHangStream", stream)) == 0 {
		c.t.Errorf("the stand-in has no stream %#x", stream)
	}
}

// Resume ends every hang.
func (c *Controls) Resume() { c.Call("standinResume") }

// Poison raises a sticky error: every GPU drops its queued work, and refuses every call with code until
// Reset. ECCUncorrectable does so to one GPU, until its context is destroyed.
func (c *Controls) Poison(gpu int, code Code) { c.Call("standinPoison", c.ordinal(gpu), uintptr(code)) }

// SetMemory sets the size of a GPU's memory, which starts at 1 GiB.
func (c *Controls) SetMemory(gpu int, bytes int64) {
	c.Call("standinSetMemory", c.ordinal(gpu), uintptr(bytes))
}

// SetVersion sets the newest CUDA release that the driver supports, which starts as 13000.
func (c *Controls) SetVersion(version int) { c.Call("standinSetVersion", uintptr(version)) }

// SetCapability lowers a GPU's compute capability, which starts as 75.
func (c *Controls) SetCapability(gpu, capability int) {
	c.Call("standinSetCapability", c.ordinal(gpu), uintptr(capability))
}

// SetMultiprocessors sets how many a GPU reports, each of 1024 threads. It starts with 2.
func (c *Controls) SetMultiprocessors(gpu, count int) {
	c.Call("standinSetMultiprocessors", c.ordinal(gpu), uintptr(count))
}

// SetPeers sets whether two GPUs can enable access to each other. At first 0, 1 and 2 can, and 3
// reaches none of them.
func (c *Controls) SetPeers(a, b int, can bool) {
	var flag uintptr
	if can {
		flag = 1
	}
	c.Call("standinSetPeers", c.ordinal(a), c.ordinal(b), flag)
}

// Calls returns how often an entry point has been called.
func (c *Controls) Calls(entryPoint string) int { return int(c.counter(entryPoint)) }

// Blocks returns the number of blocks launched.
func (c *Controls) Blocks() int { return int(c.counter("blocks")) }

// Refusals returns how many calls have failed, and the reason for the last.
func (c *Controls) Refusals() (count int, last string) {
	text := make([]byte, 1024)
	c.Call("standinLastRefusal", uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)))
	return int(c.counter("refusals")), string(bytes.TrimRight(text, "\x00"))
}

// Retains returns the number of holds on a GPU's primary context. Reset does not change it.
func (c *Controls) Retains(gpu int) int { return int(int32(c.Call("standinRetains", c.ordinal(gpu)))) }

// Traffic is the bytes that copies have been asked to move.
type Traffic struct {
	Uploaded, Downloaded int64
	Within, Between      int64 // from device memory to that of the same GPU, and of another
	Pageable             int64 // the part of it all that touched unpinned host memory
}

// Traffic returns the totals over all GPUs.
func (c *Controls) Traffic() Traffic {
	return Traffic{c.counter("uploaded"), c.counter("downloaded"), c.counter("within"), c.counter("between"), c.counter("pageable")}
}

// Live is what has been created and not destroyed. Destroying a context destroys all that it owns.
type Live struct {
	Allocations, Bytes       int64
	Pinned, PinnedBytes      int64 // allocated or registered
	Streams, Events, Modules int64
}

// Live returns the totals over all GPUs.
func (c *Controls) Live() Live {
	live := func(kind string) int64 { return int64(c.Call("standinLive", uintptr(cString(kind)))) }
	return Live{live("allocations"), live("bytes"), live("pinned"), live("pinned bytes"), live("streams"), live("events"), live("modules")}
}

func (c *Controls) counter(name string) int64 {
	return int64(c.Call("standinCounter", uintptr(cString(name))))
}

func (c *Controls) ordinal(gpu int) uintptr {
	if gpu < 0 || gpu >= c.GPUs() {
		panic("the stand-in has no such GPU")
	}
	return uintptr(gpu)
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(s), 0)[0]) }
