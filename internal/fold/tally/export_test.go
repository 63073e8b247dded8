package tally

import "github.com/fanfold/fanfold/internal/elem"

// Two kinds whose results differ from their planes in length or type, to test that nothing assumes otherwise.
func init() { kinds = append(kinds, kind{"ratio", ratio}, kind{"low word", lowWord}) }

// ratio has two exact sums for each element, and divides them.
func ratio(t elem.Type, n int) (Layout, bool) {
	return Layout{Op: elem.Sum, Type: elem.Float64, Bins: 2 * n, Exact: true, ResultType: t, ResultLen: n,
		finalise: func(totals Totals, dst []byte) {
			sums := make([]float64, 2*n)
			totals.Sum.Round(elem.Float64, elem.Bytes(sums))
			for i := range n {
				elem.View[float64](dst)[i] = sums[2*i] / sums[2*i+1]
			}
		}}, t == elem.Float64
}

// lowWord gives the low half of the least uint64, as an argmin of packed values and indexes would.
func lowWord(_ elem.Type, n int) (Layout, bool) {
	return Layout{Op: elem.Min, Type: elem.Uint64, Bins: n, ResultType: elem.Int32, ResultLen: n,
		finalise: func(totals Totals, dst []byte) {
			for i, packed := range elem.View[uint64](totals.Bins) {
				elem.View[int32](dst)[i] = int32(packed)
			}
		}}, true
}
