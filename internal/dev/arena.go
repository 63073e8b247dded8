package dev

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/ranges"
)

// minBlock lets many small requests share one allocation.
const minBlock = 64 << 10

// maxOutgrown is the most idle memory that an arena keeps on a GPU when it grows.
const maxOutgrown = 256 << 20

// An Arena hands out memory that is all released at once. It is for one goroutine at a time.
type Arena struct {
	inUse  bool
	closed bool
	stream *Stream
	blocks []arenaBlock

	// mu is held from a batch's first Take to its Release, while inUse is set. An allocation that runs
	// out of memory frees the blocks if it can take mu, and otherwise sets wanted, so that Release does.
	mu     sync.Mutex
	wanted atomic.Bool
}

type arenaBlock struct {
	*allocation
	used int
	lent bool // whether a region was taken from it; used is 0 if that was an empty one
}

// NewArena returns an empty arena for work on s.
func NewArena(s *Stream) *Arena {
	a := &Arena{stream: s}
	s.arena.Store(a)
	return a
}

func (a *Arena) enter() {
	if !a.inUse {
		a.mu.Lock()
		a.inUse = true
	}
}

func (a *Arena) leave() {
	a.inUse = false
	a.mu.Unlock()
}

// Take returns memory, with any contents, that lasts until Release.
func (a *Arena) Take(bytes int) (Region, error) {
	d := a.stream.device
	if a.closed {
		return Region{}, d.fail("take scratch", fmt.Errorf("arena %w", ErrClosed))
	}
	if err := d.unusable(); err != nil {
		return Region{}, d.fail("take scratch", err)
	}
	a.enter()
	i := slices.IndexFunc(a.blocks, func(b arenaBlock) bool { return bytes <= b.bytes-b.used })
	if i < 0 {
		if err := a.grow(bytes); err != nil {
			return Region{}, err
		}
		i = len(a.blocks) - 1
	}
	b := &a.blocks[i]
	r := Region{block: b.allocation, offset: b.used, bytes: bytes, epoch: b.epoch.Load()}
	b.used = min(b.used+backend.RoundUp(bytes, d.info.Alignment), b.bytes)
	b.lent = true
	return r, nil
}

// grow adds a block of at least the given size. It is no smaller than the idle blocks together, which have just
// proved too small, so that any mix of batches soon stops allocating. It replaces them, unless they are
// modest and on a GPU, where a free would stall every lane until all had finished their work.
func (a *Arena) grow(bytes int) (err error) {
	idle := 0
	for _, b := range a.blocks {
		if !b.lent {
			idle += b.bytes
		}
	}
	d, ctx := a.stream.device, a.stream.Watched()
	// Growing by at least a quarter keeps slowly growing batches from reallocating each time.
	roomy := max(bytes, idle+idle/4, minBlock)
	if d.limited() {
		roomy = bytes // slack would make a small limit run out at sizes that a test cannot predict
	}
	if !a.stream.async || idle > maxOutgrown || d.limited() {
		if err := a.freeIdle(); err != nil {
			return err
		}
		idle = 0
	}
	generous := roomy > bytes || idle > 0
	block, err := d.allocate(ctx, request{bytes: roomy, optional: generous})
	if generous && errors.Is(err, backend.ErrOutOfMemory) {
		if err = a.freeIdle(); err == nil {
			block, err = d.allocate(ctx, request{bytes: bytes})
		}
	}
	if err != nil {
		return err
	}
	block.scratch = true
	a.blocks = append(a.blocks, arenaBlock{allocation: block})
	return nil
}

func (a *Arena) freeIdle() (err error) {
	a.blocks = slices.DeleteFunc(a.blocks, func(b arenaBlock) bool {
		if !b.lent {
			_, freeErr := b.abandon()
			err = errors.Join(err, freeErr)
		}
		return !b.lent
	})
	return a.stream.device.fail("free scratch", err)
}

// Release ends the life of everything taken, and keeps the memory for the next batch.
func (a *Arena) Release() {
	if a.inUse {
		a.release()
	}
}

func (a *Arena) release() {
	defer a.leave()
	for i := range a.blocks {
		b := &a.blocks[i]
		b.epoch.Add(1)
		b.stale.set(ranges.Sized(0, b.bytes), false)
		b.used, b.lent = 0, false
	}
	if a.wanted.Load() {
		_ = a.empty() // a failure that matters loses the device, which its next use reports
	}
	a.blocks = slices.DeleteFunc(a.blocks, func(b arenaBlock) bool {
		// The arena's own stream runs in order, so only another could see the memory reused.
		if b.holders.Load() == 1 || !a.stream.sharesHold(&b.resource) {
			return false
		}
		_, _ = b.abandon() // that stream frees it when it drains, and reports any failure
		return true
	})
}

// sharesHold reports whether a stream other than s holds r.
func (s *Stream) sharesHold(r *resource) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := r.holders.Load() - 1
	if _, held := s.held[r]; held {
		others--
	}
	return others > 0
}

// Close frees the arena's memory.
func (a *Arena) Close() error {
	a.enter()
	defer a.leave()
	a.closed = true
	return a.stream.device.fail("free scratch", a.empty())
}

func (a *Arena) empty() (err error) {
	a.wanted.Store(false)
	for _, b := range a.blocks {
		_, freeErr := b.abandon()
		err = errors.Join(err, freeErr)
	}
	a.blocks = nil
	return err
}

// reclaimScratch frees the memory that the device's idle arenas keep, and reports whether there
// was any. The busy ones free theirs when their batch ends.
func (d *Device) reclaimScratch() (freed bool) {
	for _, s := range d.Streams() {
		switch a := s.arena.Load(); {
		case a == nil:
		case a.mu.TryLock():
			freed = freed || len(a.blocks) > 0
			_ = a.empty() // if this fails, so does the allocation that follows
			a.mu.Unlock()
		default:
			a.wanted.Store(true)
		}
	}
	return freed
}

// Scratch takes room for n elements, with any contents.
func Scratch[T any](a *Arena, n int) (Region, error) {
	bytes, err := SizeOf[T](n)
	if err != nil {
		return Region{}, fmt.Errorf("take scratch: %w", err)
	}
	return a.Take(bytes)
}
