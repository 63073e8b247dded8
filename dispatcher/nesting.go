package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A call is nested if it comes from a running batch of the same dispatcher, and so could wait for its
// own lane. Three things show that at once: the batch's context, its goroutine, and the mark that
// the goroutines it starts inherit. A goroutine that has lost its mark is known by its parent, but
// finding that takes a stack trace, so a run does it only after it has lasted a while.

// A laneContext is a run's context as its batches get it. With the dispatcher as the key, its value
// is itself.
type laneContext struct {
	context.Context
	dispatcher any
}

func (c *laneContext) Value(key any) any {
	if key == c.dispatcher {
		return c
	}
	return c.Context.Value(key)
}

// hasBatchContext reports whether ctx derives from the context of a batch that is running. The
// batches of a run share theirs.
func (d *WorkDispatcher[I, O]) hasBatchContext(ctx context.Context) bool {
	c, ok := ctx.Value(d).(*laneContext)
	return ok && slices.ContainsFunc(d.runs, func(r *run[I, O]) bool { return r.onLanes == c && r.active > 0 })
}

// runsBatch reports whether a goroutine is running a batch. 0 stands for no goroutine.
func (d *WorkDispatcher[I, O]) runsBatch(goroutine int64) bool {
	return goroutine != 0 && slices.ContainsFunc(d.workers, func(w *worker[I, O]) bool {
		return w.goroutine.Load() == goroutine && w.current() == laneRunning && w.run.granted != w
	})
}

// runsGenerator reports whether a goroutine is calling the generator of some run.
func (d *WorkDispatcher[I, O]) runsGenerator(goroutine int64) bool {
	return slices.ContainsFunc(d.runs, func(r *run[I, O]) bool {
		return r.fetchGoroutine.Load() == goroutine || r.fetcher != nil && r.fetcher.goroutine.Load() == goroutine
	})
}

// callerOrigin places the calling goroutine. The lock must be held.
func (d *WorkDispatcher[I, O]) callerOrigin() lanes.Origin {
	switch self := guard.Goroutine(); {
	case d.runsBatch(self):
		return lanes.OriginRunning
	case d.sync, d.runsGenerator(self):
		// Its parent says nothing. In sync mode that is the user's own, and may have started many callers.
		return lanes.OriginFinished
	}
	return d.set.CallerOrigin()
}

// A nestingWatch follows a run that began beside a busy lane, on a goroutine of unknown origin.
type nestingWatch struct {
	alarm   <-chan struct{} // nil once the run is known not to be nested
	parent  int64           // of the calling goroutine; 0 until the first alarm
	batches int             // what the run had generated at the last alarm
}

const nestingCheckInterval = 500 * time.Millisecond

// nextNestingAlarm returns a channel that is closed within nestingCheckInterval. Runs share it,
// because a timer would cost a short run too much.
func (d *WorkDispatcher[I, O]) nextNestingAlarm() <-chan struct{} {
	if d.nestingAlarm == nil {
		alarm := make(chan struct{})
		d.nestingAlarm = alarm
		time.AfterFunc(nestingCheckInterval, func() {
			d.lock()
			defer d.unlock()
			d.nestingAlarm = nil
			close(alarm)
		})
	}
	return d.nestingAlarm
}

// checkNesting answers an alarm, on the goroutine that started the run. It fails the run if that
// goroutine's parent is running a batch, and the run has got nowhere since the last alarm.
func (r *run[I, O]) checkNesting(watch *nestingWatch) {
	d, first := r.d, watch.parent == 0
	if first {
		watch.parent = guard.Parent()
	}
	d.lock()
	defer d.unlock()
	starved := !first && r.batches == watch.batches && r.active == 0 && r.fetch == fetchNone && !r.results.ready()
	watch.alarm, watch.batches = nil, r.batches
	switch {
	case !r.state.inProgress() || !d.runsBatch(watch.parent):
	case starved:
		r.interrupt(ErrNested)
		r.finishIfDone()
		d.requestSchedule()
	default:
		watch.alarm = d.nextNestingAlarm()
	}
}

// protectReading is protect for a function that reads the run's results. The alarms stay with the
// calling goroutine, since it is that one's parent that matters.
func (c *caller[I, O]) protectReading(f func() error) error {
	watch := c.nesting
	if watch.alarm == nil {
		return c.d.protect(f)
	}
	c.nesting = nestingWatch{}
	done := make(chan error, 1)
	go guard.Then(f, func(err error) { done <- err })
	for {
		select {
		case err := <-done:
			c.nesting = watch
			return err
		case <-watch.alarm:
			c.checkNesting(&watch)
		}
	}
}
