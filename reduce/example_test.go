package reduce_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/reduce"
	"github.com/fanfold/fanfold/scheduler"
)

// Each batch returns the moments of its items, and Fold merges them as they come.
func Example() {
	devices, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer devices[0].Close()
	d, err := dispatcher.New(scheduler.Simple(devices[0], 3),
		func(_ context.Context, _ *dispatcher.Batch, xs []float64) (*reduce.Moments, error) {
			return reduce.MomentsOf(xs), nil
		})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	items := generator.Slice([]float64{2, 4, 4, 4, 5, 5, 7, 9})
	m, err := dispatcher.Fold(context.Background(), d, items, nil, reduce.Merge)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d items, mean %.1f, variance %.1f, standard error %.2f\n", m.Count(), m.Mean(), m.Variance(), m.StandardError())
	// Output: 8 items, mean 5.0, variance 4.0, standard error 0.76
}

func ExampleExactSum() {
	xs := []float64{1e100, 1, -1e100}
	plain, _ := reduce.Sum(xs)
	fmt.Println(plain, reduce.ExactSumOf(xs).Value())
	// Output: 0 1
}

func ExampleHistogram() {
	h, err := reduce.NewHistogram(0, 1, 4)
	if err != nil {
		log.Fatal(err)
	}
	h.Add(0.1, 0.25, 0.3, 1, 7, math.NaN())
	fmt.Println(h.Below(), h.Counts(), h.Above(), h.NaNs())
	// Output: 0 [1 2 0 1] 1 1
}
