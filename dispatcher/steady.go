package dispatcher

import (
	"math"
	"unsafe"

	"github.com/fanfold/fanfold/internal/prefetch"
)

// A run is steady while it has the dispatcher to itself, every lane is busy and the policy's answer
// is known beforehand. A lane that finishes then goes straight on to the next batch. That is what
// settle and schedule would arrive at, but it writes to far fewer of the cache lines that the lanes
// pass between their cores.

// lockUnlessSteady moves the shift on if its run is steady. Otherwise it returns true, holding the
// lock, with the shift's outcome still to be handed in.
func (w *worker[I, O]) lockUnlessSteady(s *shift[I, O]) bool {
	d := w.d
	if d.hints.Batch == 0 {
		d.lock()
		return true
	}
	if s.executed {
		// Otherwise these would come from another core one after the other, inside the lock.
		prefetch.ForWrite(unsafe.Pointer(&w.run.offset), w.run.sourceState)
	}
	d.mu.Lock()
	if s.fetched != nil && w.rollIn(s) || s.executed && w.rollOn(s) {
		d.mu.Unlock()
		return false
	}
	return true
}

func (r *run[I, O]) steady() bool {
	d := r.d
	return d.idle == 0 && len(d.runs) == 1 && r.waiting == 0 && !r.stopped && !r.exhausted && !d.states[0].Retired
}

// rollOn files the worker's result and begins its next batch. If the generator gives anything
// but another batch of the same size, that is left to endFetch.
func (w *worker[I, O]) rollOn(s *shift[I, O]) bool {
	d, r, t := w.d, w.run, &w.task
	if w.failed() || t.len != t.whole || t.history.failedOn != nil || t.history.alone {
		return false
	}
	if r.fetching {
		w.outwaitFetch(r)
	}
	size := d.hints.Batch
	if limit := d.states[0].MaxBatch; limit > 0 {
		size = min(size, limit)
	}
	if !r.steady() || r.fetching || r.total >= 0 && r.total-r.offset <= size || d.devices[0].streak != 0 ||
		r.results.delivery.streams() && r.held >= d.window || !r.inMemory && w.lane.Locked() {
		return false
	}
	r.succeeded(t, w.out)
	s.executed = false
	if r.inMemory {
		if r.next(size, &s.got); s.got.err == nil && s.got.n == t.len {
			w.roll(r, s)
			return true
		}
	}
	w.run, r.fetcher, r.fetching = nil, w, true
	t.work, w.out = *new(I), *new(O)
	r.active--
	d.states[0].Load -= t.len
	if p := (plan{size: size, maxLoad: math.MaxInt}); r.planned != p {
		r.planned = p
	}
	if r.inMemory {
		s.fetched = r
	} else {
		s.fetch = r
	}
	return !r.inMemory
}

// rollIn ends a fetch by starting the batch on the lane that fetched it.
func (w *worker[I, O]) rollIn(s *shift[I, O]) bool {
	r, n := s.fetched, s.got.n
	if r.fetcher != w || !r.steady() || s.got.err != nil || n < 1 || n > r.planned.size || r.planned.surplus != nil {
		return false
	}
	w.run, r.fetcher, r.fetching, r.offered, s.fetched = r, nil, false, false, nil
	r.active++
	w.d.states[0].Load += n
	w.task.history = history{}
	w.roll(r, s)
	return true
}

// roll makes what the generator gave the worker's task.
func (w *worker[I, O]) roll(r *run[I, O], s *shift[I, O]) {
	t, g := &w.task, &s.got
	t.work, t.generate, t.offset, t.len, t.whole, t.batch = g.work, g.took, r.offset, g.n, g.n, r.batches
	r.offset += g.n
	r.batches++
	r.held++
	s.execute, s.yield = true, r.owesCaller()
}

// outwaitFetch steps back a few times while another lane is in the generator. Most generators
// return within nanoseconds, and going idle for that long would cost more than the wait.
func (w *worker[I, O]) outwaitFetch(r *run[I, O]) {
	for looks := spins / 16; r.fetching && looks <= spins; looks *= 2 {
		w.d.mu.Unlock()
		for range looks {
			w.mail.Load()
		}
		w.d.mu.Lock()
	}
}
