package reduce

import (
	"fmt"
	"slices"
)

// maxBins keeps a mistaken bin count from exhausting memory.
const maxBins = 1 << 26

// Histogram counts values in bins. Bin i holds edge i up to but not including
// edge i+1; the last bin includes its upper edge too, as in NumPy. No value is
// dropped: the others are counted by Below, Above and NaNs.
//
// The zero value has no bins, and takes those of the first histogram merged
// into it. Values added to it before then count as Above, and make that merge fail.
type Histogram struct {
	edges              []float64 // shared, and never changed
	counts             []int64
	below, above, nans int64
}

// NewHistogram returns a histogram with 1 to 2^26 bins of equal width from lo to hi.
func NewHistogram(lo, hi float64, bins int) (*Histogram, error) {
	if bins < 1 || bins > maxBins {
		return nil, fmt.Errorf("reduce: a histogram needs 1 to %d bins, not %d", maxBins, bins)
	}
	if lo >= hi || !isFinite(hi-lo) {
		return nil, fmt.Errorf("reduce: a histogram needs a finite, increasing range, not %v to %v", lo, hi)
	}
	edges, width := make([]float64, bins+1), (hi-lo)/float64(bins)
	for i := range edges {
		edges[i] = lo + float64(float64(i)*width) // the conversion forbids fusing, so edges are the same everywhere
	}
	edges[bins] = hi
	return newHistogram(edges)
}

// NewHistogramEdges returns a histogram with a bin between each two edges. The
// edges must increase, and the outer ones may be infinite.
func NewHistogramEdges(edges []float64) (*Histogram, error) {
	if len(edges) < 2 {
		return nil, fmt.Errorf("reduce: a histogram needs at least 2 edges, not %d", len(edges))
	}
	return newHistogram(slices.Clone(edges))
}

func newHistogram(edges []float64) (*Histogram, error) {
	for i, edge := range edges[1:] {
		if !(edge > edges[i]) {
			return nil, fmt.Errorf("reduce: histogram bin %d, from %v to %v, has no width", i, edges[i], edge)
		}
	}
	return &Histogram{edges: edges, counts: make([]int64, len(edges)-1)}, nil
}

// Blank returns an empty histogram with the same bins. Batches may call it
// concurrently on a histogram that nothing changes.
func (h *Histogram) Blank() *Histogram {
	return &Histogram{edges: h.edges, counts: make([]int64, len(h.counts))}
}

// Add counts xs.
func (h *Histogram) Add(xs ...float64) {
	bins := len(h.counts)
	if bins == 0 {
		h.above += int64(len(xs))
		return
	}
	lo, hi := h.edges[0], h.edges[bins]
	scale := float64(bins) / (hi - lo)
	for _, x := range xs {
		switch {
		case x < lo:
			h.below++
		case x > hi:
			h.above++
		case x != x:
			h.nans++
		default:
			// Guess that the bins are even, and let the edges decide.
			i := int((x - lo) * scale)
			if i < 0 || i >= bins || x < h.edges[i] || x >= h.edges[i+1] {
				i = h.search(x)
			}
			h.counts[i]++
		}
	}
}

func (h *Histogram) search(x float64) int {
	i, onEdge := slices.BinarySearch(h.edges[:len(h.counts)], x)
	if onEdge {
		return i
	}
	return i - 1
}

// Merge adds the counts of other, which must have the same bins.
func (h *Histogram) Merge(other *Histogram) error {
	switch {
	case other.edges == nil && other.above == 0:
		return nil
	case h.edges == nil && h.above == 0:
		*h = *other.Blank()
	case len(h.counts) != len(other.counts):
		return fmt.Errorf("%w: a histogram has %d bins, but the accumulator has %d", ErrMismatch, len(other.counts), len(h.counts))
	}
	for i, edge := range other.edges {
		if edge != h.edges[i] {
			return fmt.Errorf("%w: a histogram has edge %d at %v, but the accumulator at %v", ErrMismatch, i, edge, h.edges[i])
		}
	}
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.below += other.below
	h.above += other.above
	h.nans += other.nans
	return nil
}

// Counts returns a copy of the count in each bin.
func (h *Histogram) Counts() []int64 { return slices.Clone(h.counts) }

// Edges returns a copy of the edges, one more than there are bins.
func (h *Histogram) Edges() []float64 { return slices.Clone(h.edges) }

// Below returns how many values were less than the first edge.
func (h *Histogram) Below() int64 { return h.below }

// Above returns how many values were greater than the last edge.
func (h *Histogram) Above() int64 { return h.above }

// NaNs returns how many values were NaN.
func (h *Histogram) NaNs() int64 { return h.nans }
