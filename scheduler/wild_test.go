package scheduler

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// Timings here follow no model: a coarse clock gives zeros, and a suspended machine gives hours.
func TestAdaptiveKeepsTheContractUnderAnyTimings(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 2))
		pause := func() time.Duration {
			return time.Duration(rng.IntN(3)) * time.Duration(math.Pow(10, 13*rng.Float64()))
		}
		shared, states := make([]bool, 1+rng.IntN(4)), []DeviceState{}
		for i := range shared {
			lanes := 1 + rng.IntN(3)
			shared[i], states = rng.IntN(2) == 0, append(states, DeviceState{Lanes: lanes, Idle: lanes})
		}
		p, r := newAdaptive(shared), Request{Devices: states}
		var running []Dispatch
		for step := range 400 {
			if r.Now += pause(); r.Offset >= r.Total || rng.IntN(50) == 0 {
				r.Offset, r.Total, r.Window = 0, []int{-1, 1, 1000, math.MaxInt}[rng.IntN(4)], rng.IntN(5)
			}
			if slices.ContainsFunc(states, func(s DeviceState) bool { return s.Idle > 0 }) && (len(running) == 0 || rng.IntN(3) > 0) {
				a, err := p.Assign(r)
				if err != nil || a.Wait && len(running) == 0 || !a.Wait && (a.Size < 1 || states[a.Device].Idle == 0) {
					t.Fatalf("seed %d, step %d: %+v, %v for %+v", seed, step, a, err, r)
				}
				if !a.Wait {
					b := Dispatch{Device: a.Device, Items: a.Size, Now: r.Now}
					for slices.ContainsFunc(running, func(o Dispatch) bool { return o.Device == b.Device && o.Lane == b.Lane }) {
						b.Lane++
					}
					p.Dispatched(b)
					running, r.Offset = append(running, b), r.Offset+b.Items
					states[b.Device].Idle--
					continue
				}
			}
			i := rng.IntN(len(running))
			b := running[i]
			running = slices.Delete(running, i, i+1)
			states[b.Device].Idle++
			p.Completed(Completion{Device: b.Device, Lane: b.Lane, Items: b.Items, Elapsed: r.Now - b.Now, Now: r.Now, Failed: rng.IntN(20) == 0})
		}
	}
}
