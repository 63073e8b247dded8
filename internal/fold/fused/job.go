// Package fused makes one pass over several sources into several destinations: on the host's
// cores, or as one kernel launch. Both follow the rules of package vec, and give the same bits.
package fused

import (
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
)

// A Pass says what to make of the sources.
type Pass struct {
	Op   elem.Op
	Type elem.Type
	// Unrounded has a kernel write the float32 accumulators of a half type, to one destination
	// that is twice as long as a source. It does not apply to Mean.
	Unrounded bool

	copies bool
}

// Copy is the pass that hands the bytes of one source to every destination.
var Copy = Pass{Type: elem.Uint8, copies: true}

// A Job is regions of one length. A destination may be one of the job's own sources, and overlaps
// nothing else in the jobs that run together.
type Job struct{ Dsts, Srcs []dev.Region }

// Bytes returns the length of each source.
func (j Job) Bytes() int { return j.Srcs[0].Len() }

// Slice returns the job for the bytes from lo up to hi.
func (j Job) Slice(lo, hi int) Job {
	parts := make([]dev.Region, 0, len(j.Dsts)+len(j.Srcs))
	for r := range j.Regions {
		parts = append(parts, r.Slice(lo, hi))
	}
	return Job{Srcs: parts[:len(j.Srcs)], Dsts: parts[len(j.Srcs):]}
}

// Regions yields the sources, then the destinations.
func (j Job) Regions(yield func(dev.Region) bool) {
	for _, regions := range [...][]dev.Region{j.Srcs, j.Dsts} {
		for _, r := range regions {
			if !yield(r) {
				return
			}
		}
	}
}
