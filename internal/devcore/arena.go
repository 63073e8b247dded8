package devcore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/internal/backend"
)

// minBlock lets many small requests share one allocation.
const minBlock = 64 << 10

// An Arena hands out memory that is all released at once. It is for one goroutine at a time.
type Arena struct {
	inUse  bool
	closed bool
	stream *Stream
	blocks []arenaBlock
}

type arenaBlock struct {
	*allocation
	used int
	lent bool // an empty region uses no bytes, yet must expire too
}

// NewArena returns an empty arena for work on s.
func NewArena(s *Stream) *Arena { return &Arena{stream: s} }

// Take returns memory, with any contents, that lasts until Release.
func (a *Arena) Take(bytes int) (Region, error) {
	d := a.stream.device
	if a.closed {
		return Region{}, d.fail("take scratch", fmt.Errorf("arena %w", ErrClosed))
	}
	if err := d.unusable(); err != nil {
		return Region{}, d.fail("take scratch", err)
	}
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
	b.lent, a.inUse = true, true
	return r, nil
}

// grow adds a block of at least the given size. It replaces the idle blocks, which have just proved
// too small, and is no smaller than they were together, so that any mix of batches settles.
func (a *Arena) grow(bytes int) error {
	var replaced int
	var err error
	a.blocks = slices.DeleteFunc(a.blocks, func(b arenaBlock) bool {
		if !b.lent {
			replaced += b.bytes
			_, freeErr := b.abandon()
			err = errors.Join(err, freeErr)
		}
		return !b.lent
	})
	d, ctx := a.stream.device, a.stream.Watched()
	if err != nil {
		return d.fail("free scratch", err)
	}
	// Growing by at least a quarter keeps slowly growing batches from reallocating each time.
	roomy := max(bytes, replaced+replaced/4, minBlock)
	if d.limited() {
		roomy = bytes // slack would make a small limit run out at sizes that a test cannot predict
	}
	block, err := d.allocate(ctx, roomy, false)
	if roomy > bytes && errors.Is(err, backend.ErrOutOfMemory) {
		block, err = d.allocate(ctx, bytes, false)
	}
	if err != nil {
		return err
	}
	block.scratch = true
	a.blocks = append(a.blocks, arenaBlock{allocation: block})
	return nil
}

// Release ends the life of everything taken, and keeps the memory for the next batch.
func (a *Arena) Release() {
	if a.inUse {
		a.release()
	}
}

func (a *Arena) release() {
	a.inUse = false
	for i := range a.blocks {
		b := &a.blocks[i]
		b.epoch.Add(1)
		b.stale.set(0, b.bytes, false)
		b.used, b.lent = 0, false
	}
	a.blocks = slices.DeleteFunc(a.blocks, func(b arenaBlock) bool {
		// The arena's own stream runs in order, so only another could see the memory reused.
		if b.holders.Load() == 1 || !a.stream.sharesHold(&b.resource) {
			return false
		}
		_, _ = b.abandon() // that stream frees it, and reports a failure to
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
	var err error
	for _, b := range a.blocks {
		_, freeErr := b.abandon()
		err = errors.Join(err, freeErr)
	}
	a.blocks, a.inUse, a.closed = nil, false, true
	return a.stream.device.fail("free scratch", err)
}
