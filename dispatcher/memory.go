package dispatcher

import "slices"

// makeRoom deals with a task that ran out of memory. It reports whether the task is on its way
// again, without using up a retry.
func (r *run[I, O]) makeRoom(t *task[I]) bool {
	if r.splitter != nil && r.d.crowdedOut(t) {
		t.history.exclusive = true
		r.addUnplaced(*t)
		return true
	}
	r.d.shrink(t)
	if t.len == 1 || r.splitter == nil {
		return false
	}
	r.splitOff(t, (t.len+1)/2)
	if !r.state.stopped() {
		r.addUnplaced(*t)
	}
	return true
}

// crowdedOut reports whether the other lanes of its device, rather than its size, may be why a
// task ran out of memory: it is within one lane's share of the items that do fit.
func (d *WorkDispatcher[I, O]) crowdedOut(t *task[I]) bool {
	state := &d.states[t.device]
	return !d.sync && !t.history.exclusive && state.Lanes > 1 && t.len <= max(1, state.Load/state.Lanes)
}

// shrink keeps a device's batches below one that ran out of memory. If a single item did, size is
// not the trouble, and the halving that led there is taken back.
func (d *WorkDispatcher[I, O]) shrink(t *task[I]) {
	limit := &d.states[t.device].MaxBatch
	switch half := (t.len + 1) / 2; {
	case t.len == 1 && *limit > 0:
		*limit = max(*limit, t.batchLen/2)
	case t.len > 1 && (*limit == 0 || half < *limit):
		*limit = half
	}
}

// deviceForExclusive returns the task's device once nothing runs there, and until then -1, keeping
// new batches away.
func (d *WorkDispatcher[I, O]) deviceForExclusive(t *task[I]) int {
	if state := &d.states[t.device]; state.Load > 0 || state.Idle == 0 {
		d.withhold(t.device)
		return -1
	}
	return t.device
}

func (r *run[I, O]) startExclusive(t *task[I]) {
	defer r.d.withhold(t.device) // also after a policy's Goexit
	r.d.devices[t.device].exclusive = true
	r.start(t)
}

// withhold hides a device's idle lanes until the next call of schedule.
func (d *WorkDispatcher[I, O]) withhold(dev int) {
	d.showIdle(dev, false)
	d.withheld = append(d.withheld, dev)
}

// endWithholding shows the hidden lanes again, except beside a batch that runs alone.
func (d *WorkDispatcher[I, O]) endWithholding() {
	kept := d.withheld[:0]
	for _, dev := range d.withheld {
		if !d.devices[dev].exclusive {
			d.showIdle(dev, true)
		} else if !slices.Contains(kept, dev) {
			kept = append(kept, dev)
		}
	}
	d.withheld = kept
}
