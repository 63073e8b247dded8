package dev

import (
	"errors"
	"sync/atomic"
)

// A resource is something that queued work may depend on: memory, a pin, a module or an event. It
// is destroyed when its owner has abandoned it and the last stream that holds it has drained.
// The streams of a lost GPU never drain, so what they hold lasts for good.
type resource struct {
	device    *Device
	holders   atomic.Int64 // the owner, and streams
	abandoned atomic.Bool
	destroy   func() error
}

// adopt makes the device the owner of r, which takes over the caller's reference to the hardware.
func (d *Device) adopt(r *resource, destroy func() error) error {
	r.device, r.destroy = d, destroy
	r.holders.Store(1)
	d.mu.Lock()
	closed := d.closed.Load()
	if !closed {
		d.resources[r] = struct{}{}
	}
	d.mu.Unlock()
	if closed {
		_, err := r.abandon()
		return errors.Join(ErrClosed, err)
	}
	return nil
}

// hold keeps r from being destroyed until drop, and fails if it has been abandoned.
func (r *resource) hold() bool {
	for {
		n := r.holders.Load()
		if n == 0 || r.abandoned.Load() {
			return false
		}
		if r.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (r *resource) drop() error {
	if r.holders.Add(-1) > 0 {
		return nil
	}
	err := r.destroy()
	if r.device.health.Err() != nil {
		err = nil // the loss is reported by whatever needed the device; cleaning up just ends
	}
	return errors.Join(err, r.device.hardware.Release())
}

// abandon ends the owner's use, and reports whether this call was the one to do so.
func (r *resource) abandon() (first bool, err error) {
	if r.abandoned.Swap(true) {
		return false, nil
	}
	r.device.mu.Lock()
	delete(r.device.resources, r)
	r.device.mu.Unlock()
	return true, r.drop()
}

// free is abandon for memory, where a second call is a fault unless the device's Close was the first.
func (r *resource) free() error {
	first, err := r.abandon()
	if !first && !r.device.closed.Load() {
		err = ErrFreed
	}
	return r.device.fail("free", err)
}
