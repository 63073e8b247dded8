package reduce_test

import (
	"encoding"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/fanfold/fanfold/reduce"
)

// Release d727512 encoded these. The float64 terms were 1e15, 0.1, -1e15, 3, 1e-30 and -0.25, and the
// float32 ones 2^24, 1, 1, 1e-20, -0.5 and 3; rows took them in pairs. Adding to a sum brings out the
// bits that rounding hides.
func TestReleasedAccumulatorsOpenWhole(t *testing.T) {
	var (
		sum64     reduce.ExactSum[float64]
		sum32     reduce.ExactSum[float32]
		sums64    reduce.ElementSums[float64]
		sums32    reduce.ElementSums[float32]
		moments   reduce.Moments               // of 1e15 plus 1, 2, 3 and 6
		elements  reduce.ElementMoments[int32] // of the rows {0, 0}, {2, -4} and {4, -16}
		histogram reduce.Histogram             // of the float64 terms and a NaN
		saved     map[string][]byte
	)
	text, err := os.ReadFile("testdata/released/accumulators.json")
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		t.Fatal(err)
	}
	for name, a := range map[string]encoding.BinaryUnmarshaler{
		"ExactSum64": &sum64, "ExactSum32": &sum32, "ElementSums64": &sums64, "ElementSums32": &sums32,
		"Moments": &moments, "ElementMoments": &elements, "Histogram": &histogram,
	} {
		if err := a.UnmarshalBinary(saved[name]); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	sum64.Add(-0.1, -2.75)
	sum32.Add(-1<<24, -4.5)
	if sums64.Add([]float64{0, -2.75}) != nil || sums32.Add([]float32{-1 << 24, -4}) != nil {
		t.Fatal("the rows changed their length")
	}
	for want, got := range map[string]string{
		"1e-30 1e-20":                fmt.Sprint(sum64.Value(), sum32.Value()),
		"[1e-30 0.1] [0.5 1e-20]":    fmt.Sprint(sums64.Values(), sums32.Values()),
		"4 3 3.5":                    fmt.Sprint(moments.Count(), moments.Mean()-1e15, moments.Variance()),
		"2 3 2 4 -6.667":             fmt.Sprintf("%d %d %g %g %.4g", elements.Len(), elements.At(1).Count(), elements.At(0).Mean(), elements.At(0).SampleVariance(), elements.At(1).Mean()),
		"[-1 0 0.5 3] [1 2 1] 1 1 1": fmt.Sprint(histogram.Edges(), histogram.Counts(), histogram.Below(), histogram.Above(), histogram.NaNs()),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
