// Package cuda binds the part of the CUDA driver API that fanfold uses, as of CUDA 12.0.
//
// It checks every return code and decides nothing. Host addresses are plain integers: the caller
// keeps that memory alive and in place.
package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native"
)

var search = native.Search{Variable: "FANFOLD_LIBCUDA", Sonames: []string{"libcuda.so.1"}}

// ErrIncomplete is wrapped by the error of a driver that loads, but predates a function.
var ErrIncomplete = errors.New("a function is missing")

// A Driver is the loaded library.
type Driver struct{ addresses [len(symbols)]uintptr }

var loaded sync.Map // *Driver by the search's override, which tests change

// Load finds the driver and all its entry points. It does not initialise it.
func Load() (*Driver, error) {
	key := search.Override()
	if d, ok := loaded.Load(key); ok {
		return d.(*Driver), nil
	}
	library, err := search.Load()
	if err != nil {
		return nil, err
	}
	d := new(Driver)
	for f, name := range symbols {
		if d.addresses[f], err = library.Symbol(name); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrIncomplete, err)
		}
	}
	first, _ := loaded.LoadOrStore(key, d)
	return first.(*Driver), nil
}

// A frame holds a call's arguments and results on the heap, which spares each call an allocation.
type frame struct {
	args [11]uintptr
	out  [2]uint64 // a 32-bit result is in the low half, as on every host that CUDA supports
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// invoke calls f with pointers to its first results, at most two, followed by args.
func (d *Driver) invoke(f function, results int, args ...uintptr) ([2]uint64, error) {
	fr := frames.Get().(*frame)
	fr.out = [2]uint64{}
	for i := range results {
		fr.args[i] = uintptr(unsafe.Pointer(&fr.out[i]))
	}
	n := results + copy(fr.args[results:], args)
	code := Code(native.Call(d.addresses[f], fr.args[:n]...))
	out := fr.out
	frames.Put(fr)
	switch code {
	case 0:
		return out, nil
	case NotReady:
		return out, NotReady
	}
	return out, d.describe(f, code)
}

func (d *Driver) do(f function, args ...uintptr) error {
	_, err := d.invoke(f, 0, args...)
	return err
}

func (d *Driver) integer(f function, args ...uintptr) (int, error) {
	out, err := d.invoke(f, 1, args...)
	return int(int32(out[0])), err
}

// onHeap returns a copy of b with a NUL after it, and its address, which stays valid while the copy
// is kept alive.
func onHeap(b []byte) ([]byte, uintptr) {
	text := make([]byte, len(b)+1)
	copy(text, b)
	var escape runtime.Pinner // stacks move, and an integer would not follow
	escape.Pin(&text[0])
	escape.Unpin()
	return text, uintptr(unsafe.Pointer(&text[0]))
}

func untilNUL(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// Init initialises the driver; later calls are cheap.
func (d *Driver) Init() error {
	defer native.KeepSignals()()
	return d.do(cuInit, 0)
}

// Version returns 1000 × major + 10 × minor of the newest CUDA that the driver supports.
func (d *Driver) Version() (int, error) { return d.integer(cuDriverGetVersion) }

// Count returns the number of GPUs.
func (d *Driver) Count() (int, error) { return d.integer(cuDeviceGetCount) }

// A Device is a CUdevice.
type Device struct {
	driver *Driver
	handle uintptr
}

// Device returns a GPU by number.
func (d *Driver) Device(ordinal int) (Device, error) {
	handle, err := d.integer(cuDeviceGet, uintptr(ordinal))
	return Device{d, uintptr(handle)}, err
}

// Name returns the model.
func (d Device) Name() (string, error) {
	const size = 256
	name, address := onHeap(make([]byte, size))
	err := d.driver.do(cuDeviceGetName, address, size, d.handle)
	return untilNUL(name), err
}

// UUID identifies the GPU, or the MIG slice, in every process, whichever GPUs each can see.
func (d Device) UUID() ([16]byte, error) {
	out, err := d.driver.invoke(cuDeviceGetUuid, 1, d.handle) // the result fills both words
	return [16]byte(elem.Bytes(out[:])), err
}

// An Attribute is a CUdevice_attribute.
type Attribute uintptr

// The attributes that fanfold reads.
const (
	MultiprocessorCount         Attribute = 16
	MaxThreadsPerMultiprocessor Attribute = 39
	ComputeCapabilityMajor      Attribute = 75
	ComputeCapabilityMinor      Attribute = 76
)

// Attribute reads one fact.
func (d Device) Attribute(a Attribute) (int, error) {
	return d.driver.integer(cuDeviceGetAttribute, uintptr(a), d.handle)
}

// CanAccessPeer reports whether peer access from d to another GPU can be enabled.
func (d Device) CanAccessPeer(peer Device) (bool, error) {
	can, err := d.driver.integer(cuDeviceCanAccessPeer, d.handle, peer.handle)
	return can != 0, err
}

// Retain takes a reference to the primary context.
func (d Device) Retain() (Context, error) {
	defer native.KeepSignals()()
	out, err := d.driver.invoke(cuDevicePrimaryCtxRetain, 1, d.handle)
	return Context{driver: d.driver, Handle: uintptr(out[0])}, err
}

// Release drops a reference to the primary context.
func (d Device) Release() error { return d.driver.do(cuDevicePrimaryCtxRelease, d.handle) }
