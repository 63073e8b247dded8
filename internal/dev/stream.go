package dev

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// maxQueued is well below the depth at which the driver blocks a launch, a wait that nothing
// could end. It also bounds what a stream that is never synchronised holds.
const maxQueued = 512

// A Stream is an ordered queue on a device.
type Stream struct {
	// trivial is set while the stream is open, healthy, unwrapped and not async. Sync is then one load.
	trivial atomic.Bool

	device *Device
	health *backend.Health
	queue  backend.Queue
	async  bool // the hardware's Info.Asynchronous

	// Sync has nothing to do while queued equals drained, unless alwaysSync is set: on a view, on
	// a closed stream, and once other code knows the native handle.
	queued, drained atomic.Uint64
	alwaysSync      atomic.Bool
	closed          atomic.Bool

	uploaded, downloaded atomic.Int64
	staged               atomic.Int64
	watched              context.Context
	arena                atomic.Pointer[Arena]

	// alive is held for reading by the calls that skip mu, so that Close can exclude them.
	alive sync.RWMutex

	mu      sync.Mutex
	held    map[*resource]struct{} // what queued work uses; nil unless async
	keeping bool                   // whether Keep was called since the last Sync
	values  []byte                 // reused for launch arguments and fill patterns
	offsets []int                  // of the arguments in values
	params  []unsafe.Pointer       // to them
}

var errStreamClosed = fmt.Errorf("stream %w", ErrClosed)

// NewStream opens a stream.
func (d *Device) NewStream() (*Stream, error) {
	if err := d.use(context.Background(), OpNewStream, 0); err != nil {
		return nil, d.fail("open a stream", err)
	}
	queue, err := d.hardware.NewQueue()
	if err != nil {
		return nil, d.fail("open a stream", errors.Join(err, d.hardware.Release()))
	}
	s := &Stream{device: d, health: d.health, queue: queue}
	s.alwaysSync.Store(d.inner != nil)
	if s.async = d.info.Asynchronous; s.async {
		s.held = map[*resource]struct{}{}
	}
	d.mu.Lock()
	s.trivial.Store(!s.async && d.inner == nil && d.health.Err() == nil)
	d.streams = append(d.streams, s)
	d.mu.Unlock()
	if d.closed.Load() {
		return nil, d.fail("open a stream", errors.Join(ErrClosed, s.Close()))
	}
	return s, nil
}

// Device returns the device or view that opened the stream.
func (s *Stream) Device() *Device { return s.device }

// Moved returns the bytes uploaded and downloaded so far.
func (s *Stream) Moved() (uploaded, downloaded int64) { return s.uploaded.Load(), s.downloaded.Load() }

// Staged returns the part of those bytes that a GPU moved through staging memory.
func (s *Stream) Staged() int64 { return s.staged.Load() }

// Watch sets the context for the waits of operations that take none. Only the goroutine that
// queues work may call it.
func (s *Stream) Watch(ctx context.Context) {
	s.watched = ctx
	if s.async {
		s.queue.Watch(ctx)
	}
}

// Watched returns the context that Watch set.
func (s *Stream) Watched() context.Context {
	if s.watched == nil {
		return context.Background()
	}
	return s.watched
}

// begin admits an operation and, unless it fails, leaves the stream locked.
func (s *Stream) begin(op Op, size int) error {
	if err := s.device.admit(s.Watched(), op, size); err != nil {
		return err
	}
	s.mu.Lock()
	var err error
	if s.closed.Load() {
		err = errStreamClosed
	} else if s.queued.Load()-s.drained.Load() >= maxQueued {
		err = s.drain(s.Watched())
	}
	if err != nil {
		s.mu.Unlock()
		return err
	}
	if s.async {
		s.queued.Add(1)
	}
	return nil
}

// hold keeps r until the stream has drained, and fails if r has been abandoned.
func (s *Stream) hold(r *resource) bool {
	if _, held := s.held[r]; held || !s.async {
		return !r.abandoned.Load()
	}
	if !r.hold() {
		return false
	}
	s.held[r] = struct{}{}
	return true
}

// borrow returns the memory of a region on any device, which lasts until the stream has drained.
func (s *Stream) borrow(r Region) (backend.Memory, error) {
	m, err := r.memory()
	if err == nil && !s.hold(&r.block.resource) {
		err = r.Live()
	}
	return m, err
}

// borrowOwn is borrow for a region that must be on the stream's device.
func (s *Stream) borrowOwn(r Region) (backend.Memory, error) {
	if r.block != nil && r.block.device.logical != s.device.logical {
		return backend.Memory{}, wrongDevice("buffer", r.block.device)
	}
	return s.borrow(r)
}

