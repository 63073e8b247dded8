// Package pool provides lanes: long-lived workers, each bound to one device.
//
// A GPU lane is a goroutine locked to its thread, with the device's context current, a stream of
// its own and scratch memory. Code on it is straight-line (upload, launch, download); a GPU has
// several lanes so that their copies and kernels overlap. The CPU has a lane per core, less those
// that feed GPUs, and these are locked to threads only on request.
//
// A dispatcher makes its own lanes, and takes this package's options through dispatcher.Pool. A
// [Pool] is for running one function on every lane.
//
// Per-device setups run first, on each device's first lane, and then per-lane ones, each kind in
// the order given. Different lanes set up at the same time. Teardown is in reverse, and only for
// setups that succeeded. A hook has no context: a GPU that is still busy with its work two minutes
// after it began is treated as stuck.
package pool

import (
	"unsafe"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A Lane is a worker bound to one device. It runs one function at a time, and only that function
// may use its stream and scratch.
type Lane struct{ lane lanes.Lane }

func (l *Lane) inner() *lanes.Lane { return (*lanes.Lane)(unsafe.Pointer(l)) }

func public(l *lanes.Lane) *Lane { return (*Lane)(unsafe.Pointer(l)) }

// Device returns the device that the lane is bound to.
func (l *Lane) Device() device.Device { return l.inner().Handle().(device.Device) }

// Stream returns the lane's own stream. The lane closes it.
func (l *Lane) Stream() *device.Stream { return bridge.PublicStream(l.inner().Stream()) }

// Index returns the lane's position among the lanes of its device, from 0.
func (l *Lane) Index() int { return l.inner().Index() }

// String names the lane, as in "cuda:0 lane 2".
func (l *Lane) String() string { return l.inner().String() }

// Scratch returns n uninitialised elements on the lane's device. They are released when the
// current batch or hook ends, however it ends. The lane keeps the memory, so batches no larger
// than an earlier one cost no allocation.
func Scratch[T any](l *Lane, n int) (device.Buffer[T], error) {
	r, err := dev.Scratch[T](l.inner().Arena(), n)
	return bridge.Buffer[T](r), err
}
