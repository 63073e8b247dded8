// Package bridge gives fanfold's own packages the parts of a device that users do not need.
package bridge

import (
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/backend/gpu"
)

// Core returns the front end of a device.
func Core(d device.Device) *dev.Device { return dev.FromPublic(d) }

// Public is the inverse of Core.
func Public(d *dev.Device) device.Device { return dev.ToPublic(d).(device.Device) }

func stream(s *device.Stream) *dev.Stream { return (*dev.Stream)(s) }

// Bind locks the calling goroutine to its thread with the GPU's context current, so that calls on
// it skip the context switch. The same goroutine must call unbind, once. On the CPU it does nothing.
func Bind(s *device.Stream) (unbind func(), err error) {
	leave, err := stream(s).Bind()
	if err != nil {
		return nil, err
	}
	return func() { _ = leave() }, nil // a failure here has lost the GPU, which its Err reports
}

// Moved returns the bytes that a stream has uploaded and downloaded.
func Moved(s *device.Stream) (uploaded, downloaded int64) { return stream(s).Moved() }

// Staged returns the part of those bytes that a GPU moved through staging memory, for want of a pin.
func Staged(s *device.Stream) int64 { return stream(s).Staged() }

// Usage returns the bytes allocated on a device now, scratch included, and the most since it was
// opened or ResetPeak was called.
func Usage(d device.Device) (now, peak int64) { return Core(d).Usage() }

// ResetPeak starts a new measurement of the peak.
func ResetPeak(d device.Device) { Core(d).ResetPeak() }

// Streams returns the open streams of a device.
func Streams(d device.Device) []*device.Stream {
	var streams []*device.Stream
	for _, s := range Core(d).Streams() {
		streams = append(streams, (*device.Stream)(s))
	}
	return streams
}

// Idle reports, without waiting, whether the device has finished a stream's work. Downloads still
// land only with Sync.
func Idle(s *device.Stream) (bool, error) { return stream(s).Idle() }

// Info returns the hardware's facts: multiprocessors, compute capability and the CUcontext.
func Info(d device.Device) backend.Info { return Core(d).Info() }

// RawStream returns the CUstream, or 0 on the CPU. From then on every Sync asks the driver.
func RawStream(s *device.Stream) uintptr { return stream(s).Handle() }

// EnablePeer lets the kernels of d use the memory of peer, and reports whether they can. It is true
// for devices on the same hardware. The answer is cached.
func EnablePeer(d, peer device.Device) (bool, error) { return Core(d).Reach(Core(peer)) }

// Lose marks a GPU lost with all its logical devices, or one CPU device.
func Lose(d device.Device, cause error) { Core(d).Lose(cause) }

// Grace returns how long a GPU may stay busy after the context of a wait has ended.
func Grace() time.Duration { return backend.Grace() }

// SetGrace changes that for the whole process, for tests: defer SetGrace(d)().
func SetGrace(d time.Duration) (restore func()) { return backend.SetGrace(d) }

// CUDA returns the newest CUDA version that the driver supports, such as "12.4", and the number
// of GPUs. If there are none the error says why, and the version is still set if a driver loaded.
func CUDA() (version string, gpus int, err error) {
	gpus, err = gpu.Count()
	return gpu.DriverVersion(), gpus, err
}
