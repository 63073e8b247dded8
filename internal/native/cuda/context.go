package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// A Context is a CUcontext. Its methods work on any goroutine, and leave the thread's current
// context as they found it.
type Context struct {
	driver *Driver
	Handle uintptr
	aside  func(call func() error) error // see Guarded
}

// Handles of the driver.
type (
	Stream   uintptr
	Event    uintptr
	Module   uintptr
	Function uintptr
)

// Enter locks the goroutine to its thread and makes c current there. Unless it fails, the same
// goroutine must pass its result to Leave.
func (c Context) Enter() (pushed bool, err error) {
	runtime.LockOSThread()
	// Asking is cheap, and stays right even if other code has changed the thread's context.
	current, err := c.driver.invoke(cuCtxGetCurrent, 1)
	if pushed = uintptr(current[0]) != c.Handle; pushed && err == nil {
		err = c.driver.do(cuCtxPushCurrent, c.Handle)
	}
	if err != nil {
		runtime.UnlockOSThread()
	}
	return pushed, err
}

// Leave undoes Enter.
func (c Context) Leave(pushed bool) (err error) {
	if pushed {
		_, err = c.driver.invoke(cuCtxPopCurrent, 1)
	}
	runtime.UnlockOSThread()
	return err
}

func (c Context) invoke(f function, results int, args ...uintptr) ([2]uint64, error) {
	return c.invokeKeeping(f, results, nil, args...)
}

// invokeKeeping keeps memory alive until the driver returns, even from a call that is left behind.
func (c Context) invokeKeeping(f function, results int, memory unsafe.Pointer, args ...uintptr) ([2]uint64, error) {
	defer runtime.KeepAlive(memory)
	if c.aside == nil {
		return c.invokeHere(f, results, args...)
	}
	if passGate() {
		defer leaveGate()
		return c.invokeHere(f, results, args...)
	}
	out, copied := new([2]uint64), slices.Clone(args)
	err := c.aside(func() (err error) {
		defer runtime.KeepAlive(memory)
		*out, err = c.invokeHere(f, results, copied...)
		return err
	})
	if err != nil {
		return [2]uint64{}, err
	}
	return *out, nil
}

func (c Context) invokeHere(f function, results int, args ...uintptr) ([2]uint64, error) {
	pushed, err := c.Enter()
	if err != nil {
		return [2]uint64{}, err
	}
	out, err := c.driver.invoke(f, results, args...)
	if leaveErr := c.Leave(pushed); err == nil {
		err = leaveErr
	}
	return out, err
}

func (c Context) do(f function, args ...uintptr) error {
	_, err := c.invoke(f, 0, args...)
	return err
}

func (c Context) create(f function, args ...uintptr) (uintptr, error) {
	out, err := c.invoke(f, 1, args...)
	return uintptr(out[0]), err
}

func (c Context) query(f function, handle uintptr) (done bool, err error) {
	if err = c.do(f, handle); errors.Is(err, NotReady) {
		return false, nil
	}
	return err == nil, err
}

// EnablePeerAccess lets c's kernels use the memory of peer.
func (c Context) EnablePeerAccess(peer Context) error {
	return c.do(cuCtxEnablePeerAccess, peer.Handle, 0)
}

// MemoryInfo returns the GPU's bytes.
func (c Context) MemoryInfo() (free, total int64, err error) {
	out, err := c.invoke(cuMemGetInfo, 2)
	return int64(out[0]), int64(out[1]), err
}

// Alloc allocates device memory.
func (c Context) Alloc(bytes int) (uintptr, error) { return c.create(cuMemAlloc, uintptr(bytes)) }

// Free frees device memory. It may wait for all work on the GPU.
func (c Context) Free(address uintptr) error { return c.do(cuMemFree, address) }

// portable makes host memory count as pinned in every context.
const portable = 1

// HostAlloc allocates pinned memory. Under unified addressing, which every 64-bit process has, kernels
// reach it at the same address.
func (c Context) HostAlloc(bytes int) (uintptr, error) {
	return c.create(cuMemHostAlloc, uintptr(bytes), portable)
}

// HostFree frees pinned memory. It may wait for all work on the GPU.
func (c Context) HostFree(address uintptr) error { return c.do(cuMemFreeHost, address) }

// HostRegister pins memory in place.
func (c Context) HostRegister(address uintptr, bytes int) error {
	return c.do(cuMemHostRegister, address, uintptr(bytes), portable)
}

// HostUnregister undoes HostRegister. It may wait for all work on the GPU.
func (c Context) HostUnregister(address uintptr) error { return c.do(cuMemHostUnregister, address) }

// CopyToDevice queues a copy from pinned memory.
func (c Context) CopyToDevice(s Stream, dst, src uintptr, bytes int) error {
	return c.do(cuMemcpyHtoDAsync, dst, src, uintptr(bytes), uintptr(s))
}

// CopyToHost queues a copy to pinned memory.
func (c Context) CopyToHost(s Stream, dst, src uintptr, bytes int) error {
	return c.do(cuMemcpyDtoHAsync, dst, src, uintptr(bytes), uintptr(s))
}

// Copy queues a copy within the GPU.
func (c Context) Copy(s Stream, dst, src uintptr, bytes int) error {
	return c.do(cuMemcpyDtoDAsync, dst, src, uintptr(bytes), uintptr(s))
}

