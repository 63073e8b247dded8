package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/native/cuda"
)

// hardware is a GPU with its primary context.
type hardware struct {
	device cuda.Device
	// context is only for goroutines that can be left behind. On any other, queries go through brief
	// and the rest through patient.
	context, brief, patient cuda.Context
	querying                chan struct{} // holds a token while a query runs aside

	info       backend.Info
	health     backend.Health
	references atomic.Int64
	ordinal    int
	zeroing    cuda.Stream  // clears new memory
	overdue    atomic.Int64 // clean-ups that outlasted the grace and are still in the driver

	mu      sync.Mutex
	streams map[cuda.Stream]*queue // nil for zeroing
	peers   map[*hardware]bool

	sharedMu     sync.Mutex
	sharedLimits map[cuda.Function]int
}

func (h *hardware) Info() backend.Info      { return h.info }
func (h *hardware) Health() *backend.Health { return &h.health }

// check translates a driver error, and loses the GPU if it is sticky.
func (h *hardware) check(err error) error {
	if err == nil {
		return nil
	}
	code, _ := errors.AsType[cuda.Code](err)
	switch {
	case code.Sticky():
		return h.lose(err)
	case code == cuda.OutOfMemory && !errors.Is(err, backend.ErrOutOfMemory):
		return outOfMemory{err}
	}
	return err
}

// lose loses the GPU, and all the others too if cuda.h says that the cause spoils the process.
func (h *hardware) lose(cause error) error {
	loss := h.health.Lose(cause)
	if code, _ := errors.AsType[cuda.Code](cause); code.SpoilsProcess() {
		for _, other := range opened.Range {
			_ = other.(*hardware).health.Lose(fmt.Errorf("a fault on any GPU ends CUDA for the process, and cuda:%d reported one: %w", h.ordinal, cause))
		}
	}
	return loss
}

// outOfMemory adds no words, because the driver's message already has them.
type outOfMemory struct{ error }

func (e outOfMemory) Unwrap() []error { return []error{e.error, backend.ErrOutOfMemory} }

func (h *hardware) Memory() (free, total int64, err error) {
	free, total, err = h.patient.MemoryInfo()
	return free, total, h.check(err)
}

func (h *hardware) Alloc(ctx context.Context, bytes int, zeroed bool) (backend.Memory, error) {
	timer := graceTimer{ctx: ctx}
	address, err := detached(h, &timer, func() (uintptr, error) { return h.context.Alloc(bytes) })
	memory := backend.Memory{Address: address}
	if err != nil || !zeroed {
		return memory, err
	}
	if err = h.await(&timer, func() error { return h.context.Memset(h.zeroing, address, []byte{0}, bytes) }); err == nil {
		err = h.poll(&timer, func() (bool, error) { return h.brief.StreamDone(h.zeroing) })
	}
	if err != nil {
		_ = h.Free(memory) // err is the cause of any failure here
	}
	return memory, err
}

func (h *hardware) Free(m backend.Memory) error {
	return h.cleanUp(func() error { return h.context.Free(m.Address) })
}

func (h *hardware) Pin(host []byte) (bool, error) {
	_, err := detached(h, &graceTimer{ctx: context.Background()}, func() (struct{}, error) {
		return struct{}{}, h.context.HostRegister(backend.Address(host), len(host))
	})
	if errors.Is(err, cuda.HostMemoryAlreadyRegistered) {
		return false, nil // a neighbour on its page, or another library, has it; staging still works
	}
	return err == nil, err
}

func (h *hardware) Unpin(host []byte, released func()) error {
	return h.cleanUp(func() error {
		err := h.context.HostUnregister(backend.Address(host))
		if err == nil {
			released()
		}
		return err
	})
}

// Enter and its leave cannot step aside, since they act on their thread. While the driver may be held,
// they first see whether another thread can do the same.
func (h *hardware) Enter() (leave func() error, err error) {
	if cuda.Blocked() {
		if err := h.patiently(h.visit); err != nil {
			return nil, err
		}
	}
	pushed, err := h.context.Enter()
	if err != nil {
		return nil, h.check(err)
	}
	return func() error {
		if pushed && cuda.Blocked() && aside(h.visit, h.lostOrLate()) != nil {
			pushed = false // the context stays current, which is better than never returning
		}
		if err := h.context.Leave(pushed); err != nil {
			return h.health.Lose(fmt.Errorf("cannot restore the thread's context: %w", err))
		}
		return nil
	}, nil
}

