package tally

import (
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/vec"
)

// Totals are a tally's planes in host memory, not yet finalised. At most one field is set, and the
// zero value holds nothing.
type Totals struct {
	Bins []byte     // the plain plane
	Sum  *exact.Sum // all the planes of an Exact layout
}

// Add combines more into totals. They may keep its memory, unless both are plain bins.
func (l Layout) Add(totals *Totals, more Totals) {
	switch {
	case more.Sum != nil:
		if totals.Sum == nil { // a checkpoint of version 1 has plain sums
			*totals = Totals{Sum: &exact.Sum{Len: l.Bins, Rest: l.float64s(totals.Bins)}}
		}
		totals.Sum.Add(more.Sum)
	case totals.Bins == nil:
		totals.Bins = more.Bins
	default:
		vec.Reduce(l.Op, l.Type, [][]byte{totals.Bins}, [][]byte{totals.Bins, more.Bins})
	}
}

func (l Layout) float64s(bins []byte) []float64 {
	if l.Type == elem.Float64 || bins == nil {
		return elem.View[float64](bins)
	}
	wide := make([]float64, l.Bins)
	for i, x := range elem.View[float32](bins) {
		wide[i] = float64(x)
	}
	return wide
}

// Result finalises totals. It may return their own memory.
func (l Layout) Result(totals Totals) []byte {
	if l.plainIsResult && totals.Sum == nil {
		return totals.Bins
	}
	result := make([]byte, l.ResultBytes())
	l.finalise(totals, result)
	return result
}
