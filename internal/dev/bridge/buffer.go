package bridge

import (
	"fmt"
	"unsafe"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
)

// A Buffer is a Region and nothing else; this fails to compile if that changes.
var _ [unsafe.Sizeof(dev.Region{})]byte = [unsafe.Sizeof(device.Buffer[byte]{})]byte{}

// Region returns the untyped form of a buffer, which has Check, Same, Overlaps, Stale and SetStale.
//
// A stale mark says that a failure left bytes undefined. Upload and Fill clear it on the bytes that
// they write, and Copy passes it on. Kernels and Host do not touch it.
func Region[T any](b device.Buffer[T]) dev.Region { return *(*dev.Region)(unsafe.Pointer(&b)) }

// Typed is the inverse of Region. T must be free of pointers, and r aligned for it.
func Typed[T any](r dev.Region) device.Buffer[T] { return *(*device.Buffer[T])(unsafe.Pointer(&r)) }

// Bytes views a buffer as bytes.
func Bytes[T any](b device.Buffer[T]) device.Buffer[byte] { return Typed[byte](Region(b)) }

// PeerArg is b.Arg for a buffer on another device that the kernel can reach; see EnablePeer.
func PeerArg[T any](b device.Buffer[T]) device.Arg { return device.Arg(dev.PeerArg(Region(b))) }

// An Arena hands out a lane's scratch. Release expires all its buffers, and Close frees its memory.
// It grows to its high-water mark and then makes no driver call.
type Arena = dev.Arena

// NewArena returns an empty arena for work on s.
func NewArena(s *device.Stream) *Arena { return dev.NewArena(stream(s)) }

// Scratch returns n elements, with any contents, that last until the arena's next Release.
func Scratch[T any](a *Arena, n int) (device.Buffer[T], error) {
	bytes, err := dev.SizeOf[T](n)
	if err != nil {
		return device.Buffer[T]{}, fmt.Errorf("take scratch: %w", err)
	}
	r, err := a.Take(bytes)
	return Typed[T](r), err
}
