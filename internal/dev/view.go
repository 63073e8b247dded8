package dev

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// An Op is a kind of operation that a Wrapper sees.
type Op uint

// The operations, which package devicetest documents.
const (
	OpAlloc Op = 1 << iota
	OpUpload
	OpDownload
	OpCopy
	OpFill
	OpLaunch
	OpSync
	OpEvent
	OpLoad
	OpNewStream
	OpPin
	OpCompute
)

// A Wrapper changes how a view of a device behaves.
type Wrapper struct {
	// Before, if set, runs ahead of each operation and may fail it. An error that wraps
	// backend.ErrLost loses the view, and leaves the hardware alone.
	Before func(ctx context.Context, op Op, size int) error
	// Limit bounds the bytes allocated through the view, if Limited.
	Limit   int64
	Limited bool
}

// Wrap returns a view that shares d's buffers and its Close.
func (d *Device) Wrap(w Wrapper) *Device { return &Device{logical: d.logical, inner: d, wrapper: w} }

// Compute stands for Go code that handles items on the device, so that wrappers can act on it.
func (d *Device) Compute(ctx context.Context, items int) error {
	return d.fail("compute", d.admit(ctx, OpCompute, items))
}

// admit checks that the device works and lets its wrappers act.
func (d *Device) admit(ctx context.Context, op Op, size int) error {
	if err := d.unusable(); err != nil {
		return err
	}
	for v := d; v.inner != nil; v = v.inner {
		if v.wrapper.Before == nil {
			continue
		}
		if err := v.wrapper.Before(ctx, op, size); errors.Is(err, backend.ErrLost) {
			return v.loss.Lose(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// reserve counts bytes against d and all that it wraps, or against none of them.
func (d *Device) reserve(bytes int64) error {
	for {
		used := d.used.Load()
		if d.wrapper.Limited && bytes > d.wrapper.Limit-used {
			return fmt.Errorf("%w: %d of %d bytes are in use", backend.ErrOutOfMemory, used, d.wrapper.Limit)
		}
		if d.used.CompareAndSwap(used, used+bytes) {
			break
		}
	}
	if d.inner == nil {
		return nil
	}
	err := d.inner.reserve(bytes)
	if err != nil {
		d.used.Add(-bytes)
	}
	return err
}

func (d *Device) unreserve(bytes int64) {
	for v := d; v != nil; v = v.inner {
		v.used.Add(-bytes)
	}
}

func (d *Device) notePeak() {
	for v := d; v != nil; v = v.inner {
		used := v.used.Load()
		for peak := v.peak.Load(); used > peak && !v.peak.CompareAndSwap(peak, used); {
			peak = v.peak.Load()
		}
	}
}

func (d *Device) limited() bool { return d.wrapper.Limited || d.inner != nil && d.inner.limited() }
