package dispatcher

import (
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/hint"
)

// A fetch is one call of a generator that may block, and so is made outside the lock.
//
// The lane that will run the batch makes the call itself, which is fastest. But a lane that waits
// for one run's generator is missed by other runs, whose results may be what the generator waits
// for, and by the run's own retries. So a new goroutine calls while anything else may want the
// lane, and on lanes that are tied to a thread. It also makes a run's first call, so that a producer
// which the generator starts then is not the child of a lane, and may run the dispatcher.
type fetch[I, O any] struct {
	planned        plan
	fetchGoroutine atomic.Int64

	entered *worker[I, O] // sync mode: the lane that the caller is to run a batch on
}

// generated is what a call of the generator gave.
type generated[I any] struct {
	work I
	n    int
	err  error
	took time.Duration // only if anyone is watching
}

func (r *run[I, O]) next(size int, g *generated[I]) {
	if r.id == 0 {
		g.work, g.n, g.err = r.source.Next(r.ctx, size)
		return
	}
	start := time.Now()
	g.work, g.n, g.err = r.source.Next(r.ctx, size)
	g.took = time.Since(start)
}

// accept checks what the generator returned, and makes t the run's next batch if there is one.
func (r *run[I, O]) accept(p *plan, g *generated[I], t *task[I]) bool {
	n, err := g.n, g.err
	if r.exhausted = err == io.EOF; r.exhausted { //nolint:errorlint // a wrapped EOF is a failed read, as in package io
		err = nil
	}
	switch {
	// A source may well end because the context did, with items still to come.
	case err != nil && guard.Echoes(r.ctx, err), r.exhausted && r.ctx.Err() != nil:
		r.noticeCancellation()
		return false
	case err != nil:
	case n < 0 || n > p.size || n == 0 && !r.exhausted:
		err = fmt.Errorf("the generator returned %d items, want 1 to %d, or io.EOF", n, p.size)
	case n > 0 && p.surplus != nil:
		r.fail(p.surplus)
		return false
	case r.exhausted && r.offset+n < r.total && !r.mayEndEarly():
		err = fmt.Errorf("the generator ended after %d of the %d items that it announced", r.offset+n, r.total)
	}
	if err != nil {
		r.generatorFailed(p, err)
	}
	if n == 0 || r.stopped {
		return false
	}
	t.work, t.generate = g.work, g.took
	t.offset, t.len, t.whole, t.batch = r.offset, n, n, r.batches
	t.device, t.placement, t.maxLoad = p.device, p.placement, p.maxLoad
	r.offset += n
	if p.cut > 0 {
		t.cut = p.cut
		r.batches += (n-1)/p.cut + 1
	} else {
		r.batches++
		r.held++
	}
	if r.inMemory && r.offset == r.total {
		r.exhausted = true
	}
	return true
}

func (r *run[I, O]) mayEndEarly() bool {
	_, ok := r.source.(hint.Interruptible)
	return ok
}

func (r *run[I, O]) generatorFailed(p *plan, err error) {
	if p.surplus != nil {
		r.fail(newBatchError(StageGenerate, nil, r.offset, 0, err))
		return
	}
	r.fail(newBatchError(StageGenerate, r.d.devices[p.device].device, r.offset, min(p.size, math.MaxInt-r.offset), err))
}

// beginFetch has the generator called for a plan.
func (r *run[I, O]) beginFetch(p plan, self *worker[I, O]) {
	d := r.d
	if p.surplus != nil && self != nil {
		p.device = self.device
	}
	r.fetching, r.planned = true, p
	if len(d.runs) > 1 || r.waiting > 0 || r.batches == 0 || d.devices[p.device].locked || d.states[p.device].Idle == 0 {
		go r.fetchAside()
		return
	}
	r.fetcher = d.occupy(p.device, 0)
	if r.offered = r.fetcher != self; r.offered {
		r.fetcher.offer(r)
	} else {
		self.ownFetch = r
	}
}

// callGenerator makes the planned call. Its outcome is in g, however the generator ended.
func (r *run[I, O]) callGenerator(g *generated[I]) {
	returned := false
	defer func() {
		if !returned {
			g.n, g.err = 0, guard.Caught(recover())
		}
	}()
	r.next(r.planned.size, g)
	returned = true
}

// fetchAside is a fetch by a goroutine that is no lane.
func (r *run[I, O]) fetchAside() {
	r.fetchGoroutine.Store(guard.Goroutine())
	var g generated[I]
	defer func() {
		r.d.lock()
		defer r.d.mu.Unlock()
		r.endFetch(&g, nil)
		r.d.schedule(nil)
	}()
	r.callGenerator(&g)
}

// endFetch takes in the outcome of callGenerator. self is the fetcher, if there still is one.
func (r *run[I, O]) endFetch(g *generated[I], self *worker[I, O]) {
	var t task[I]
	r.fetching, r.offered, r.fetcher = false, false, nil
	if self != nil {
		r.d.release(self, 0)
	} else {
		r.fetchGoroutine.Store(0)
	}
	switch {
	case !r.accept(&r.planned, g, &t):
	case self != nil && r.d.states[t.device].Idle > 0:
		r.start(&t, self)
	default:
		r.enqueue(&t)
	}
}

// inGenerator reports whether a goroutine is calling the generator of some run.
func (d *WorkDispatcher[I, O]) inGenerator(goroutine int64) bool {
	return slices.ContainsFunc(d.runs, func(r *run[I, O]) bool {
		return r.fetchGoroutine.Load() == goroutine || r.fetcher != nil && r.fetcher.goroutine.Load() == goroutine
	})
}

// takeOverFetch gives self, which is idle and awake, a fetch that another lane of its device has
// yet to wake up for. The whole run waits for that call.
func (r *run[I, O]) takeOverFetch(self *worker[I, O]) {
	other := r.fetcher
	if other.device != self.device || r.waiting > 0 || r.d.states[self.device].Idle == 0 {
		return
	}
	r.offered = false
	if other.withdraw(r) {
		r.fetcher = r.d.occupy(self.device, 0)
		r.fetcher.ownFetch = r
		r.d.release(other, 0)
	}
}

// yieldLane frees the lane that is reserved for a fetch, because other work may need it. If its
// goroutine is already in the generator, that one finishes the fetch, and a new one is the lane.
func (r *run[I, O]) yieldLane() {
	w := r.fetcher
	if w == nil {
		return
	}
	r.fetcher, r.offered = nil, false
	r.d.release(w, 0)
	if w.withdraw(r) {
		go r.fetchAside()
		return
	}
	r.fetchGoroutine.Store(w.goroutine.Swap(0))
	go w.beginShift()
}
