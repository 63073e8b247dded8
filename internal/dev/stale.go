package dev

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A staleSet is the ranges of an allocation that a failed operation left undefined.
type staleSet struct {
	any   atomic.Bool // spares the usual, empty set the lock
	mu    sync.Mutex
	spans []span
}

type span struct{ lo, hi int }

// set makes the bytes from lo up to hi stale or not, and leaves the others as they are.
func (s *staleSet) set(lo, hi int, stale bool) {
	if lo == hi || !stale && !s.any.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var spans []span
	for _, old := range s.spans {
		if old.lo < lo {
			spans = append(spans, span{old.lo, min(old.hi, lo)})
		}
		if old.hi > hi {
			spans = append(spans, span{max(old.lo, hi), old.hi})
		}
	}
	if stale {
		spans = append(spans, span{lo, hi})
	}
	s.spans = spans
	s.any.Store(len(spans) > 0)
}

// SetStale marks the region's contents as undefined, or as defined again.
func (r Region) SetStale(stale bool) {
	if r.block != nil && r.epoch == r.block.epoch.Load() {
		r.block.stale.set(r.offset, r.offset+r.bytes, stale)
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
	return slices.ContainsFunc(set.spans, func(s span) bool {
		return max(s.lo, r.offset) < min(s.hi, r.offset+r.bytes)
	})
}
