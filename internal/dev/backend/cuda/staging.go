package cuda

import (
	"context"
	"errors"
	"unsafe"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/hostpool"
	"github.com/fanfold/fanfold/internal/native"
	"github.com/fanfold/fanfold/internal/native/cuda"
)

const (
	// chunkBytes is large enough to reach the bus's rate, and small enough that the host fills one
	// chunk while the GPU reads the last.
	chunkBytes = 4 << 20
	chunkCount = 4
	// smallBytes is pinned first, for a stream that may never need more.
	smallBytes = 64 << 10
	// pieceAlignment keeps the small transfers that share a chunk on separate cache lines.
	pieceAlignment = 256
)

// staging is a ring of pinned chunks, each allocated when it is first needed. It starts over after
// every Sync, so a stream whose batches are small only ever has one.
type staging struct {
	chunks  [chunkCount]chunk
	current int
	// small holds the mailbox, and after it the first chunk until that outgrows it.
	small []byte
}

type chunk struct {
	memory []byte
	used   int
	// Once the ring has moved on, the chunk is sealed and done follows its last transfer.
	sealed   bool
	done     cuda.Event
	landings []landing
}

// A landing is the last step of a staged download: a copy from a chunk to the caller's memory.
type landing struct{ dst, staged []byte }

func (q *queue) stageUpload(ctx context.Context, dst uintptr, src []byte) error {
	timer := q.graceTimer(ctx)
	for len(src) > 0 {
		room, err := q.reserve(&timer, min(len(src), chunkBytes))
		if err != nil {
			return err
		}
		hostpool.Copy(room, src[:len(room)])
		if err := q.toDevice(dst, room); err != nil {
			return err
		}
		dst, src = dst+uintptr(len(room)), src[len(room):]
	}
	return nil
}

func (q *queue) stageDownload(ctx context.Context, dst []byte, src uintptr) error {
	timer := q.graceTimer(ctx)
	for len(dst) > 0 {
		room, err := q.reserve(&timer, min(len(dst), chunkBytes))
		if err != nil {
			return err
		}
		if err := q.toHost(room, src); err != nil {
			return err
		}
		c := &q.chunks[q.current]
		c.landings = append(c.landings, landing{dst[:len(room)], room})
		dst, src = dst[len(room):], src+uintptr(len(room))
	}
	return nil
}

// reserve returns n bytes of the current chunk, waiting for the oldest if the ring is full.
func (q *queue) reserve(timer *graceTimer, n int) ([]byte, error) {
	c := &q.chunks[q.current]
	if c.used+n > chunkBytes {
		if err := q.seal(c); err != nil {
			return nil, err
		}
		q.current = (q.current + 1) % chunkCount
		c = &q.chunks[q.current]
	}
	if err := q.reclaim(timer, c); err != nil {
		return nil, err
	}
	if c.used+n > len(c.memory) {
		if err := q.enlarge(timer, c, n); err != nil {
			return nil, err
		}
	}
	room := c.memory[c.used : c.used+n]
	c.used += backend.RoundUp(n, pieceAlignment)
	return room, nil
}

// enlarge gives a chunk new memory with room for n bytes. Transfers in what it had stay valid.
func (q *queue) enlarge(timer *graceTimer, c *chunk, n int) error {
	if c == &q.chunks[0] && c.memory == nil && n <= smallBytes-pieceAlignment {
		err := q.pinSmall(timer)
		if err == nil {
			c.memory = q.small[pieceAlignment:]
		}
		return err
	}
	memory, err := q.gpu.hostAlloc(timer, chunkBytes)
	if err == nil {
		c.memory, c.used = memory, 0
	}
	return err
}

func (q *queue) pinSmall(timer *graceTimer) (err error) {
	if q.small == nil {
		q.small, err = q.gpu.hostAlloc(timer, smallBytes)
	}
	return err
}

func (h *hardware) hostAlloc(timer *graceTimer, bytes int) ([]byte, error) {
	address, err := detached(h, timer, func() (uintptr, error) { return h.context.HostAlloc(bytes) })
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(native.Pointer(address)), bytes), nil
}

func (q *queue) Mailbox(ctx context.Context) (*int64, error) {
	timer := q.graceTimer(ctx)
	err := q.pinSmall(&timer)
	return (*int64)(unsafe.Pointer(unsafe.SliceData(q.small))), err
}

func (q *queue) seal(c *chunk) (err error) {
	h := q.gpu
	if c.done == 0 {
		if c.done, err = q.context.NewEvent(); err != nil {
			return h.check(err)
		}
	}
	err = q.context.Record(q.stream, c.done)
	c.sealed = err == nil
	return h.check(err)
}

// reclaim waits for a sealed chunk and empties it.
func (q *queue) reclaim(timer *graceTimer, c *chunk) error {
	if !c.sealed {
		return nil
	}
	if err := q.gpu.poll(timer, func() (bool, error) { return q.gpu.brief.EventDone(c.done) }); err != nil {
		return err
	}
	c.land()
	return nil
}

func (c *chunk) land() {
	for _, l := range c.landings {
		hostpool.Copy(l.dst, l.staged)
	}
	clear(c.landings)
	c.landings, c.used, c.sealed = c.landings[:0], 0, false
}

// oldest returns the chunks in the order that they were filled, for i from 0 up to chunkCount.
func (s *staging) oldest(i int) *chunk { return &s.chunks[(s.current+1+i)%chunkCount] }

// landEarlierChunks lands each download as it arrives, while the GPU is busy with the next.
func (q *queue) landEarlierChunks(timer *graceTimer) error {
	for i := range chunkCount - 1 {
		if c := q.oldest(i); len(c.landings) > 0 {
			if err := q.reclaim(timer, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// landAll empties the ring of a drained stream.
func (s *staging) landAll() {
	for i := range chunkCount {
		s.oldest(i).land()
	}
	s.current = 0
}

// willLandIn reports whether a queued download has yet to write part of host.
func (s *staging) willLandIn(host []byte) bool {
	for i := range s.chunks {
		for _, l := range s.chunks[i].landings {
			if backend.Overlap(l.dst, host) {
				return true
			}
		}
	}
	return false
}

func (q *queue) freeChunks() (err error) {
	if q.small != nil {
		err = q.gpu.context.HostFree(backend.Address(q.small))
	}
	for _, c := range q.chunks {
		if c.done != 0 {
			err = errors.Join(err, q.gpu.context.DestroyEvent(c.done))
		}
		if len(c.memory) == chunkBytes {
			err = errors.Join(err, q.gpu.context.HostFree(backend.Address(c.memory)))
		}
	}
	return err
}
