package cuda

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/native/cuda"
)

// A queue is a CUDA stream with its staging memory.
type queue struct {
	gpu         *hardware
	context     cuda.Context // guarded by patiently
	stream      cuda.Stream
	interrupted atomic.Bool
	staging

	// ownWork is whether anything but waits for events was queued since the last Sync. A queue that is
	// only waiting for another's work must not lose the GPU when its own context ends.
	ownWork atomic.Bool
	watchMu sync.Mutex
	watched context.Context
}

func (h *hardware) NewQueue() (backend.Queue, error) {
	q := &queue{gpu: h}
	q.context = h.context.Guarded(q.patiently)
	var err error
	q.stream, err = h.newStream(q)
	return q, err
}

func (q *queue) graceTimer(ctx context.Context) graceTimer {
	return graceTimer{ctx: ctx, interrupted: &q.interrupted}
}

// patiently makes a call aside, and waits as long as the queue's work is wanted.
func (q *queue) patiently(call func() error) error {
	timer := q.graceTimer(q.watchedContext())
	return q.gpu.await(&timer, call)
}

func (q *queue) Upload(ctx context.Context, dst backend.Memory, src []byte, pinned bool) error {
	if q.willLandIn(src) { // the stream's order holds for host memory too
		if err := q.Sync(ctx); err != nil {
			return err
		}
	}
	if pinned {
		return q.toDevice(dst.Address, src)
	}
	return q.stageUpload(ctx, dst.Address, src)
}

func (q *queue) Download(ctx context.Context, dst []byte, src backend.Memory, pinned bool) error {
	if !pinned {
		return q.stageDownload(ctx, dst, src.Address)
	}
	if q.willLandIn(dst) {
		if err := q.Sync(ctx); err != nil {
			return err
		}
	}
	return q.toHost(dst, src.Address)
}

func (q *queue) toDevice(dst uintptr, pinned []byte) error {
	q.ownWork.Store(true)
	return q.gpu.check(q.context.CopyToDevice(q.stream, dst, backend.Address(pinned), len(pinned)))
}

func (q *queue) toHost(pinned []byte, src uintptr) error {
	q.ownWork.Store(true)
	return q.gpu.check(q.context.CopyToHost(q.stream, backend.Address(pinned), src, len(pinned)))
}

func (q *queue) Copy(to backend.Hardware, dst backend.Memory, from backend.Hardware, src backend.Memory, bytes int) error {
	q.ownWork.Store(true)
	h, target, source := q.gpu, to.(*hardware), from.(*hardware)
	if target == source {
		return h.check(q.context.Copy(q.stream, dst.Address, src.Address, bytes))
	}
	peer := target
	if peer == h {
		peer = source
	}
	if _, err := h.Reach(peer); err != nil { // the copy is direct if it can be
		return err
	}
	return h.check(q.context.CopyPeer(q.stream, target.context, dst.Address, source.context, src.Address, bytes))
}

// A fill that memset cannot do uploads seedBytes of its pattern, and doubles them on the GPU.
const seedBytes = 64 << 10

func (q *queue) Fill(ctx context.Context, dst backend.Memory, size int, pattern []byte) error {
	q.ownWork.Store(true)
	h := q.gpu
	for _, word := range [...]int{1, 2, 4} {
		if len(pattern)%word == 0 && dst.Address%uintptr(word) == 0 && bytes.HasPrefix(pattern, pattern[word:]) {
			return h.check(q.context.Memset(q.stream, dst.Address, pattern[:word], size/word))
		}
	}
	done, err := q.seed(ctx, dst.Address, size, pattern)
	for ; done < size && err == nil; done *= 2 {
		err = h.check(q.context.Copy(q.stream, dst.Address+uintptr(done), dst.Address, min(done, size-done)))
	}
	return err
}

// seed uploads whole copies of pattern to the start of dst, and returns their length.
func (q *queue) seed(ctx context.Context, dst uintptr, size int, pattern []byte) (int, error) {
	if len(pattern) > seedBytes {
		return len(pattern), q.stageUpload(ctx, dst, pattern)
	}
	timer := q.graceTimer(ctx)
	room, err := q.reserve(&timer, min(size, seedBytes-seedBytes%len(pattern)))
	if err != nil {
		return 0, err
	}
	backend.Repeat(room, pattern)
	return len(room), q.toDevice(dst, room)
}

func (q *queue) Launch(function uintptr, shape backend.Shape, params []unsafe.Pointer) error {
	q.ownWork.Store(true)
	h, f := q.gpu, cuda.Function(function)
	if err := h.allowShared(f, shape.SharedBytes); err != nil {
		return err
	}
	return h.check(q.context.Launch(q.stream, f, shape.Blocks, shape.Threads, shape.SharedBytes, params))
}

func (q *queue) Record(e backend.Event) error {
	return q.gpu.check(q.context.Record(q.stream, e.(*event).handle))
}

func (q *queue) Wait(e backend.Event) error {
	return q.gpu.check(q.context.WaitEvent(q.stream, e.(*event).handle))
}

func (q *queue) Idle() (bool, error) {
	done, err := q.gpu.brief.StreamDone(q.stream)
	if err != nil {
		return false, q.gpu.lose(err)
	}
	return done, nil
}

func (q *queue) Sync(ctx context.Context) error {
	timer := q.graceTimer(ctx)
	if err := q.landEarlierChunks(&timer); err != nil {
		return err
	}
	if err := q.gpu.poll(&timer, q.Idle); err != nil {
		return err
	}
	q.ownWork.Store(false)
	q.landAll()
	return nil
}

func (q *queue) Watch(ctx context.Context) {
	q.watchMu.Lock()
	defer q.watchMu.Unlock()
	q.watched = ctx
}

func (q *queue) watchedContext() context.Context {
	q.watchMu.Lock()
	defer q.watchMu.Unlock()
	if q.watched == nil {
		return context.Background()
	}
	return q.watched
}

// cancelled reports whether work was queued since the last Sync, and the watched context has ended.
func (q *queue) cancelled() bool { return q.ownWork.Load() && q.watchedContext().Err() != nil }

func (q *queue) Interrupt() { q.interrupted.Store(true) }

func (q *queue) Handle() uintptr {
	q.ownWork.Store(true)
	return uintptr(q.stream)
}

func (q *queue) Close() error {
	return q.gpu.cleanUp(func() error {
		q.gpu.awaitQuery()
		return errors.Join(q.freeChunks(), q.gpu.destroyStream(q.stream))
	})
}