// CopyPeer queues a copy between two GPUs. Without peer access the driver stages it through the host.
func (c Context) CopyPeer(s Stream, to Context, dst uintptr, from Context, src uintptr, bytes int) error {
	return c.do(cuMemcpyPeerAsync, dst, to.Handle, src, from.Handle, uintptr(bytes), uintptr(s))
}

// Memset queues count copies of a word of 1, 2 or 4 bytes, at an address that is aligned for it.
func (c Context) Memset(s Stream, dst uintptr, word []byte, count int) error {
	var value uintptr
	for i, b := range word {
		value |= uintptr(b) << (8 * i)
	}
	f := [...]function{1: cuMemsetD8Async, 2: cuMemsetD16Async, 4: cuMemsetD32Async}[len(word)]
	return c.do(f, dst, value, uintptr(count), uintptr(s))
}

// NewStream returns a stream that does not wait for the default stream.
func (c Context) NewStream() (Stream, error) {
	const nonBlocking = 1
	s, err := c.create(cuStreamCreate, nonBlocking)
	return Stream(s), err
}

// DestroyStream releases a stream.
func (c Context) DestroyStream(s Stream) error { return c.do(cuStreamDestroy, uintptr(s)) }

// StreamDone reports whether a stream is empty.
func (c Context) StreamDone(s Stream) (bool, error) { return c.query(cuStreamQuery, uintptr(s)) }

// WaitEvent queues a wait for an event of any context.
func (c Context) WaitEvent(s Stream, e Event) error {
	return c.do(cuStreamWaitEvent, uintptr(s), uintptr(e), 0)
}

// NewEvent returns an event that keeps no time.
func (c Context) NewEvent() (Event, error) {
	const disableTiming = 2
	e, err := c.create(cuEventCreate, disableTiming)
	return Event(e), err
}

// DestroyEvent releases an event, even one that is pending.
func (c Context) DestroyEvent(e Event) error { return c.do(cuEventDestroy, uintptr(e)) }

// Record moves an event to the end of a stream.
func (c Context) Record(s Stream, e Event) error { return c.do(cuEventRecord, uintptr(e), uintptr(s)) }

// EventDone reports whether an event has been reached, or was never recorded.
func (c Context) EventDone(e Event) (bool, error) { return c.query(cuEventQuery, uintptr(e)) }

// LoadModule loads PTX or a cubin. Its error includes the compiler's log.
func (c Context) LoadModule(image []byte) (Module, error) {
	const errorLog, errorLogSize, logBytes = 5, 6, 8 << 10
	defer native.KeepSignals()() // the driver loads and runs a compiler
	image, imageAddress := onHeap(image)
	log, logAddress := onHeap(make([]byte, logBytes))
	options := &struct {
		keys   [2]int32
		values [2]uintptr
	}{[2]int32{errorLog, errorLogSize}, [2]uintptr{logAddress, logBytes}}
	var pinner runtime.Pinner
	pinner.Pin(options)
	defer pinner.Unpin()
	m, err := c.create(cuModuleLoadDataEx, imageAddress, uintptr(len(options.keys)),
		uintptr(unsafe.Pointer(&options.keys)), uintptr(unsafe.Pointer(&options.values)))
	runtime.KeepAlive(image)
	if text := strings.TrimSpace(untilNUL(log)); err != nil && text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	}
	return Module(m), err
}

// UnloadModule releases a module. It may wait for all work on the GPU.
func (c Context) UnloadModule(m Module) error { return c.do(cuModuleUnload, uintptr(m)) }

// Function finds a kernel.
func (c Context) Function(m Module, name string) (Function, error) {
	text, address := onHeap([]byte(name))
	f, err := c.create(cuModuleGetFunction, uintptr(m), address)
	runtime.KeepAlive(text)
	return Function(f), err
}

const maxDynamicSharedBytes = 8 // a CUfunction_attribute

// AllowedSharedMemory returns the most dynamic shared memory that a launch of f may ask for.
func (c Context) AllowedSharedMemory(f Function) (int, error) {
	out, err := c.invoke(cuFuncGetAttribute, 1, maxDynamicSharedBytes, uintptr(f))
	return int(int32(out[0])), err
}

// AllowSharedMemory sets that limit.
func (c Context) AllowSharedMemory(f Function, bytes int) error {
	return c.do(cuFuncSetAttribute, uintptr(f), maxDynamicSharedBytes, uintptr(bytes))
}

// ResidentBlocks returns how many blocks of f, of so many threads, a multiprocessor runs at once.
func (c Context) ResidentBlocks(f Function, threads int) (int, error) {
	out, err := c.invoke(cuOccupancyMaxActiveBlocksPerMultiprocessor, 1, uintptr(f), uintptr(threads), 0)
	return int(int32(out[0])), err
}

// Launch queues a kernel. Params point to its arguments.
func (c Context) Launch(s Stream, f Function, blocks, threads [3]int, sharedBytes int, params []unsafe.Pointer) error {
	table := unsafe.Pointer(unsafe.SliceData(params))
	_, err := c.invokeKeeping(cuLaunchKernel, 0, table, uintptr(f),
		uintptr(blocks[0]), uintptr(blocks[1]), uintptr(blocks[2]),
		uintptr(threads[0]), uintptr(threads[1]), uintptr(threads[2]),
		uintptr(sharedBytes), uintptr(s), uintptr(table), 0)
	return err
}
