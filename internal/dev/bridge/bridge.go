// Package bridge converts between package device's types and package dev's. Only entry points use
// it: whatever they call takes dev's types.
package bridge

import (
	"unsafe"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
)

// Each public type holds its counterpart and nothing else, or this does not compile.
var (
	_ [unsafe.Sizeof(dev.Region{})]byte = [unsafe.Sizeof(device.Buffer[byte]{})]byte{}
	_ [unsafe.Sizeof(dev.Stream{})]byte = [unsafe.Sizeof(device.Stream{})]byte{}
)

// Device unwraps d.
func Device(d device.Device) *dev.Device { return dev.Of(d) }

// Devices unwraps each of ds.
func Devices(ds []device.Device) []*dev.Device {
	unwrapped := make([]*dev.Device, len(ds))
	for i, d := range ds {
		unwrapped[i] = Device(d)
	}
	return unwrapped
}

// PublicDevice is the inverse of Device.
func PublicDevice(d *dev.Device) device.Device { return Buffer[byte](dev.EmptyOn(d)).Device() }

// Stream unwraps s.
func Stream(s *device.Stream) *dev.Stream { return (*dev.Stream)(unsafe.Pointer(s)) }

// PublicStream is the inverse of Stream.
func PublicStream(s *dev.Stream) *device.Stream { return (*device.Stream)(unsafe.Pointer(s)) }

// Region unwraps b.
func Region[T any](b device.Buffer[T]) dev.Region { return *(*dev.Region)(unsafe.Pointer(&b)) }

// Buffer is the inverse of Region. T must be free of pointers, and r aligned for it.
func Buffer[T any](r dev.Region) device.Buffer[T] { return *(*device.Buffer[T])(unsafe.Pointer(&r)) }
