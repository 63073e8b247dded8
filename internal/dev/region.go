package dev

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// An allocation is one block of a device's memory.
type allocation struct {
	resource
	address uintptr
	host    atomic.Pointer[byte] // cleared when freed, so that stale handles do not keep Go memory alive
	bytes   int
	scratch bool
	// epoch counts an arena's releases; a region of an earlier epoch is freed.
	epoch atomic.Uint64
	stale staleSet
}

// A Region is a range of bytes on a device. The zero value is on no device.
type Region struct {
	block         *allocation
	offset, bytes int
	epoch         uint64
	sliced        bool
}

// EmptyOn returns a region that has a device and no memory.
func EmptyOn(d *Device) Region { return Region{block: &allocation{resource: resource{device: d}}} }

var errNoBuffer = fmt.Errorf("%w: the buffer was never allocated", ErrInvalid)

// Alloc returns zeroed memory.
func (d *Device) Alloc(bytes int) (Region, error) {
	block, err := d.allocate(context.Background(), request{bytes: bytes, zeroed: true})
	if err != nil {
		return Region{}, err
	}
	return Region{block: block, bytes: bytes}, nil
}

type request struct {
	bytes    int
	zeroed   bool
	optional bool // if it does not fit, fail rather than free the scratch that idle lanes keep
}

func (d *Device) allocate(ctx context.Context, want request) (_ *allocation, err error) {
	bytes := want.bytes
	defer func() {
		if err != nil {
			err = d.fail(fmt.Sprintf("allocate %d bytes", bytes), err)
		}
	}()
	if err := d.use(ctx, OpAlloc, bytes); err != nil {
		return nil, err
	}
	memory, err := d.obtain(ctx, want)
	if errors.Is(err, backend.ErrOutOfMemory) && !want.optional && d.reclaimScratch() {
		memory, err = d.obtain(ctx, want)
	}
	if err != nil {
		return nil, errors.Join(err, d.hardware.Release())
	}
	d.notePeak()
	block := &allocation{address: memory.Address, bytes: bytes}
	block.host.Store((*byte)(memory.Host))
	return block, d.adopt(&block.resource, block.free)
}

func (d *Device) obtain(ctx context.Context, want request) (memory backend.Memory, err error) {
	if err := d.reserve(int64(want.bytes)); err != nil || want.bytes == 0 {
		return memory, err
	}
	if memory, err = d.hardware.Alloc(ctx, want.bytes, want.zeroed); err != nil {
		d.unreserve(int64(want.bytes))
	}
	return memory, err
}

func (a *allocation) free() error {
	host := a.host.Swap(nil)
	a.device.unreserve(int64(a.bytes))
	if a.bytes == 0 {
		return nil
	}
	return a.device.hardware.Free(backend.Memory{Address: a.address, Host: unsafe.Pointer(host)})
}

// Len returns the size in bytes.
func (r Region) Len() int { return r.bytes }

// Device returns the device or view that allocated the region, or nil.
func (r Region) Device() *Device {
	if r.block == nil {
		return nil
	}
	return r.block.device
}

// Slice returns the bytes from lo up to hi, which the caller has checked against Len.
func (r Region) Slice(lo, hi int) Region {
	r.offset, r.bytes, r.sliced = r.offset+lo, hi-lo, true
	return r
}

// Whole returns the allocation that the region is part of. Regions of one allocation give equal results.
func (r Region) Whole() Region {
	if r.block == nil {
		return Region{}
	}
	return Region{block: r.block, bytes: r.block.bytes, epoch: r.epoch}
}

// Scratch reports whether the region came from an arena.
func (r Region) Scratch() bool { return r.block != nil && r.block.scratch }

// Check fails unless the region can be used.
func (r Region) Check() error {
	_, err := r.memory()
	return err
}

// Live fails if the region was freed or never allocated.
func (r Region) Live() error {
	switch {
	case r.block == nil:
		return errNoBuffer
	case r.epoch != r.block.epoch.Load():
		return fmt.Errorf("scratch buffer %w: its batch has ended", ErrFreed)
	case !r.block.abandoned.Load():
		return nil
	case r.block.device.closed.Load():
		return fmt.Errorf("buffer %w: its device %s is %w", ErrFreed, r.block.device, ErrClosed)
	}
	return fmt.Errorf("buffer %w", ErrFreed)
}

func (r Region) memory() (backend.Memory, error) {
	if r.block == nil {
		return backend.Memory{}, errNoBuffer
	}
	host := r.block.host.Load() // first: if the check below passes, the memory was not yet freed
	if err := r.Live(); err != nil {
		return backend.Memory{}, err
	}
	if err := r.block.device.Err(); err != nil {
		return backend.Memory{}, err
	}
	m := backend.Memory{Address: r.block.address + uintptr(r.offset)}
	if host != nil && r.bytes > 0 {
		m.Host = unsafe.Add(unsafe.Pointer(host), r.offset)
	}
	return m, nil
}

// Address returns the device's address of the first byte.
func (r Region) Address() (uintptr, error) {
	m, err := r.memory()
	return m.Address, err
}

// Host returns the bytes of a region on a host-addressable device.
func (r Region) Host() ([]byte, error) {
	m, err := r.memory()
	if err != nil {
		return nil, err
	}
	if d := r.block.device; !d.info.HostAddressable {
		return nil, fmt.Errorf("%w: Go cannot address a buffer on %s; download it", ErrWrongDevice, d)
	}
	return m.Bytes(r.bytes), nil
}

// Free releases a whole allocation.
func (r Region) Free() error {
	switch {
	case r.block == nil:
		return errNoBuffer
	case r.block.scratch:
		return fmt.Errorf("%w: scratch is released when its batch ends, not by Free", ErrInvalid)
	case r.sliced:
		return fmt.Errorf("%w: a slice cannot be freed; free the buffer that it came from", ErrInvalid)
	}
	return r.block.resource.free()
}

// Same reports whether two regions are exactly the same bytes.
func (r Region) Same(o Region) bool {
	return r.block == o.block && r.offset == o.offset && r.bytes == o.bytes
}

// Overlaps reports whether two regions share a byte.
func (r Region) Overlaps(o Region) bool {
	return r.block == o.block && max(r.offset, o.offset) < min(r.offset+r.bytes, o.offset+o.bytes)
}
