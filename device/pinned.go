package device

import (
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
)

// Pinned is host memory that every GPU copies to and from directly. [Upload] and [Download]
// recognise it, and any part of it, and skip their staging.
type Pinned[T any] struct {
	pin      *dev.Pin
	elements []T
}

// AllocPinned returns n zeroed elements, pinned until Free or the Close of d.
// With a CPU device it is an ordinary allocation.
func AllocPinned[T any](d Device, n int) (*Pinned[T], error) {
	if d == nil {
		return nil, errNoDevice
	}
	bytes, err := dev.SizeOf[T](n)
	if err != nil {
		return nil, fmt.Errorf("%s: allocate pinned memory: %w", d, err)
	}
	pin, host, err := dev.Of(d).AllocPinned(bytes)
	if err != nil {
		return nil, err
	}
	return &Pinned[T]{pin, elem.View[T](host)}, nil
}

// Pin pins xs in place until Free or the Close of d, which pays for an array that is copied many
// times. One pin serves all GPUs, and pins may not overlap. With a CPU device it changes nothing.
func Pin[T any](d Device, xs []T) (*Pinned[T], error) {
	if d == nil {
		return nil, errNoDevice
	}
	if err := dev.CheckElement[T](); err != nil {
		return nil, fmt.Errorf("%s: pin: %w", d, err)
	}
	pin, err := dev.Of(d).Pin(elem.Bytes(xs))
	if err != nil {
		return nil, err
	}
	return &Pinned[T]{pin, xs}, nil
}

// Slice returns the elements. After Free they are an ordinary slice.
func (p *Pinned[T]) Slice() []T { return p.elements }

// Free unpins the memory, as soon as no queued copy uses it.
func (p *Pinned[T]) Free() error { return p.pin.Free() }
