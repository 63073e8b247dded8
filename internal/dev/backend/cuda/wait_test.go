package cuda

import (
	"slices"
	"testing"
	"time"
)

// BenchmarkPollDelay reports how long after the end of some work a wait returns. It needs no GPU.
func BenchmarkPollDelay(b *testing.B) {
	for _, work := range []time.Duration{110 * time.Microsecond, 400 * time.Microsecond, 2 * time.Millisecond} {
		b.Run(work.String(), func(b *testing.B) {
			var delays []time.Duration
			for h := new(hardware); b.Loop(); {
				end := time.Now().Add(work)
				if err := h.poll(&graceTimer{ctx: b.Context()}, func() (bool, error) { return time.Now().After(end), nil }); err != nil {
					b.Fatal(err)
				}
				delays = append(delays, time.Since(end))
			}
			slices.Sort(delays)
			b.ReportMetric(float64(delays[len(delays)/2])/1e3, "µs-late")
		})
	}
}
