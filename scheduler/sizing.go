package scheduler

import "math"

const (
	// With time t left and a fixed cost f, a batch lasts taper*sqrt(t*f): what more batches lose
	// to overhead then balances what longer ones lose when they are mispredicted.
	taper = 3
	// After a batch has overrun its prediction, batches shorten until margin such overruns fit in the
	// time left. For that, taper may fall to slowTaper on the slowest lanes and fastTaper on the fastest.
	margin               = 1.5
	slowTaper, fastTaper = 0.6, 1.2
	// Once a lane's share of what is left takes under tailFixed fixed costs, it runs as one batch.
	tailFixed = 4
)

// size is the number of items for the next batch of d. It is worked out as a length of time.
func (f *forecast) size(d *deviceModel, left float64, known bool) int {
	if !d.timed() {
		return 1
	}
	// A slow lane's overhead wastes less of the machine, but its overrun delays the run as much.
	relativeRate := min(1, d.laneRate/f.topRate)
	fixed, share := d.fixed*relativeRate, f.end-d.fixed
	slack := f.end
	if !known {
		slack /= 16 // the run may end at any time
	}

	var t float64
	if d.slopeKnown {
		balance := math.Sqrt(f.end * max(fixed, minFixed))
		cautious := max(share/(margin*f.overrun), balance*(slowTaper+relativeRate*(fastTaper-slowTaper)))
		t = min(d.steadyTime, share/2, taper*balance, cautious)
	} else {
		t = min(slack/2, max(d.steadyTime, 4*d.perItem)) // the fixed cost may be all of the time so far
	}
	if known && share < tailFixed*fixed {
		t = share
	} else {
		t = max(t, min(tailFixed*fixed/2, d.steadyTime))
	}
	t = max(t, min(f.shortest, share/2))
	if known && f.unmeasured {
		t = min(t, left/float64(f.lanes)*d.perItem) // leave the others their part
	}
	return d.probe(d.itemsIn(max(t, minBatchTime)), slack)
}
