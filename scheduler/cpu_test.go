package scheduler_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/scheduler"
)

func sumOfSines(_ context.Context, _ *dispatcher.Batch, s generator.Span) (sum float64, _ error) {
	for i := s.Lo; i < s.Hi; i++ {
		sum += math.Sin(float64(i % 1024))
	}
	return sum, nil
}

// BenchmarkAdaptiveOnTheCPU compares repeated runs with the best of a range of fixed batch sizes.
// The schedulers take turns in random order, so that a change in the machine's load reaches them all.
func BenchmarkAdaptiveOnTheCPU(b *testing.B) {
	cpu, err := device.Open("cpu")
	if err != nil {
		b.Fatal(err)
	}
	for _, items := range []int{100, 10_000, 2_000_000} {
		b.Run(fmt.Sprint(items, "items"), func(b *testing.B) {
			schedulers := []scheduler.WorkScheduler{scheduler.Adaptive(cpu)}
			for parts := 1; parts <= min(items, 512); parts *= 4 {
				schedulers = append(schedulers, scheduler.Simple(cpu[0], (items+parts-1)/parts))
			}
			var ds []*dispatcher.WorkDispatcher[generator.Span, float64]
			for _, s := range schedulers {
				d, err := dispatcher.New(s, sumOfSines)
				if err != nil {
					b.Fatal(err)
				}
				defer d.Close()
				ds = append(ds, d)
			}
			spent := make([]time.Duration, len(ds))
			rng := rand.New(rand.NewPCG(1, 1))
			for b.Loop() {
				for _, i := range rng.Perm(len(ds)) {
					start := time.Now()
					if err := ds[i].Each(b.Context(), generator.Range(0, items)); err != nil {
						b.Fatal(err)
					}
					spent[i] += time.Since(start)
				}
			}
			b.Log("Adaptive, then ever smaller fixed batches:", spent)
			b.ReportMetric(float64(spent[0])/float64(slices.Min(spent[1:])), "adaptive/best-fixed")
		})
	}
}
