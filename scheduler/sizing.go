package scheduler

import "math"

const (
	// With time t left and a fixed cost f, a batch lasts taper*sqrt(t*f): what more batches lose
	// to overhead then balances what longer ones lose when they are mispredicted.
	taper = 3
	// After an overrun, batches shorten until margin such overruns fit in the time left. The taper
	// may fall to slowTaper for that on the slowest lanes, and to fastTaper on the fastest.
	margin               = 1.5
	slowTaper, fastTaper = 0.6, 1.2
	// lastFixed is the number of fixed costs below which a lane's share is not worth halving.
	lastFixed = 4
)

// size is the number of items for the next batch of d. It is worked out as a length of time.
func (o *outlook) size(d *learner, left float64, known bool) int {
	if !d.timed() {
		return 1
	}
	// A slow lane's overhead wastes less of the machine, but its overrun delays the run as much.
	worth := min(1, d.laneRate/o.topRate)
	fixed, share := d.fixed*worth, o.end-d.fixed
	slack := o.end
	if !known {
		slack /= 16 // the run may end at any time
	}

	var t float64
	if d.sloped {
		balance := math.Sqrt(o.end * max(fixed, leastFixed))
		wary := max(share/(margin*o.overrun), balance*(slowTaper+worth*(fastTaper-slowTaper)))
		t = min(d.cruise, share/2, taper*balance, wary)
	} else {
		t = min(slack/2, max(d.cruise, 4*d.perItem)) // the fixed cost may be all of the time so far
	}
	if known && share < lastFixed*fixed {
		t = share
	} else {
		t = max(t, min(lastFixed*fixed/2, d.cruise))
	}
	t = max(t, min(o.shortest, share/2))
	if known && o.unmeasured {
		t = min(t, left/float64(o.lanes)*d.perItem) // leave the others their part
	}
	return d.probe(d.itemsIn(max(t, grain)), slack)
}
