package device

import (
	"context"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev"
)

// A Stream runs operations on one device, in order. Any goroutine may use it, one at a time.
type Stream struct{ stream dev.Stream }

func (s *Stream) inner() *dev.Stream { return (*dev.Stream)(unsafe.Pointer(s)) }

// Device returns the stream's device.
func (s *Stream) Device() Device { return handleOf(s.inner().Device()) }

// Sync blocks until all queued work has finished and all downloads have landed, or the device is
// lost. It costs next to nothing when nothing is queued.
//
// A GPU cannot abandon work. So once ctx has ended, Sync waits up to five seconds more: it returns
// nil if the stream drains by then, and otherwise the GPU is lost.
func (s *Stream) Sync(ctx context.Context) error { return s.inner().Sync(ctx) }

// Watch sets the context that ends, in the way of [Stream.Sync], the waits of calls that take
// none. Such a call waits for earlier work when staging memory or the queue is full. A lane's
// stream already watches its batch.
func (s *Stream) Watch(ctx context.Context) { s.inner().Watch(ctx) }

// Native calls f with the GPU's primary context current on the calling thread, and gives it that
// CUcontext and the CUstream. Work that f queues there is ordered with the stream's own, and Sync
// waits for it. The handles stay valid until Close. On the CPU it fails with errors.ErrUnsupported.
func (s *Stream) Native(f func(cuContext, cuStream uintptr) error) error {
	return s.inner().Native(f)
}

// Close is a Sync whose context has already ended, after which the stream is released; so Sync
// first if work may take longer than five seconds. Any goroutine may call it, and again.
func (s *Stream) Close() error { return s.inner().Close() }

// An Event marks a position in one stream for others to wait for. It can be recorded many times.
type Event struct{ event *dev.Event }

func (e *Event) inner() *dev.Event {
	if e == nil {
		return nil
	}
	return e.event
}

// NewEvent returns an event that the streams of d can record.
func NewEvent(d Device) (*Event, error) {
	if d == nil {
		return nil, errNoDevice
	}
	e, err := dev.Of(d).NewEvent()
	if err != nil {
		return nil, err
	}
	return &Event{e}, nil
}

// Close releases the event. Waits that are already queued still hold.
func (e *Event) Close() error { return e.inner().Close() }

// Record moves e, which must be of the stream's device, to the end of the work queued so far.
func (s *Stream) Record(e *Event) error { return s.inner().Record(e.inner()) }

// Wait holds back the stream's later work until the position where e was last recorded, on any
// device, has been reached. A CPU stream blocks its caller for that. Events order the buffers of
// devices; a download lands only with the Sync of its own stream.
func (s *Stream) Wait(e *Event) error { return s.inner().Wait(s.inner().Watched(), e.inner()) }
