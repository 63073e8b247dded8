package bench

import (
	"math"
	"math/bits"
	"time"

	"gonum.org/v1/gonum/mathext"
)

// quantile interpolates in a sorted list that is not empty.
func quantile(sorted []float64, q float64) float64 {
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	lo := int(whole)
	return sorted[lo] + fraction*(sorted[min(lo+1, len(sorted)-1)]-sorted[lo])
}

// trimmed returns the mean of a sorted list without its highest and lowest fifths, that mean's
// variance, and the number of values kept.
func trimmed(sorted []float64) (mean, variance, kept float64) {
	cut := len(sorted) / 5
	middle := sorted[cut : len(sorted)-cut]
	for _, x := range middle {
		mean += x
	}
	low, high := middle[0], middle[len(middle)-1]
	winsorisedMean := (mean + float64(cut)*(low+high)) / float64(len(sorted))
	for _, x := range sorted {
		d := min(max(x, low), high) - winsorisedMean
		variance += d * d
	}
	kept = float64(len(middle))
	return mean / kept, variance / (kept * (kept - 1)), kept
}

// yuenPValue is the one-sided p-value of Yuen's test for two sorted lists of three or more: how
// often noise alone would put their trimmed means this far apart. Trimming keeps one disturbed
// sample from hiding a change, and unlike a rank test this can reach a small p with few samples.
func yuenPValue(a, b []float64) float64 {
	meanA, varA, nA := trimmed(a)
	meanB, varB, nB := trimmed(b)
	variance, gap := varA+varB, meanA-meanB
	if gap == 0 {
		return 0.5
	}
	if variance == 0 {
		return 0
	}
	shareA, shareB := varA/variance, varB/variance
	freedom := 1 / (shareA*shareA/(nA-1) + shareB*shareB/(nB-1))
	return mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+gap*gap/variance)) / 2
}

// A histogram counts durations in buckets that are at most 1/32 as wide as their values.
type histogram struct {
	counts  []int64 // grows to the longest duration, and so to at most 1,888 buckets
	total   int64
	longest time.Duration
}

const subBucketBits = 5

func (h *histogram) add(d time.Duration) {
	ns := uint64(max(d, 0))
	shift := max(bits.Len64(ns)-subBucketBits-1, 0)
	h.addTo(shift<<subBucketBits+int(ns>>shift), 1)
	h.longest = max(h.longest, d)
}

func (h *histogram) addTo(bucket int, n int64) {
	if bucket >= len(h.counts) {
		h.counts = append(h.counts, make([]int64, bucket+1-len(h.counts))...)
	}
	h.counts[bucket] += n
	h.total += n
}

func (h *histogram) merge(other *histogram) {
	for bucket, n := range other.counts {
		h.addTo(bucket, n)
	}
	h.longest = max(h.longest, other.longest)
}

// percentile returns the middle of the bucket that holds it.
func (h *histogram) percentile(p float64) time.Duration {
	rank := int64(math.Ceil(p / 100 * float64(h.total)))
	for bucket, n := range h.counts {
		if rank -= n; rank <= 0 {
			shift := max(bucket>>subBucketBits-1, 0)
			low := time.Duration(bucket-shift<<subBucketBits) << shift
			return min(low+time.Duration(1)<<shift/2, h.longest)
		}
	}
	return 0
}
