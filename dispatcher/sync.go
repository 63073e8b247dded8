package dispatcher

import (
	"math"
	"time"

	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/scheduler"
)

// step moves a run on in sync mode, where the caller does what lanes otherwise would: it runs one
// batch, or calls the generator, or waits for a lane or for a retry to fall due.
func (c *caller[I, O]) step() {
	w, due, blocked := c.choose()
	switch {
	case w != nil:
		w.executeInline()
	case c.fetch != fetchNone:
		c.fetchHere()
	case blocked && due > 0:
		alarm := time.NewTimer(due)
		defer alarm.Stop()
		c.sleep(alarm.C)
	case blocked:
		c.sleep(nil)
	}
}

// choose takes a lane for a waiting task, or else plans a fetch. due is the time to the next retry.
func (r *run[I, O]) choose() (w *worker[I, O], due time.Duration, blocked bool) {
	d := r.d
	d.lock()
	defer d.unlock()
	switch {
	case r.granted != nil: // another caller has passed its lane on
	case r.waiting == 0 && r.inMemory:
		r.advance()
	case r.waiting == 0:
		r.planned = plan{}
		r.plan(&r.planned, 0)
		if r.planned.size > 0 {
			r.fetch = fetchOffLane
		}
	default:
		// The clock is read first, so that a retry cannot fall due unseen by both.
		due = r.untilNextRetry()
		r.startBacklog()
	}
	w, r.granted = r.granted, nil
	if w != nil && w.goroutine.Load() != guard.Goroutine() {
		w.goroutine.Store(guard.Goroutine())
	}
	return w, due, r.waiting > 0
}

// untilNextRetry is the time until the first backoff ends, or 0 if none is running.
func (r *run[I, O]) untilNextRetry() time.Duration {
	now, first := time.Since(r.d.epoch), time.Duration(math.MaxInt64)
	for _, t := range r.unplaced {
		if t.history.notBefore > now {
			first = min(first, t.history.notBefore-now)
		}
	}
	if first == math.MaxInt64 {
		return 0
	}
	return first
}

func (w *worker[I, O]) executeInline() {
	d := w.d
	defer func() {
		w.lane.Leave()
		d.lock()
		defer d.unlock()
		if len(d.runs) == 1 {
			w.settle()
			return
		}
		d.requestSchedule()
		w.settle()
		d.startBacklogs() // or this caller would be back for the lane before the others woke
	}()
	if err := w.lane.Enter(); err != nil {
		w.failure = w.batchError(d.firstStage, err)
		return
	}
	w.execute()
}

// viewForSync hides the load that other callers put on the devices.
func (d *WorkDispatcher[I, O]) viewForSync() []scheduler.DeviceState {
	for i, state := range d.states {
		d.syncView[i] = scheduler.DeviceState{Lanes: 1, Idle: 1, MaxBatch: state.MaxBatch, Retired: state.Retired}
		if state.Retired {
			d.syncView[i].Idle = 0
		}
	}
	return d.syncView
}
