package dispatcher

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A worker drives one lane. After each batch or fetch it takes the lock once, to report the outcome
// and to schedule, which usually gives it its next task without waking anyone.
type worker[I, O any] struct {
	d      *WorkDispatcher[I, O]
	lane   *lanes.Lane
	device int

	state     atomic.Int32  // a laneState
	wake      chan struct{} // gets one value each time that the state leaves laneParked
	goroutine atomic.Int64

	// Set under the lock before the state is, and then the worker's own until it reports.
	run   *run[I, O]
	task  task[I]
	since time.Duration

	// The worker's own.
	batch Batch
	outcome[O]
	generated generated[I]
	spin      bool // work is likely to come within a microsecond
	yield     bool // the reader of a stream needs this core first

	_ [64]byte // keeps the next worker off these cache lines
}

func (w *worker[I, O]) current() laneState { return laneState(w.state.Load()) }

// set gives the worker its next action, and wakes it if need be.
func (w *worker[I, O]) set(next laneState) {
	if was := laneState(w.state.Swap(int32(next))); was == laneParked {
		w.wake <- struct{}{}
	}
}

// change is for the states that the worker may leave without the lock. It reports whether it was first.
func (w *worker[I, O]) change(from, to laneState) bool {
	return w.state.CompareAndSwap(int32(from), int32(to))
}

// serve is the loop of the worker's goroutine.
func (w *worker[I, O]) serve() {
	done := false
	defer func() {
		if bug := recover(); bug != nil {
			panic(bug) // users' panics are caught where they are called
		}
		switch {
		case done:
		case w.lane.Locked():
			w.serve() // a Goexit cannot be stopped, but going on inside it keeps the thread
		default:
			go w.serve()
		}
	}()
	w.goroutine.Store(guard.Goroutine())
	for !done {
		switch w.await() {
		case laneRunning:
			w.runBatch()
		case laneFetching:
			w.fetch()
		case laneReplaced:
			done = true
		case laneClosed:
			done = true
			w.lane.Exit()
		}
	}
}

// spins is how often an idle lane looks for work before it parks, while another is in a generator
// that usually returns sooner than a parked lane can be woken.
const spins = 2000

// await blocks until the worker has something to do, and returns what.
func (w *worker[I, O]) await() laneState {
	for looks := 0; ; looks++ {
		switch state := w.current(); {
		case state == laneOffered:
			w.change(laneOffered, laneFetching)
		case state != laneIdle:
			return state
		case !w.spin || looks >= spins:
			if parked := w.change(laneIdle, laneParked); parked {
				<-w.wake
			}
		}
	}
}

func (w *worker[I, O]) runBatch() {
	if w.yield && !w.lane.Locked() {
		runtime.Gosched()
	}
	defer w.reportBatch() // also after a Goexit
	w.execute()
}

func (w *worker[I, O]) fetch() {
	defer w.reportFetch() // also after a Goexit
	w.run.callGenerator(&w.generated)
}

// reportBatch files the outcome of the worker's batch. On the fast path it first backs off a few
// times while another lane is in the generator: most return within nanoseconds, and going idle for
// that long would cost more than the wait.
func (w *worker[I, O]) reportBatch() {
	for backoff := spins / 16; ; backoff *= 2 {
		if reported := w.tryReportBatch(backoff <= spins); reported {
			return
		}
		for range backoff {
			w.state.Load()
		}
	}
}

func (w *worker[I, O]) tryReportBatch(mayBackOff bool) (reported bool) {
	w.d.lock()
	defer w.d.unlock()
	switch {
	case !w.onFastPath():
		w.settle()
		w.findWork()
	case mayBackOff && w.run.fetch != fetchNone:
		return false
	default:
		w.continueAfterBatch()
	}
	return true
}

// reportFetch files what the generator gave the worker.
func (w *worker[I, O]) reportFetch() {
	d, r := w.d, w.run
	d.lock()
	defer d.unlock()
	switch {
	case r.fetch == fetchOffLane:
		w.set(laneReplaced)
		r.endFetch(&w.generated)
		d.schedule()
	case w.onFastPath():
		w.continueAfterFetch()
	default:
		r.endFetch(&w.generated)
		w.findWork()
	}
}

// findWork schedules on behalf of a worker that was just released, and decides how it waits.
func (w *worker[I, O]) findWork() {
	d := w.d
	w.generated = generated[I]{}
	if len(d.runs) == 1 && d.runs[0].fetch == fetchOffered {
		d.runs[0].takeOverFetch(w)
	}
	d.schedule()
	w.spin = len(d.runs) == 1 && d.runs[0].fetch.holdsLane()
	w.yield = w.current() == laneRunning && w.run.readerNeedsCore()
}
