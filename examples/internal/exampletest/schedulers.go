package exampletest

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/scheduler"
)

// A Workload sets an example up under a scheduler, and returns a function that runs it once.
type Workload func(b *testing.B, s scheduler.WorkScheduler, items int) (run func() error)

// Open opens devices until the test ends.
func Open(t testing.TB, spec string) []device.Device {
	t.Helper()
	ds, err := device.Open(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = device.CloseAll(ds) })
	return ds
}

// AgainstFixedBatches reports Adaptive's time over that of the best of a range of batch sizes.
// The target is at most 1.05.
func AgainstFixedBatches(b *testing.B, d device.Device, items int, w Workload) {
	schedulers := []scheduler.WorkScheduler{scheduler.Adaptive([]device.Device{d})}
	var sizes []int
	for batches := 2; batches <= 2048; batches *= 4 {
		sizes = append(sizes, (items+batches-1)/batches)
		schedulers = append(schedulers, scheduler.Simple(d, sizes[len(sizes)-1]))
	}
	seconds := race(b, items, w, schedulers)
	best := slices.Min(seconds[1:])
	b.ReportMetric(seconds[0]/best, "x-best-fixed-time")
	b.ReportMetric(float64(sizes[slices.Index(seconds[1:], best)]), "best-batch")
}

// AgainstGPUAlone reports the time on the CPU and a real GPU over that on the GPU alone.
// The target is at most 1.
func AgainstGPUAlone(b *testing.B, items int, w Workload) {
	ds := gputest.RealDevices(b, "cpu,cuda:0")
	seconds := race(b, items, w, []scheduler.WorkScheduler{scheduler.Adaptive(ds), scheduler.Adaptive(ds[1:])})
	b.ReportMetric(seconds[0]/seconds[1], "x-gpu-alone-time")
}

// race runs the schedulers in turn, and returns the best time of each. The first one's is ns/op.
func race(b *testing.B, items int, w Workload, schedulers []scheduler.WorkScheduler) []float64 {
	var runs []func() error
	for _, s := range schedulers {
		runs = append(runs, w(b, s, items))
	}
	best := slices.Repeat([]float64{math.Inf(1)}, len(runs))
	for b.Loop() {
		for i, run := range runs {
			start := time.Now()
			if err := run(); err != nil {
				b.Fatal(err)
			}
			best[i] = min(best[i], time.Since(start).Seconds())
		}
	}
	b.ReportMetric(best[0]*1e9, "ns/op")
	return best
}
