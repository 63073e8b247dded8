package dev

import (
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/ranges"
)

// A staleSet is the ranges of an allocation that a failed operation left undefined.
type staleSet struct {
	any   atomic.Bool // spares the usual, empty set the lock
	mu    sync.Mutex
	bytes ranges.Set
}

// set makes some bytes stale or not, and leaves the others as they are.
func (s *staleSet) set(bytes ranges.Range, stale bool) {
	if !stale && !s.any.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if stale {
		s.bytes.Add(bytes)
	} else {
		s.bytes.Remove(bytes)
	}
	s.any.Store(len(s.bytes) > 0)
}

// SetStale marks the region's contents as undefined, or as defined again.
func (r Region) SetStale(stale bool) {
	if r.block != nil && r.epoch == r.block.epoch.Load() {
		r.block.stale.set(ranges.Sized(r.offset, r.bytes), stale)
	}
}

// Stale reports whether any byte of the region is marked.
func (r Region) Stale() bool {
	if r.block == nil || !r.block.stale.any.Load() {
		return false
	}
	set := &r.block.stale
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.bytes.Overlaps(ranges.Sized(r.offset, r.bytes))
}
