// Package gorgonia runs code written for gorgonia.org/cu on a fanfold stream, with its context and
// buffers. Call it from a work function, or from a lane's setup to load modules.
//
// Package cu needs cgo and the CUDA 12 headers, and ends the program at start-up if there is no
// driver or GPU. That is why this is a module of its own.
package gorgonia

import (
	"errors"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/fanfold/fanfold/device"
)

// Package cu cannot wrap foreign handles, but its types hold nothing else. This fails to compile
// if they grow.
var (
	_ [unsafe.Sizeof(uintptr(0))]byte = [unsafe.Sizeof(cu.CUContext{})]byte{}
	_ [unsafe.Sizeof(uintptr(0))]byte = [unsafe.Sizeof(cu.Stream{})]byte{}
)

// Run calls f with the context of s current on the calling thread. What f queues on the stream is
// ordered with the other work of s, and s.Sync waits for it. The context and the stream are
// borrowed: f must not destroy them. On a CPU stream Run fails with errors.ErrUnsupported.
func Run(s *device.Stream, f func(cu.CUContext, cu.Stream) error) error {
	return s.Native(func(context, stream uintptr) error {
		return f(*(*cu.CUContext)(unsafe.Pointer(&context)), *(*cu.Stream)(unsafe.Pointer(&stream)))
	})
}

// RunOnDefaultStream is like [Run], for code that uses cu.NoStream or the calls that take no stream.
// That work follows what is queued on s, and later work on s follows it. All lanes of a GPU share
// the default stream, so they overlap less, and no deadline can end a synchronous call in f.
func RunOnDefaultStream(s *device.Stream, f func(cu.CUContext) error) error {
	return Run(s, func(context cu.CUContext, stream cu.Stream) (err error) {
		if err := order(stream, cu.NoStream); err != nil {
			return err
		}
		// Work that f queued before it failed or panicked must be waited for too.
		defer func() { err = errors.Join(err, order(cu.NoStream, stream)) }()
		return f(context)
	})
}

func order(first, then cu.Stream) error {
	event, err := cu.MakeEvent(cu.DisableTiming)
	if err != nil {
		return err
	}
	if err = event.Record(first); err == nil {
		err = then.Wait(event, 0)
	}
	return errors.Join(err, cu.DestroyEvent(&event))
}

// Ptr returns the address of b, which must be on the GPU of s, for work that is queued before the
// next s.Sync. Freeing b in the meantime is safe.
func Ptr[T any](s *device.Stream, b device.Buffer[T]) (cu.DevicePtr, error) {
	address, err := b.Ptr()
	if err != nil {
		return 0, err
	}
	switch d := s.Device(); {
	case device.Compare(b.Device(), d) != 0:
		return 0, fmt.Errorf("%s: %w: the buffer is on %s", d, device.ErrWrongDevice, b.Device())
	case d.Kind() != device.CUDA:
		return 0, fmt.Errorf("%s has no CUDA pointers: %w", d, errors.ErrUnsupported)
	}
	return cu.DevicePtr(address), device.Keep(s, b)
}
