package tally

import "github.com/fanfold/fanfold/internal/elem"

// exactSum is a sum of float32 or float64 that keeps a kernel's terms as digits, and rounds once.
// Without a kernel it is a primitive sum.
func exactSum(t elem.Type, n int) (Layout, bool) {
	l, _ := primitive(elem.Sum)(t, n)
	l.Exact = true
	l.finalise = func(totals Totals, dst []byte) { totals.Sum.Round(t, dst) }
	return l, t == elem.Float32 || t == elem.Float64
}
