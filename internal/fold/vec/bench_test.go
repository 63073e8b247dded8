package vec

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/elem"
)

// speedup runs both functions in turn, and returns the baseline's time over ours.
func speedup(b *testing.B, repeat int, ours, baseline func()) float64 {
	var spent [2]time.Duration
	for b.Loop() {
		for i, f := range [...]func(){ours, baseline} {
			start := time.Now()
			for range repeat {
				f()
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	return float64(spent[1]) / float64(spent[0])
}

func ones(k, n int) (floats [][]float32, raw [][]byte) {
	for range k {
		floats = append(floats, slices.Repeat([]float32{1}, n))
		raw = append(raw, elem.Bytes(floats[len(floats)-1]))
	}
	return floats, raw
}

// BenchmarkMemoryBound compares bytes read plus written per second with copy's, on one core.
func BenchmarkMemoryBound(b *testing.B) {
	const k = 8
	_, bufs := ones(2*k, 64<<20/4)
	for _, c := range []struct {
		name string
		dsts [][]byte
	}{{"reduce", bufs[k : k+1]}, {"all-reduce", bufs[k:]}, {"in-place", bufs[:1]}} {
		b.Run(c.name, func(b *testing.B) {
			ratio := speedup(b, 1, func() { Reduce(elem.Sum, elem.Float32, c.dsts, bufs[:k]) }, func() {
				for i := range k {
					copy(bufs[k+i], bufs[i])
				}
			})
			b.ReportMetric(ratio*float64(k+len(c.dsts))/(2*k), "x-copy")
		})
	}
}

func BenchmarkInCache(b *testing.B) {
	const k = 8
	for _, kib := range []int{2, 32, 512} {
		b.Run(fmt.Sprint(kib, "KiB"), func(b *testing.B) {
			floats, raw := ones(k+1, kib<<10/4)
			b.ReportMetric(speedup(b, 2048/kib, func() { Reduce(elem.Sum, elem.Float32, raw[k:], raw[:k]) }, func() {
				sum := floats[k]
				copy(sum, floats[0])
				for _, src := range floats[1:k] {
					for i, x := range src[:len(sum)] {
						sum[i] += x
					}
				}
			}), "x-loop")
		})
	}
}

func BenchmarkAgainstTwin(b *testing.B) {
	const k, size = 8, 16 << 10
	rng := rand.New(rand.NewPCG(1, 1))
	for _, t := range Types {
		bufs := make([][]byte, k+1)
		for i := range bufs {
			for len(bufs[i]) < size {
				bufs[i] = append(bufs[i], encode(t, randomBits(rng, t, true))...)
			}
		}
		for _, op := range Ops {
			b.Run(fmt.Sprint(t, "/", op), func(b *testing.B) {
				b.ReportMetric(speedup(b, 10, func() { Reduce(op, t, bufs[k:], bufs[:k]) },
					func() { reducePortable(op, t, bufs[k:], bufs[:k], 0, size) }), "x-twin")
			})
		}
	}
}
