package device

import (
	"fmt"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/sentinel"
)

// Errors to test for with [errors.Is].
var (
	// ErrOutOfMemory means that an allocation did not fit. The device is still usable.
	ErrOutOfMemory = errOutOfMemory()
	// ErrLost means that the device has failed for good.
	ErrLost = errLost()
	// ErrUnavailable means that Open found no driver, or not the GPU that was asked for.
	ErrUnavailable = errUnavailable()
	// ErrClosed means that a device, stream, event or module was used after Close.
	ErrClosed = errClosed()
	// ErrFreed means that memory was used or freed after it was freed, or after its batch ended.
	ErrFreed = errFreed()
	// ErrWrongDevice means that a buffer, kernel or event belongs to another device.
	ErrWrongDevice = errWrongDevice()
	// ErrLength means that lengths differ, or that a length or a range is out of bounds.
	ErrLength = errLength()
	// ErrInvalid covers the other arguments that can never be right, such as a malformed spec.
	ErrInvalid = errInvalid()
)

func init() {
	sentinel.Register(ErrOutOfMemory, ErrLost, ErrUnavailable, ErrClosed, ErrFreed, ErrWrongDevice, ErrLength, ErrInvalid)
}

// These keep internal names out of the documentation, as in io/fs.
func errOutOfMemory() error { return backend.ErrOutOfMemory }
func errLost() error        { return backend.ErrLost }
func errUnavailable() error { return backend.ErrUnavailable }
func errClosed() error      { return dev.ErrClosed }
func errFreed() error       { return dev.ErrFreed }
func errWrongDevice() error { return dev.ErrWrongDevice }
func errLength() error      { return dev.ErrLength }
func errInvalid() error     { return dev.ErrInvalid }

// A Device is the CPU, a GPU, or a logical device on one of them, with its own buffers and streams.
// It is safe for concurrent use and can be a map key. Only fanfold implements it.
type Device interface {
	// String returns "cpu" or "cuda:0", and for a logical device "cpu#2" or "cuda:0#1".
	String() string
	// Name returns the hardware's model.
	Name() string
	// Kind returns the kind of hardware.
	Kind() Kind
	// Ordinal returns the GPU's number, or 0 for the CPU.
	Ordinal() int
	// Cores returns a CPU device's share of GOMAXPROCS, at least 1, or 0 for a GPU.
	Cores() int
	// Memory returns the bytes of the hardware, which its logical devices share.
	Memory() (free, total int64, err error)
	// Err is nil until the device is lost or closed, and then wraps ErrLost or ErrClosed. It is cheap.
	Err() error
	// NewStream opens a stream.
	NewStream() (*Stream, error)
	// Load loads PTX on a GPU. On the CPU it fails with errors.ErrUnsupported.
	Load(ptx []byte) (*Module, error)
	// Close closes the device's streams, as Stream.Close does, and frees all that was made on it.
	// Further calls do nothing.
	Close() error

	sealed
}

type sealed = dev.Sealed

// Compare orders devices: the CPU first, then GPUs by number, and the logical devices of each in
// the order that they were opened. It returns 0 only for one device, or wrappers of it.
func Compare(a, b Device) int { return dev.Compare(dev.Of(a), dev.Of(b)) }

type handle struct{ dev.Ref }

func handleOf(d *dev.Device) handle { return handle{dev.RefTo(d)} }

func (h handle) inner() *dev.Device                     { return dev.Of(h.Ref) }
func (h handle) String() string                         { return h.inner().String() }
func (h handle) Name() string                           { return h.inner().Info().Name }
func (h handle) Kind() Kind                             { return Kind(h.inner().Driver) }
func (h handle) Ordinal() int                           { return h.inner().Ordinal }
func (h handle) Cores() int                             { return h.inner().Cores() }
func (h handle) Memory() (free, total int64, err error) { return h.inner().Memory() }
func (h handle) Err() error                             { return h.inner().Err() }
func (h handle) Close() error                           { return h.inner().Close() }

func (h handle) NewStream() (*Stream, error) {
	s, err := h.inner().NewStream()
	return (*Stream)(unsafe.Pointer(s)), err
}

func (h handle) Load(ptx []byte) (*Module, error) {
	m, err := h.inner().Load(ptx)
	if err != nil {
		return nil, err
	}
	return &Module{m}, nil
}

var (
	errNoDevice = fmt.Errorf("%w: no device", ErrInvalid)
	errNoStream = fmt.Errorf("%w: no stream", ErrInvalid)
)