func (h *hardware) visit() error {
	pushed, err := h.context.Enter()
	if err != nil {
		return err
	}
	return h.context.Leave(pushed)
}

func (h *hardware) Reach(other backend.Hardware) (bool, error) {
	peer, isGPU := other.(*hardware)
	if !isGPU || peer == h {
		return isGPU, nil
	}
	h.mu.Lock()
	reaches, known := h.peers[peer]
	h.mu.Unlock()
	if known {
		return reaches, nil
	}
	reaches, err := detached(h, &graceTimer{ctx: context.Background()}, func() (bool, error) { return h.enablePeer(peer) })
	if err == nil {
		h.mu.Lock()
		h.peers[peer] = reaches
		h.mu.Unlock()
	}
	return reaches, err
}

func (h *hardware) enablePeer(peer *hardware) (bool, error) {
	if can, err := h.device.CanAccessPeer(peer.device); !can {
		return false, err
	}
	switch err := h.context.EnablePeerAccess(peer.context); {
	case err == nil, errors.Is(err, cuda.PeerAccessAlreadyEnabled):
		return true, nil
	case errors.Is(err, cuda.TooManyPeers):
		return false, nil
	default:
		return false, err
	}
}

func (h *hardware) newStream(q *queue) (cuda.Stream, error) {
	s, err := h.patient.NewStream()
	if err == nil {
		h.mu.Lock()
		h.streams[s] = q
		h.mu.Unlock()
	}
	return s, h.check(err)
}

func (h *hardware) destroyStream(s cuda.Stream) error {
	h.mu.Lock()
	delete(h.streams, s)
	h.mu.Unlock()
	h.awaitQuery()
	return h.context.DestroyStream(s)
}

// cancelledWork returns why a stream's context has ended, if such a stream may still be busy.
func (h *hardware) cancelledWork() (cause error) {
	cancelled := func(q *queue) bool { return q != nil && q.cancelled() }
	h.mu.Lock()
	for _, q := range h.streams {
		if cause == nil && cancelled(q) {
			cause = context.Cause(q.watchedContext())
		}
	}
	h.mu.Unlock()
	if cause == nil || h.briefly(func() error {
		if h.anyBusy(cancelled) {
			return cuda.NotReady
		}
		return nil
	}) == nil {
		return nil
	}
	return cause
}

func (h *hardware) streamsOf(counts func(*queue) bool) (streams []cuda.Stream) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s, q := range h.streams {
		if counts(q) {
			streams = append(streams, s)
		}
	}
	return streams
}

// anyBusy is for the holder of the querying token, which keeps streams from being destroyed.
func (h *hardware) anyBusy(counts func(*queue) bool) bool {
	return slices.ContainsFunc(h.streamsOf(counts), func(s cuda.Stream) bool {
		done, err := h.context.StreamDone(s)
		return !done && err == nil
	})
}

type event struct {
	gpu    *hardware
	handle cuda.Event
}

func (h *hardware) NewEvent() (backend.Event, error) {
	handle, err := h.patient.NewEvent()
	return &event{h, handle}, h.check(err)
}

func (e *event) Sync(ctx context.Context) error {
	return e.gpu.poll(&graceTimer{ctx: ctx}, func() (bool, error) { return e.gpu.brief.EventDone(e.handle) })
}

func (e *event) Await(ctx context.Context) (err error) {
	lost := e.gpu.poll(&graceTimer{ctx: context.Background()}, func() (bool, error) {
		done, failure := e.gpu.brief.EventDone(e.handle)
		if !done {
			err = ctx.Err()
		}
		return done || err != nil, failure
	})
	return cmp.Or(lost, err)
}

func (e *event) Close() error {
	h := e.gpu
	destroy := func() error {
		h.awaitQuery()
		return h.context.DestroyEvent(e.handle)
	}
	if cuda.Blocked() || len(h.querying) > 0 {
		return h.cleanUp(destroy)
	}
	if err := h.health.Err(); err != nil {
		return err
	}
	return h.check(h.patient.DestroyEvent(e.handle))
}
