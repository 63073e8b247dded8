package devicetest

import (
	"errors"
	"testing"

	"github.com/fanfold/fanfold/device"
)

// TestDevice runs the conformance suite as subtests of t. Each call of open must return a newly
// opened device, with 64 MiB to spare; the suite closes it.
func TestDevice(t *testing.T, open func(t *testing.T) device.Device) {
	for _, test := range []struct {
		name string
		run  func(*rig)
	}{
		{"Identity", testIdentity},
		{"Alloc", testAlloc},
		{"RoundTrip", testRoundTrip},
		{"ManySmallTransfers", testManySmallTransfers},
		{"HostOrder", testHostOrder},
		{"Slices", testSlices},
		{"Fill", testFill},
		{"Copy", testCopy},
		{"Pinned", testPinned},
		{"Events", testEvents},
		{"Concurrent", testConcurrent},
		{"Misuse", testMisuse},
		{"Free", testFree},
		{"Scratch", testScratch},
		{"Close", testClose},
		{"Kernels", testKernels},
		{"KernelMisuse", testKernelMisuse},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newRig(t, open)) })
	}
}

// A rig is one subtest's device and stream.
type rig struct {
	*testing.T
	open   func(*testing.T) device.Device
	device device.Device
	stream *device.Stream
}

func newRig(t *testing.T, open func(*testing.T) device.Device) *rig {
	r := &rig{T: t, open: open, device: open(t)}
	t.Cleanup(func() { r.ok(r.device.Close()) })
	r.stream = r.newStream()
	return r
}

// another returns a rig on a second device.
func (r *rig) another() *rig { return newRig(r.T, r.open) }

func (r *rig) newStream() *device.Stream {
	r.Helper()
	s, err := r.device.NewStream()
	r.ok(err)
	return s
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) fails(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Errorf("got error %v, want %q", err, want)
	}
}

func (r *rig) sync() {
	r.Helper()
	r.ok(r.stream.Sync(r.Context()))
}

func errorOf[T any](_ T, err error) error { return err }

func alloc[T any](r *rig, n int) device.Buffer[T] {
	r.Helper()
	b, err := device.Alloc[T](r.device, n)
	r.ok(err)
	return b
}

// upload queues xs into a new buffer.
func upload[T any](r *rig, xs []T) device.Buffer[T] {
	r.Helper()
	b := alloc[T](r, len(xs))
	r.ok(device.Upload(r.stream, b, xs))
	return b
}

func slice[T any](r *rig, b device.Buffer[T], lo, hi int) device.Buffer[T] {
	r.Helper()
	part, err := b.Slice(lo, hi)
	r.ok(err)
	return part
}

// holds downloads b and compares it.
func holds[T comparable](r *rig, b device.Buffer[T], want []T) {
	r.Helper()
	got := make([]T, b.Len())
	r.ok(device.Download(r.stream, got, b))
	r.sync()
	same(r, got, want)
}

func same[T comparable](r *rig, got, want []T) {
	r.Helper()
	if len(got) != len(want) {
		r.Fatalf("got %d elements, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			r.Fatalf("element %d of %d is %v, want %v", i, len(got), got[i], want[i])
		}
	}
}

// ramp returns first, first+1 and so on.
func ramp[T int32 | int64 | float32](first T, n int) []T {
	xs := make([]T, n)
	for i := range xs {
		xs[i] = first + T(i)
	}
	return xs
}
