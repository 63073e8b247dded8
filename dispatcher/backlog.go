package dispatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/fanfold/fanfold/scheduler"
)

// A task is a batch, a piece of one, or several that were generated in bulk, on its way to a lane.
type task[I any] struct {
	work        I
	offset, len int
	batch       int // its number in the run
	batchLen    int // the items of that batch, which is more than len in a piece
	device      int
	splitSize   int // if generated in bulk, the size of its batches; otherwise 0
	maxLoad     int // the load at which the policy chose the device
	placement   scheduler.Placement
	generate    time.Duration // what the generator took, if observed
	history     history
}

// A backlog holds the tasks of a run that have no lane yet.
type backlog[I any] struct {
	waiting  int
	queues   []ring[task[I]] // by device
	unplaced []task[I]       // retries and pieces, whose device is chosen when they start
}

func (r *run[I, O]) enqueue(t *task[I]) {
	if r.queues == nil {
		r.queues = make([]ring[task[I]], len(r.d.devices))
	}
	r.queues[t.device].push(*t)
	r.waiting++
}

func (r *run[I, O]) addUnplaced(t task[I]) {
	r.unplaced = append(r.unplaced, t)
	r.waiting++
}

func (r *run[I, O]) dropBacklog() {
	for _, t := range r.unplaced {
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
	r.startUnplaced()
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
		if front.splitSize > 0 && r.held >= d.window {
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
	front := queue.front()
	if front.splitSize > 0 {
		r.held++
	}
	if front.splitSize == 0 || front.len <= front.splitSize {
		if front.splitSize > 0 {
			front.batchLen = front.len
		}
		r.waiting--
		return queue.pop()
	}
	t := *front
	t.work, front.work = r.splitter.Split(front.work, front.splitSize)
	t.len, t.batchLen = front.splitSize, front.splitSize
	front.offset, front.len, front.batch, front.generate = front.offset+t.len, front.len-t.len, front.batch+1, 0
	return t
}

// evacuate moves the queue of a retired device to the others.
func (r *run[I, O]) evacuate(dev int) {
	for !r.state.stopped() && !r.queues[dev].empty() {
		t := r.queues[dev].pop()
		r.waiting--
		r.addUnplaced(t)
		r.checkPinnedDevice(&t)
	}
}

// checkPinnedDevice ends the run if a task can only run on a device that is retired.
func (r *run[I, O]) checkPinnedDevice(t *task[I]) {
	if pinned := &r.d.devices[t.device]; t.placement == scheduler.Pinned && r.d.states[t.device].Retired {
		r.fail(newBatchError(StageSchedule, pinned.device, t.offset, t.len,
			fmt.Errorf("these items are pinned to a device that is out of use: %w", pinned.lastErr)))
	}
}

func (r *run[I, O]) startUnplaced() {
	if len(r.unplaced) == 0 {
		return
	}
	now := time.Since(r.d.epoch)
	for i := 0; i < len(r.unplaced) && r.granted == nil; {
		t := r.unplaced[i]
		r.checkPinnedDevice(&t)
		if r.state.stopped() {
			return
		}
		if t.history.notBefore > now {
			i++
			continue
		}
		t.history.exclusive = t.history.exclusive && !r.d.states[t.device].Retired
		if t.history.exclusive {
			t.device = r.d.deviceForExclusive(&t)
		} else {
			t.device = r.d.deviceForRetry(&t)
		}
		if t.device < 0 {
			i++
			continue
		}
		r.unplaced = slices.Delete(r.unplaced, i, i+1)
		r.waiting--
		r.fit(&t)
		if r.state.stopped() {
			return
		}
		if t.history.exclusive {
			r.startExclusive(&t)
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
		r.addUnplaced(rest)
	}
}
