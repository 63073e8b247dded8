package dev

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/backend/cpu"
)

// A Pin is host memory that GPUs can reach directly.
type Pin struct {
	resource
	host   []byte
	pinner runtime.Pinner
	direct bool // guarded by pins
}

// pins holds every live Pin in order of address. It is also what keeps the memory of one that a
// lost GPU may still touch from being collected.
var pins struct {
	sync.RWMutex
	sorted []*Pin
}

// firstPinEndingAfter returns the index of the only pin that could contain the start of host.
func firstPinEndingAfter(host []byte) int {
	start := backend.Address(host)
	return sort.Search(len(pins.sorted), func(i int) bool {
		p := pins.sorted[i].host
		return backend.Address(p)+uintptr(len(p)) > start
	})
}

// AllocPinned pins new, zeroed memory. It is Go's, so a slice that outlives its Pin stays harmless.
func (d *Device) AllocPinned(bytes int) (*Pin, []byte, error) {
	if err := cpu.CheckRoom(bytes); err != nil {
		return nil, nil, d.fail(fmt.Sprintf("allocate %d pinned bytes", bytes), err)
	}
	page := os.Getpagesize()
	host := backend.Aligned(backend.RoundUp(bytes, page), page)[:bytes:bytes]
	p, err := d.Pin(host)
	return p, host, err
}

// Pin pins host in place.
func (d *Device) Pin(host []byte) (*Pin, error) {
	if err := d.use(context.Background(), OpPin, len(host)); err != nil {
		return nil, d.fail("pin", err)
	}
	p := new(Pin)
	if !d.info.HostAddressable && len(host) > 0 {
		if err := p.register(d.hardware, host); err != nil {
			return nil, d.fail(fmt.Sprintf("pin %d bytes", len(host)), errors.Join(err, d.hardware.Release()))
		}
	}
	if err := d.adopt(&p.resource, p.unregister); err != nil {
		return nil, d.fail("pin", err)
	}
	return p, nil
}

func (p *Pin) register(h backend.Hardware, host []byte) error {
	p.host = host
	pins.Lock()
	i := firstPinEndingAfter(host)
	if i < len(pins.sorted) && backend.Overlap(pins.sorted[i].host, host) {
		pins.Unlock()
		return fmt.Errorf("%w: part of the slice is already pinned", ErrInvalid)
	}
	pins.sorted = slices.Insert(pins.sorted, i, p)
	pins.Unlock()

	p.pinner.Pin(unsafe.SliceData(host))
	direct, err := h.Pin(host)
	if err != nil && !errors.Is(err, backend.ErrLost) {
		p.forget()
	}
	pins.Lock()
	p.direct = direct
	pins.Unlock()
	return err
}

func (p *Pin) unregister() error {
	if p.host == nil {
		return nil
	}
	if p.direct {
		return p.device.hardware.Unpin(p.host, p.forget)
	}
	p.forget()
	return nil
}

func (p *Pin) forget() {
	pins.Lock()
	defer pins.Unlock()
	i := firstPinEndingAfter(p.host)
	pins.sorted = slices.Delete(pins.sorted, i, i+1)
	p.pinner.Unpin()
	p.host = nil
}

// Free unpins the memory once no stream holds it.
func (p *Pin) Free() error { return p.free() }

// holdPinned reports whether all of host is pinned, and if so keeps it pinned until the stream drains.
func (s *Stream) holdPinned(host []byte) bool {
	if !s.async {
		return false
	}
	pins.RLock()
	defer pins.RUnlock()
	i := firstPinEndingAfter(host)
	if i == len(pins.sorted) {
		return false
	}
	p := pins.sorted[i]
	start, pinStart := backend.Address(host), backend.Address(p.host)
	inside := pinStart <= start && start+uintptr(len(host)) <= pinStart+uintptr(len(p.host))
	return inside && p.direct && s.hold(&p.resource)
}
