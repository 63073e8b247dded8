// Package cpu is the back end whose memory is Go's and whose queues run on their caller.
package cpu

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/rlimit"
)

const cacheLine = 64

var errNoKernels = fmt.Errorf("a CPU device runs Go code, not PTX: %w", errors.ErrUnsupported)

type hardware struct{ health backend.Health }

// Driver opens the CPU.
var Driver = backend.Driver{Name: "cpu", Open: func(int) (backend.Hardware, error) { return Open(), nil }}

// Open returns the CPU. Each result can be lost without affecting the others.
func Open() backend.Hardware { return new(hardware) }

func (*hardware) Info() backend.Info {
	return backend.Info{Name: modelName(), Alignment: cacheLine, HostAddressable: true}
}

func (*hardware) Alloc(_ context.Context, bytes int, _ bool) (backend.Memory, error) {
	if err := CheckRoom(bytes); err != nil {
		return backend.Memory{}, err
	}
	// Whole cache lines keep lanes from contending for the ends of neighbouring buffers.
	block := backend.Aligned(backend.RoundUp(bytes, cacheLine), cacheLine)
	return backend.Memory{Address: backend.Address(block), Host: unsafe.Pointer(&block[0])}, nil
}

// CheckRoom refuses a size that the host cannot hold, because Go's own failure to allocate is fatal.
func CheckRoom(bytes int) error {
	const worthAsking = 32 << 20
	if bytes < worthAsking {
		return nil
	}
	if err := rlimit.CheckMemory(bytes); err != nil {
		return fmt.Errorf("%w: %w", backend.ErrOutOfMemory, err)
	}
	free, total, err := hostMemory()
	if err == nil && int64(bytes) > free && int64(bytes) <= total {
		debug.FreeOSMemory() // freed buffers count as used until they are collected
		free, _, err = hostMemory()
	}
	if err != nil {
		return err
	}
	if int64(bytes) > free {
		return fmt.Errorf("%w: the host has %d bytes free", backend.ErrOutOfMemory, free)
	}
	return nil
}

func (h *hardware) Health() *backend.Health              { return &h.health }
func (*hardware) Memory() (free, total int64, err error) { return hostMemory() }
func (*hardware) Free(backend.Memory) error              { return nil }
func (*hardware) Pin([]byte) (bool, error)               { return false, nil }
func (*hardware) Unpin([]byte, func()) error             { return nil }
func (*hardware) NewQueue() (backend.Queue, error)       { return queue{}, nil }
func (*hardware) NewEvent() (backend.Event, error)       { return event{}, nil }
func (*hardware) Load([]byte) (backend.Module, error)    { return nil, errNoKernels }
func (*hardware) Enter() (leave func() error, err error) { return func() error { return nil }, nil }
func (*hardware) Retain()                                {}
func (*hardware) Release() error                         { return nil }

func (*hardware) Reach(peer backend.Hardware) (bool, error) {
	_, isCPU := peer.(*hardware)
	return isCPU, nil
}

type queue struct{}

func (queue) Upload(_ context.Context, dst backend.Memory, src []byte, _ bool) error {
	copy(dst.Bytes(len(src)), src)
	return nil
}

func (queue) Download(_ context.Context, dst []byte, src backend.Memory, _ bool) error {
	copy(dst, src.Bytes(len(dst)))
	return nil
}

func (queue) Copy(_ backend.Hardware, dst backend.Memory, _ backend.Hardware, src backend.Memory, bytes int) error {
	copy(dst.Bytes(bytes), src.Bytes(bytes))
	return nil
}

func (queue) Fill(_ context.Context, dst backend.Memory, bytes int, pattern []byte) error {
	if slices.Max(pattern) == 0 {
		clear(dst.Bytes(bytes))
	} else {
		backend.Repeat(dst.Bytes(bytes), pattern)
	}
	return nil
}

func (queue) Launch(uintptr, backend.Shape, []unsafe.Pointer) error { return errNoKernels }

func (queue) Mailbox(context.Context) (*int64, error) { return nil, errNoKernels }
func (queue) Record(backend.Event) error              { return nil }
func (queue) Wait(backend.Event) error                { return nil }
func (queue) Sync(context.Context) error              { return nil }
func (queue) Idle() (bool, error)                     { return true, nil }
func (queue) Watch(context.Context)                   {}
func (queue) Interrupt()                              {}
func (queue) Handle() uintptr                         { return 0 }
func (queue) Close() error                            { return nil }

type event struct{}

func (event) Sync(context.Context) error  { return nil }
func (event) Await(context.Context) error { return nil }
func (event) Close() error                { return nil }
