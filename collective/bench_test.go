package collective

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/hostpool"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
)

const mib = 1 << 20

// medians times the functions in turn on every iteration, so that noise falls on all alike.
func medians(b *testing.B, fs ...func() error) (seconds []float64) {
	times := make([][]float64, len(fs))
	for _, f := range fs {
		must(b, f())
	}
	for b.Loop() {
		for i, f := range fs {
			start := time.Now()
			err := f()
			times[i] = append(times[i], time.Since(start).Seconds())
			must(b, err)
		}
	}
	for _, ts := range times {
		slices.Sort(ts)
		seconds = append(seconds, ts[len(ts)/2])
	}
	return seconds
}

func filled[T Number](r *rig, rank, bytes int) device.Buffer[T] {
	b, err := device.Alloc[T](r.streams[rank].Device(), bytes/elem.TypeOf[T]().Size())
	must(r, err)
	must(r, errors.Join(device.Fill(r.streams[rank], b, fromFloat[T](1)), r.streams[rank].Sync(r.Context())))
	return b
}

func filledEach[T Number](r *rig, bytes int) (bs []device.Buffer[T]) {
	for rank := range r.Size() {
		bs = append(bs, filled[T](r, rank, bytes))
	}
	return bs
}

// copier returns a copy on member 0 that reads and writes so many bytes in all: the built-in copy
// on all cores, or the driver's.
func copier(r *rig, traffic int) func() error {
	dst, src := filled[uint8](r, 0, traffic/2), filled[uint8](r, 0, traffic/2)
	if dst.Device().Kind() != device.CPU {
		return func() error { return errors.Join(device.Copy(r.streams[0], dst, src), r.streams[0].Sync(r.Context())) }
	}
	to, _ := dst.Host()
	from, _ := src.Host()
	cores := runtime.GOMAXPROCS(0)
	return func() error {
		hostpool.For(cores, func(i int) { copy(to[i*len(to)/cores:(i+1)*len(to)/cores], from[i*len(to)/cores:]) })
		return nil
	}
}

// againstCopy reports a collective's bytes read and written per second, and that rate over a copy's.
func againstCopy[T Number](b *testing.B, ds []device.Device, all bool, bytes int) {
	r := newRig(b, ds)
	src, dst := filledEach[T](r, bytes), []device.Buffer[T]{filled[T](r, 0, bytes)}
	call := func() error { return Reduce(b.Context(), r.Group, Sum, dst[0], src) }
	if all {
		dst = filledEach[T](r, bytes)
		call = func() error { return AllReduce(b.Context(), r.Group, Sum, dst, src) }
	}
	traffic := bytes * (len(src) + len(dst))
	seconds := medians(b, call, copier(r, traffic))
	b.ReportMetric(float64(traffic)/seconds[0]/1e9, "GB/s")
	b.ReportMetric(seconds[1]/seconds[0], "x-copy")
	sameBits(b, "sum", get(r, slice(b, dst[0], 0, 1)), []T{fromFloat[T](float64(len(src)))})
}

// The target is 0.8 x-copy.
func BenchmarkHostAgainstCopy(b *testing.B) {
	b.Run("reduce", func(b *testing.B) { againstCopy[float32](b, open(b, "cpu@8"), false, 64*mib) })
	b.Run("all-reduce", func(b *testing.B) { againstCopy[float32](b, open(b, "cpu@8"), true, 64*mib) })
}

// The target is 3 x-loop.
func BenchmarkHostInCache(b *testing.B) {
	for _, kib := range []int{16, 32, 128, 512} {
		b.Run(fmt.Sprintf("%dKiB", kib), func(b *testing.B) {
			r := newRig(b, open(b, "cpu@8"))
			src, dst := filledEach[float32](r, kib<<10), filled[float32](r, 0, kib<<10)
			sum, _ := dst.Host()
			hosts := make([][]float32, len(src))
			for i := range src {
				hosts[i], _ = src[i].Host()
			}
			seconds := medians(b, func() error { return Reduce(b.Context(), r.Group, Sum, dst, src) }, func() error {
				copy(sum, hosts[0])
				for _, xs := range hosts[1:] {
					for i, x := range xs[:len(sum)] {
						sum[i] += x
					}
				}
				return nil
			})
			b.ReportMetric(seconds[0]*1e6, "µs/call")
			b.ReportMetric(seconds[1]/seconds[0], "x-loop")
		})
	}
}