// Keep keeps a region of any device until the work that is queued by the next Sync has finished.
func (s *Stream) Keep(r Region) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return s.device.fail("keep a buffer", errStreamClosed)
	}
	if s.async {
		s.queued.Add(1)
	}
	s.keeping = true
	_, err := s.borrow(r)
	return s.device.fail("keep a buffer", err)
}

// Sync waits until the stream has drained or its device is lost.
func (s *Stream) Sync(ctx context.Context) error {
	if s.trivial.Load() {
		return nil
	}
	return s.syncIfBusy(ctx)
}

func (s *Stream) syncIfBusy(ctx context.Context) error {
	if s.queued.Load() == s.drained.Load() && !s.alwaysSync.Load() && s.health.Err() == nil {
		return nil
	}
	return s.sync(ctx)
}

// Idle reports, without waiting, whether the device has finished the stream's work. Downloads
// still land only with Sync. Any goroutine may call it at any time.
func (s *Stream) Idle() (bool, error) {
	s.alive.RLock()
	defer s.alive.RUnlock()
	if err := s.device.Err(); err != nil {
		return false, err
	}
	if s.closed.Load() {
		return false, s.device.fail("query", errStreamClosed)
	}
	idle, err := s.queue.Idle()
	return idle, s.device.fail("query", err)
}

func (s *Stream) sync(ctx context.Context) (err error) {
	defer func() { err = s.device.fail("sync", err) }()
	// Whatever a wrapper says, the stream drains: callers reuse their memory after any Sync.
	refusal := s.device.admit(ctx, OpSync, 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return errStreamClosed
	}
	s.keeping = false
	if err := s.drain(ctx); err != nil {
		return err
	}
	return refusal
}

func (s *Stream) drain(ctx context.Context) error {
	queued := s.queued.Load()
	if err := s.queue.Sync(ctx); err != nil {
		return err
	}
	if s.keeping { // the work that Keep is for may not be queued yet, so only a Sync releases what is held
		s.drained.Store(queued - 1)
		return nil
	}
	s.drained.Store(queued)
	var err error
	for r := range s.held {
		err = errors.Join(err, r.drop())
	}
	clear(s.held)
	return err
}

// Bind ties the calling goroutine to the device until unbind, which that goroutine must call.
func (s *Stream) Bind() (unbind func() error, err error) {
	d := s.device
	if err := d.retain(); err != nil {
		return nil, d.fail("bind", err)
	}
	leave, err := d.hardware.Enter()
	if err != nil {
		return nil, d.fail("bind", errors.Join(err, d.hardware.Release()))
	}
	return func() error { return d.fail("unbind", errors.Join(leave(), d.hardware.Release())) }, nil
}

// Handle returns the native stream, or 0 if there is none or after Close. From then on Sync always asks
// the driver, because work may arrive unseen.
func (s *Stream) Handle() uintptr {
	if !s.async || s.closed.Load() {
		return 0
	}
	s.alwaysSync.Store(true)
	return s.queue.Handle()
}

// Close waits at most backend.Grace for the stream to drain, and releases it.
func (s *Stream) Close() error {
	s.queue.Interrupt()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alive.Lock()
	wasClosed := s.closed.Swap(true)
	s.alive.Unlock()
	if wasClosed {
		return nil
	}
	unseen := s.alwaysSync.Swap(true)
	s.trivial.Store(false)
	d := s.device
	lostBefore := s.health.Err() != nil
	s.keeping = false
	var err error
	if unseen || s.queued.Load() != s.drained.Load() { // others' work may keep the driver from saying that it is idle
		err = s.drain(context.Background())
	}
	if closeErr := s.queue.Close(); err == nil {
		err = closeErr
	}
	if lostBefore {
		err = nil
	}
	d.mu.Lock()
	d.streams = slices.DeleteFunc(d.streams, func(o *Stream) bool { return o == s })
	d.mu.Unlock()
	return d.fail("close a stream", errors.Join(err, d.hardware.Release()))
}

// Native calls f with the hardware entered, and gives it the CUcontext and the CUstream.
func (s *Stream) Native(f func(cuContext, cuStream uintptr) error) (err error) {
	d := s.Device()
	if d.info.Context == 0 {
		return fmt.Errorf("%s has no CUDA context: %w", d, errors.ErrUnsupported)
	}
	unbind, err := s.Bind()
	if err != nil {
		return err
	}
	defer func() {
		if unbindErr := unbind(); err == nil {
			err = unbindErr
		}
	}()
	stream := s.Handle()
	if stream == 0 {
		return fmt.Errorf("%s: stream %w", d, ErrClosed)
	}
	return f(d.Info().Context, stream)
}
