package dispatcher

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A worker is a lane as the dispatcher sees it. When it finishes a batch it takes the lock once,
// to hand in the result and to schedule; it parks only if that gave it nothing to do.
type worker[I, O any] struct {
	d      *WorkDispatcher[I, O]
	lane   *lanes.Lane
	device int

	// Set under the lock while the worker is idle, and then its own until it settles.
	run   *run[I, O]
	task  task[I]
	since time.Duration
	batch Batch
	outcome[O]

	// What the worker's own call of schedule gave it.
	hasOwnTask bool
	ownFetch   *run[I, O]

	// What other goroutines give it.
	mail      atomic.Int32
	fetchFor  atomic.Pointer[run[I, O]]
	signal    chan struct{}
	goroutine atomic.Int64

	_ [64]byte
}

const (
	mailNone int32 = iota
	mailTask
	mailQuit
)

func (w *worker[I, O]) post(mail int32) {
	w.mail.Store(mail)
	w.ring()
}

// offer asks the worker to call a run's generator. Until it has begun, withdraw can take that back.
func (w *worker[I, O]) offer(r *run[I, O]) {
	w.fetchFor.Store(r)
	w.ring()
}

func (w *worker[I, O]) withdraw(r *run[I, O]) bool { return w.fetchFor.CompareAndSwap(r, nil) }

func (w *worker[I, O]) ring() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// A shift is what belongs to the goroutine that is a lane, rather than to the lane: the goroutine
// may be replaced while it is in a generator, and must then leave the worker alone.
type shift[I, O any] struct {
	executed bool         // a batch is to be settled
	fetched  *run[I, O]   // a fetch is to be ended
	got      generated[I] // by it
	execute  bool         // a batch is to be run
	fetch    *run[I, O]   // a generator is to be called
	spin     bool         // work is likely to come within a microsecond
	yield    bool         // other goroutines go first
	over     bool

	_ [64]byte
}

// beginShift makes the calling goroutine the lane.
func (w *worker[I, O]) beginShift() { w.serve(new(shift[I, O])) }

// serve is the life of a lane's goroutine.
func (w *worker[I, O]) serve(s *shift[I, O]) {
	defer func() {
		if bug := recover(); bug != nil {
			panic(bug) // users' panics are caught where they are called
		}
		switch {
		case s.over:
		case w.lane.Locked():
			w.serve(s) // a Goexit cannot be stopped, but going on inside it keeps the thread
		default:
			go w.serve(s)
		}
	}()
	w.claim(s)
	for !s.over {
		switch {
		case s.executed || s.fetched != nil:
			if w.lockUnlessSteady(s) {
				w.exchange(s)
			}
		case s.execute:
			if s.yield && !w.lane.Locked() {
				runtime.Gosched()
			}
			s.execute, s.executed, s.yield = false, true, false
			w.execute()
		case s.fetch != nil:
			s.fetch, s.fetched = nil, s.fetch
			s.fetched.callGenerator(&s.got)
		default:
			w.await(s)
		}
	}
}

// claim records the calling goroutine as the lane, unless it has been replaced.
func (w *worker[I, O]) claim(s *shift[I, O]) {
	w.d.mu.Lock()
	defer w.d.mu.Unlock()
	if r := cmp.Or(s.fetched, s.fetch); r == nil || r.fetcher == w {
		w.goroutine.Store(guard.Goroutine())
	} else {
		r.fetchGoroutine.Store(guard.Goroutine())
	}
}

// exchange hands in what the goroutine did, and takes what it is to do next. It releases the lock.
func (w *worker[I, O]) exchange(s *shift[I, O]) {
	d := w.d
	defer w.takeOwn(s)
	switch r := s.fetched; {
	case r == nil:
		s.executed = false
		w.settle()
		if len(d.runs) == 1 && d.runs[0].offered {
			d.runs[0].takeOverFetch(w)
		}
	case r.fetcher == w:
		s.fetched = nil
		r.endFetch(&s.got, w)
	default:
		s.over = true
		r.endFetch(&s.got, nil)
		d.schedule(nil)
		return
	}
	d.schedule(w)
}

// takeOwn ends an exchange, also one that a policy's Goexit cut short.
func (w *worker[I, O]) takeOwn(s *shift[I, O]) {
	if !s.over {
		s.execute, s.fetch = w.hasOwnTask, w.ownFetch
		w.hasOwnTask, w.ownFetch, s.got = false, nil, generated[I]{}
		s.yield = s.execute && w.run.owesCaller()
		s.spin = !s.execute && len(w.d.runs) == 1 && w.d.runs[0].fetcher != nil
	}
	w.d.mu.Unlock()
}

// spins is how often an idle lane looks for work before it parks, while another is in a generator
// that usually returns sooner than a parked lane can be woken.
const spins = 2000

// await blocks until another goroutine has given the worker something to do.
func (w *worker[I, O]) await(s *shift[I, O]) {
	looks := 1
	if s.spin {
		looks, s.spin = spins, false
	}
	for ; ; looks-- {
		switch w.mail.Load() {
		case mailTask:
			w.mail.Store(mailNone)
			s.execute = true
			return
		case mailQuit:
			s.over = true
			w.lane.Exit()
			return
		}
		if w.fetchFor.Load() != nil {
			if s.fetch = w.fetchFor.Swap(nil); s.fetch != nil {
				return
			}
		}
		if looks <= 1 {
			<-w.signal
		}
	}
}