// What a call costs apart from its data.
func BenchmarkHostCall(b *testing.B) {
	r := newRig(b, open(b, "cpu@8"))
	src, dst := filledEach[float32](r, 4), filled[float32](r, 0, 4)
	b.ReportAllocs()
	for b.Loop() {
		if err := Reduce(b.Context(), r.Group, Sum, dst, src); err != nil {
			b.Fatal(err)
		}
	}
}

// The target is 0.9 x-copy.
func BenchmarkGPUAgainstCopy(b *testing.B) {
	for _, dtype := range []struct {
		name string
		run  func(*testing.B, []device.Device, bool, int)
	}{{"float32", againstCopy[float32]}, {"float16", againstCopy[Float16]}, {"bfloat16", againstCopy[BFloat16]}} {
		for i, name := range []string{"reduce", "all-reduce"} {
			for _, k := range []int{2, 4, 8} {
				for _, size := range []int{64, 256} {
					b.Run(fmt.Sprintf("%s/%s/%dx%dMiB", dtype.name, name, k, size), func(b *testing.B) {
						dtype.run(b, gputest.RealDevices(b, fmt.Sprintf("cuda:0@%d", k)), i == 1, size*mib)
					})
				}
			}
		}
	}
}

// The target is 2 x-pairwise. The pairwise adds are the same kernel, queued with no wait between them.
func BenchmarkGPUAgainstPairwise(b *testing.B) {
	r := newRig(b, gputest.RealDevices(b, "cuda:0@8"))
	src, dst := filledEach[float32](r, 256*mib), filled[float32](r, 0, 256*mib)
	adder, pass := fused.NewLauncher(bridge.Stream(r.streams[0])), fused.Pass{Op: elem.Sum, Type: elem.Float32}
	seconds := medians(b, func() error { return Reduce(b.Context(), r.Group, Sum, dst, src) }, func() (err error) {
		sum := src[0]
		for _, next := range src[1:] {
			regions := []dev.Region{bridge.Region(dst), bridge.Region(sum), bridge.Region(next)}
			err, sum = errors.Join(err, adder.Launch(pass, fused.Job{Dsts: regions[:1], Srcs: regions[1:]})), dst
		}
		return errors.Join(err, r.streams[0].Sync(b.Context()))
	})
	b.ReportMetric(seconds[1]/seconds[0], "x-pairwise")
}

// The target is 0.95 x-copy, for fusing 8 partials of 256 MiB. The download is left out.
func BenchmarkGPUReducerFusion(b *testing.B) {
	const lanes, bytes = 8, 256 * mib
	r := newRig(b, gputest.RealDevices(b, "cuda:0"))
	reducer, dst := newReducer[float32](b, Sum, bytes/4), filled[float32](r, 0, bytes)
	p, err := pool.New(r.Devices(), pool.Lanes(lanes))
	must(b, err)
	defer p.Close()
	seconds := medians(b, func() error {
		return p.Each(b.Context(), func(_ context.Context, l *pool.Lane) error {
			partial, err := reducer.Partial(l)
			return errors.Join(err, device.Fill(l.Stream(), partial, 1))
		})
	}, func() error { return reducer.tally.FinishOn(b.Context(), bridge.Region(dst)) }, copier(r, (lanes+1)*bytes))
	b.ReportMetric((lanes+1)*bytes/seconds[1]/1e9, "GB/s")
	b.ReportMetric(seconds[2]/seconds[1], "x-copy")
	sameBits(b, "sum", get(r, slice(b, dst, 0, 1)), []float32{lanes})
}
