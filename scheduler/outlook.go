package scheduler

import "math"

// An outlook is what Adaptive expects of the rest of a run. Times are nanoseconds from now.
type outlook struct {
	now float64
	// overrun is how many times longer than predicted a batch may take.
	overrun float64
	// topRate is the rate of the fastest lane.
	topRate float64
	// end is when the run would finish if the devices shared what is left perfectly.
	end float64
	// quickest is the device that can finish one more item first, at time soonest.
	quickest *learner
	soonest  float64

	lanes      int  // on devices in service
	unmeasured bool // some of them have an unknown speed

	// longest is the longest batch that the window can outlast. Shortest is the shortest that does
	// not fill the window while the longest one in use runs.
	longest, shortest float64
}

func (o *outlook) survey(ds []learner, r *Request, left float64) {
	o.now, o.soonest, o.longest = float64(r.Now), math.Inf(1), math.Inf(1)
	var rate, lost, latest float64
	for i := range ds {
		d, state := &ds[i], &r.Devices[i]
		if state.Retired {
			continue
		}
		if d.width != state.Lanes || d.maxBatch != state.MaxBatch {
			d.resize(state.Lanes, state.MaxBatch)
		}
		o.lanes += d.width
		o.unmeasured = o.unmeasured || !d.warm
		if !d.dependable(o.now) {
			continue
		}
		width := float64(d.width)
		backlog := d.backlog(o.now)
		if backlog < 0 {
			backlog = 0
		}
		if d.laneRate > o.topRate {
			o.topRate = d.laneRate
		}
		rate += width * d.laneRate
		lost += (backlog + width*d.fixed) * d.laneRate
		next := d.time(1)
		if next > latest {
			latest = next
		}
		if state.Idle == 0 {
			if d.running == 0 {
				continue // Its lanes are held by something that will not report a completion.
			}
			next += backlog / width
		}
		if next < o.soonest {
			o.quickest, o.soonest = d, next
		}
	}
	if rate == 0 {
		o.end = math.Inf(1)
		return
	}
	o.end = (left + lost) / rate
	for range 2 {
		if latest <= o.end {
			break
		}
		latest = o.dropLate(ds, r, left)
	}
	if r.Window > 0 {
		o.fitWindow(ds, r)
	}
}

// dependable reports whether the device can be counted on for a share of the work.
func (d *learner) dependable(now float64) bool { return d.timed() && d.failures == 0 && !d.stuck(now) }

// dropLate works out the end again without the devices that cannot finish an item by then.
// It returns the longest time for an item among the rest.
func (o *outlook) dropLate(ds []learner, r *Request, left float64) (latest float64) {
	var rate, lost float64
	for i := range ds {
		d := &ds[i]
		if r.Devices[i].Retired || !d.dependable(o.now) || d.time(1) > max(o.end, o.soonest) {
			continue
		}
		width := float64(d.width)
		rate += width * d.laneRate
		lost += (max(0, d.backlog(o.now)) + width*d.fixed) * d.laneRate
		latest = max(latest, d.time(1))
	}
	if rate > 0 {
		o.end = (left + lost) / rate
	}
	return latest
}

// fitWindow bounds the length of batches, so that the lanes with short ones do not use up the
// window and stall while a long one runs.
func (o *outlook) fitWindow(ds []learner, r *Request) {
	window := float64(r.Window)
	var leastPace, longestInUse float64 // batches a nanosecond, were all as large as they can be
	for i := range ds {
		if d := &ds[i]; d.warm && !r.Devices[i].Retired {
			leastPace += float64(d.width) / d.time(float64(d.largest()))
		}
	}
	o.longest = window / leastPace
	for i := range ds {
		if d := &ds[i]; d.warm && !r.Devices[i].Retired && d.time(1) <= o.longest {
			longestInUse = max(longestInUse, d.time(1), min(d.cruise, taper*math.Sqrt(o.end*d.fixed)))
		}
	}
	o.shortest = longestInUse * min(1, 3*float64(o.lanes)/window)
}

// holdsBack reports whether even one item on d would delay the run. It never holds back the
// quickest device, so work waits only for a batch that is running.
func (o *outlook) holdsBack(d *learner, known bool) bool {
	q := o.quickest
	if q == nil || d == q {
		return false
	}
	// An item may be dearer than average, which costs more on a slow device.
	t := d.time(1) + (o.overrun-1)*max(0, d.perItem-4*q.perItem)
	if t <= o.soonest {
		return false
	}
	return d.time(1) > o.longest || known && t > o.end+q.time(1)/2
}
