package device

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
)

// A Buffer is contiguous elements on a device. Like a slice it is a small value, and its copies
// and slices share their memory. The zero Buffer is on no device and cannot be used.
type Buffer[T any] struct {
	_      [0]*T // forbids conversion between element types
	region dev.Region
}

// Alloc returns n zeroed elements, which last until [Buffer.Free] or the device's Close. T must
// hold no pointers. The memory is aligned to 64 bytes on the CPU and 256 on a GPU.
func Alloc[T any](d Device, n int) (Buffer[T], error) {
	if d == nil {
		return Buffer[T]{}, errNoDevice
	}
	bytes, err := dev.SizeOf[T](n)
	if err != nil {
		return Buffer[T]{}, fmt.Errorf("%s: allocate: %w", d, err)
	}
	region, err := dev.Of(d).Alloc(bytes)
	return Buffer[T]{region: region}, err
}

// Len returns the number of elements.
func (b Buffer[T]) Len() int { return b.region.Len() / elem.Stride[T]() }

// Device returns the buffer's device, or nil for the zero Buffer.
func (b Buffer[T]) Device() Device {
	if d := b.region.Device(); d != nil {
		return handleOf(d)
	}
	return nil
}

// Slice returns the elements from lo up to hi, without copying.
func (b Buffer[T]) Slice(lo, hi int) (Buffer[T], error) {
	if err := b.region.Live(); err != nil {
		return Buffer[T]{}, err
	}
	if lo < 0 || lo > hi || hi > b.Len() {
		return Buffer[T]{}, fmt.Errorf("%w: slice [%d:%d] of a buffer of %d elements", ErrLength, lo, hi, b.Len())
	}
	size := elem.Stride[T]()
	return Buffer[T]{region: b.region.Slice(lo*size, hi*size)}, nil
}

// Free releases a buffer that [Alloc] returned, and with it all its slices. Queued work that uses
// it still finishes. After the device's Close, Free does nothing.
func (b Buffer[T]) Free() error { return b.region.Free() }

// Host returns the elements of a buffer on a CPU device, without copying.
func (b Buffer[T]) Host() ([]T, error) {
	bytes, err := b.region.Host()
	return elem.View[T](bytes), err
}

// Ptr returns the address of the first element, a CUdeviceptr on a GPU, for native code and for
// structs passed to kernels. Such uses are not tracked: call [Keep], or Sync before Free.
func (b Buffer[T]) Ptr() (uintptr, error) { return b.region.Address() }

// Arg passes the buffer to a kernel as a pointer.
func (b Buffer[T]) Arg() Arg { return Arg{dev.RegionArg(b.region)} }
