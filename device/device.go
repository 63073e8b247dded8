package device

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
)

// Errors to test for with [errors.Is].
var (
	// ErrOutOfMemory means that an allocation did not fit. The device is still usable.
	ErrOutOfMemory = backend.ErrOutOfMemory
	// ErrLost means that the device has failed for good.
	ErrLost = backend.ErrLost
	// ErrUnavailable means that Open found no driver, or not the GPU that was asked for.
	ErrUnavailable = backend.ErrUnavailable
	// ErrClosed means that a device, stream, event or module was used after Close.
	ErrClosed = dev.ErrClosed
	// ErrFreed means that memory was used or freed after it was freed, or after its batch ended.
	ErrFreed = dev.ErrFreed
	// ErrWrongDevice means that a buffer, kernel or event belongs to another device.
	ErrWrongDevice = dev.ErrWrongDevice
	// ErrLength means that lengths differ, or that a length or a range is out of bounds.
	ErrLength = dev.ErrLength
	// ErrInvalid covers the other arguments that can never be right, such as a malformed spec.
	ErrInvalid = dev.ErrInvalid
)

// A Kind is a kind of hardware.
type Kind int

// The kinds of hardware.
const (
	CPU Kind = iota
	CUDA
)

// String returns "cpu" or "cuda", as in a spec.
func (k Kind) String() string {
	switch k {
	case CPU:
		return "cpu"
	case CUDA:
		return "cuda"
	}
	return fmt.Sprintf("Kind(%d)", int(k))
}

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

	core() *dev.Device
}

// Compare orders devices: the CPU first, then GPUs by number, and the logical devices of each in
// the order that they were opened. It returns 0 only for one device, or wrappers of it.
func Compare(a, b Device) int { return dev.Compare(a.core(), b.core()) }

type handle struct{ d *dev.Device }

func init() {
	dev.FromPublic = func(d any) *dev.Device { return d.(Device).core() }
	dev.ToPublic = func(d *dev.Device) any { return handle{d} }
}

func (h handle) core() *dev.Device                      { return h.d }
func (h handle) String() string                         { return h.d.String() }
func (h handle) Name() string                           { return h.d.Info().Name }
func (h handle) Ordinal() int                           { return h.d.Ordinal }
func (h handle) Cores() int                             { return h.d.Cores() }
func (h handle) Memory() (free, total int64, err error) { return h.d.Memory() }
func (h handle) Err() error                             { return h.d.Err() }
func (h handle) Close() error                           { return h.d.Close() }

func (h handle) Kind() Kind {
	if h.d.GPU {
		return CUDA
	}
	return CPU
}

func (h handle) NewStream() (*Stream, error) {
	s, err := h.d.NewStream()
	return (*Stream)(s), err
}

func (h handle) Load(ptx []byte) (*Module, error) {
	m, err := h.d.Load(ptx)
	return (*Module)(m), err
}

var (
	errNoDevice = fmt.Errorf("%w: no device", ErrInvalid)
	errNoStream = fmt.Errorf("%w: no stream", ErrInvalid)
)
