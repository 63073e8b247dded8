package dispatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/fanfold/fanfold/scheduler"
)

// A task is a batch, a piece of one, or a span of several, on its way to a lane.
type task[I any] struct {
	work        I
	offset, len int
	batch       int // its number in the run
	whole       int // the items of that batch; more than len in a piece
	device      int
	cut         int // in a span, the size of its batches
	maxLoad     int // the load at which the policy chose the device
	placement   scheduler.Placement
	generate    time.Duration
	history     history
}

// A backlog holds the tasks of a run that have no lane yet.
type backlog[I any] struct {
	waiting int
	queues  []ring[task[I]] // by device
	loose   []task[I]       // retries, and others whose device is chosen when they start
}

func (r *run[I, O]) enqueue(t *task[I]) {
	if r.queues == nil {
		r.queues = make([]ring[task[I]], len(r.d.devices))
	}
	r.queues[t.device].push(*t)
	r.waiting++
}

func (r *run[I, O]) addLoose(t task[I]) {
	r.loose = append(r.loose, t)
	r.waiting++
}

func (r *run[I, O]) dropBacklog() {
	for _, t := range r.loose {
		if t.history.alarm != nil {
			t.history.alarm.Stop()
		}
	}
	r.backlog = backlog[I]{}
}

// startBacklogs gives waiting tasks their turn ahead of new ones.
func (d *WorkDispatcher[I, O]) startBacklogs() {
	if len(d.withheld) > 0 {
		d.endWithholding()
	}
	first := d.turn
	for i := range d.runs {
		if len(d.runs) > 1 {
			i = (i + first) % len(d.runs)
		}
		r := d.runs[i]
		if r.waiting == 0 {
			continue
		}
		if started := r.startBacklog(); started && len(d.runs) > 1 {
			d.turn = i + 1
		}
	}
}

// startBacklog starts the run's waiting tasks that have a lane now, and reports whether there were
// any. In sync mode it starts one at most.
func (r *run[I, O]) startBacklog() (started bool) {
	if r.ctx.Err() != nil {
		r.noticeCancellation()
	}
	if r.waiting > 0 {
		r.freeFetchLane()
	}
	before := r.active
	for dev := 0; dev < len(r.queues); dev++ {
		if r.d.states[dev].Retired {
			r.evacuate(dev)
		}
	}
	r.startLoose()
	for dev := 0; dev < len(r.queues); dev++ {
		r.startQueued(dev)
	}
	return r.active > before
}

func (r *run[I, O]) startQueued(dev int) {
	d := r.d
	for !r.state.stopped() && r.granted == nil && d.states[dev].Idle > 0 && !r.queues[dev].empty() {
		front := r.queues[dev].front()
		if front.placement == scheduler.AnyIdle && !d.sync && d.states[dev].Load > front.maxLoad {
			// Other batches arrived while this one was generated. Starting it now could exceed the
			// capacity that the policy keeps to, and letting more in could starve it.
			d.withhold(dev)
			return
		}
		if front.cut > 0 && r.held >= d.window {
			return
		}
		t := r.takeBatch(&r.queues[dev])
		r.fit(&t)
		if !r.state.stopped() {
			r.start(&t)
		}
	}
}

// takeBatch removes one batch from the front of a queue.
func (r *run[I, O]) takeBatch(queue *ring[task[I]]) task[I] {
	span := queue.front()
	if span.cut > 0 {
		r.held++
	}
	if span.cut == 0 || span.len <= span.cut {
		if span.cut > 0 {
			span.whole = span.len
		}
		r.waiting--
		return queue.pop()
	}
	t := *span
	t.work, span.work = r.splitter.Split(span.work, span.cut)
	t.len, t.whole = span.cut, span.cut
	span.offset, span.len, span.batch, span.generate = span.offset+t.len, span.len-t.len, span.batch+1, 0
	return t
}

// evacuate moves the queue of a retired device to the others.
func (r *run[I, O]) evacuate(dev int) {
	for !r.state.stopped() && !r.queues[dev].empty() {
		t := r.queues[dev].pop()
		r.waiting--
		r.addLoose(t)
		r.checkHome(&t)
	}
}

// checkHome ends the run if a task can only run on a device that is retired.
func (r *run[I, O]) checkHome(t *task[I]) {
	if home := &r.d.devices[t.device]; t.placement == scheduler.Pinned && r.d.states[t.device].Retired {
		r.fail(newBatchError(StageSchedule, home.device, t.offset, t.len,
			fmt.Errorf("these items are pinned to a device that is out of use: %w", home.lastErr)))
	}
}

func (r *run[I, O]) startLoose() {
	if len(r.loose) == 0 {
		return
	}
	now := time.Since(r.d.epoch)
	for i := 0; i < len(r.loose) && r.granted == nil; {
		t := r.loose[i]
		r.checkHome(&t)
		if r.state.stopped() {
			return
		}
		if t.history.notBefore > now {
			i++
			continue
		}
		t.history.alone = t.history.alone && !r.d.states[t.device].Retired
		if t.history.alone {
			t.device = r.d.deviceToItself(&t)
		} else {
			t.device = r.d.deviceForRetry(&t)
		}
		if t.device < 0 {
			i++
			continue
		}
		r.loose = slices.Delete(r.loose, i, i+1)
		r.waiting--
		r.fit(&t)
		if r.state.stopped() {
			return
		}
		if t.history.alone {
			r.startAlone(&t)
		} else {
			r.start(&t)
		}
	}
}

// fit cuts a task down to what its device is known to hold, and leaves the rest waiting.
func (r *run[I, O]) fit(t *task[I]) {
	if limit := r.d.states[t.device].MaxBatch; limit > 0 && t.len > limit && r.splitter != nil {
		r.splitOff(t, limit)
	}
}

// splitOff leaves t its first n items, and has the others wait.
func (r *run[I, O]) splitOff(t *task[I], n int) {
	rest := *t
	rest.offset, rest.len, rest.generate = t.offset+n, t.len-n, 0
	returned := r.guarded(StageGenerate, func() { t.work, rest.work = r.splitter.Split(t.work, n) })
	if returned {
		t.len = n
		r.addLoose(rest)
	}
}
