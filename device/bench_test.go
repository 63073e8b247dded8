package device_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native/cuda"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func BenchmarkIdleLane(b *testing.B) {
	s, ctx := must(open(b, "cpu")[0].NewStream()), b.Context()
	b.Run("Sync", func(b *testing.B) {
		for b.Loop() {
			_ = s.Sync(ctx)
		}
	})
	b.Run("Release", func(b *testing.B) {
		arena := dev.NewArena(bridge.Stream(s))
		for b.Loop() {
			arena.Release()
		}
	})
}

func BenchmarkGPULaunchAndSync(b *testing.B) {
	d := gputest.RealDevices(b, "cuda:0")[0]
	s, k, x := must(d.NewStream()), scaleKernel(d), must(device.Alloc[float32](d, 1))
	unbind := must(bridge.Stream(s).Bind())
	defer func() { ok(b, unbind()) }()
	b.ReportAllocs()
	for b.Loop() {
		ok(b, scale(s, k, x), s.Sync(b.Context()))
	}
}

// A streaming job puts in through y = 2x + 1 into out. Each of its methods returns a way to run it.
type streaming struct {
	testing.TB
	device  device.Device
	in, out []float32
}

func newStreaming(t testing.TB, d device.Device, n int) streaming {
	job := streaming{t, d, make([]float32, n), make([]float32, n)}
	for i := range job.in {
		job.in[i] = float32(i % 1000)
	}
	return job
}

// dispatched runs it as a user would.
func (j streaming) dispatched(schedule scheduler.WorkScheduler, opts ...dispatcher.Option) func() error {
	k := scaleKernel(j.device)
	d := must(dispatcher.New(schedule, func(_ context.Context, b *dispatcher.Batch, in []float32) (none struct{}, err error) {
		x, err := pool.Scratch[float32](b.Lane(), len(in))
		if err != nil {
			return none, err
		}
		s, out := b.Lane().Stream(), j.out[b.Offset:b.Offset+b.Len]
		return none, errors.Join(device.Upload(s, x, in), scale(s, k, x), device.Download(s, out, x))
	}, opts...))
	j.Cleanup(func() { ok(j, d.Close()) })
	return func() error { return d.Each(j.Context(), generator.Slice(j.in)) }
}

// plain hands the slices straight to the driver, one chunk at a time.
func (j streaming) plain(chunk int) func() error {
	driver, k := primaryContext(j), scaleKernel(j.device)
	s, b := must(j.device.NewStream()), must(device.Alloc[float32](j.device, chunk))
	raw, address := cuda.Stream(bridge.Stream(s).Handle()), must(b.Ptr())
	return func() (err error) {
		defer runtime.KeepAlive(j)
		for lo := 0; lo < len(j.in) && err == nil; lo += chunk {
			err = errors.Join(
				driver.CopyToDevice(raw, address, backend.Address(elem.Bytes(j.in[lo:])), 4*chunk), scale(s, k, b),
				driver.CopyToHost(raw, backend.Address(elem.Bytes(j.out[lo:])), address, 4*chunk), s.Sync(context.Background()))
		}
		return err
	}
}

// duplex only copies, both ways at once: the limit of the bus.
func (j streaming) duplex() func() error {
	d, ctx := j.device, context.Background()
	up, down := must(d.NewStream()), must(d.NewStream())
	to, from := must(device.Alloc[float32](d, len(j.in))), must(device.Alloc[float32](d, len(j.in)))
	return func() error {
		return errors.Join(device.Upload(up, to, j.in), device.Download(down, j.out, from), up.Sync(ctx), down.Sync(ctx))
	}
}

func (j streaming) pin() {
	must(device.Pin(j.device, j.in))
	must(device.Pin(j.device, j.out))
}

// rate returns the best GB/s each way of a few runs.
func (j streaming) rate(run func() error) float64 {
	best := time.Duration(math.MaxInt64)
	for range 3 {
		start := time.Now()
		ok(j, run())
		best = min(best, time.Since(start))
	}
	return float64(4*len(j.in)) / float64(best)
}

func TestGPUStreamingJobs(t *testing.T) {
	job := newStreaming(t, gputest.Devices(t, "cuda:0")[0], 4096)
	check := func(name string, run func() error) {
		clear(job.out)
		ok(t, run())
		for i, x := range job.in {
			if job.out[i] != 2*x+1 {
				t.Fatalf("%s: element %d is %v, want %v", name, i, job.out[i], 2*x+1)
			}
		}
	}
	check("plain", job.plain(512))
	check("staged", job.dispatched(scheduler.Simple(job.device, 500)))
	job.pin()
	check("pinned", job.dispatched(scheduler.Simple(job.device, 500)))
	ok(t, job.duplex()())
}

func BenchmarkGPUStreaming(b *testing.B) {
	const mebibyte = 1 << 20 / 4
	for _, row := range []struct {
		name  string
		start func(streaming) func() error
	}{
		{"simple", func(j streaming) func() error { return j.dispatched(scheduler.Simple(j.device, 4*mebibyte)) }},
		{"simple-12-lanes", func(j streaming) func() error {
			return j.dispatched(scheduler.Simple(j.device, 4*mebibyte), dispatcher.Pool(pool.Lanes(12)))
		}},
		{"adaptive", func(j streaming) func() error { return j.dispatched(scheduler.Adaptive([]device.Device{j.device})) }},
	} {
		b.Run("pinned/"+row.name, func(b *testing.B) {
			job := newStreaming(b, gputest.RealDevices(b, "cuda:0")[0], 1024*mebibyte)
			job.pin()
			job.compare(b, row.start(job), job.rate(job.duplex()), "x-duplex")
		})
		b.Run("ordinary/"+row.name, func(b *testing.B) {
			job := newStreaming(b, gputest.RealDevices(b, "cuda:0")[0], 1024*mebibyte)
			var best float64
			for _, size := range []int{1, 4, 16, 64} {
				best = max(best, job.rate(job.plain(size*mebibyte)))
			}
			job.compare(b, row.start(job), best, "x-plain")
		})
	}
}

func (j streaming) compare(b *testing.B, run func() error, baseline float64, unit string) {
	var rate float64
	for b.Loop() {
		rate = max(rate, j.rate(run))
	}
	b.ReportMetric(rate, "GB/s")
	b.ReportMetric(rate/baseline, unit)
}
