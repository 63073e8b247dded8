package dispatcher_test

import (
	"context"
	_ "embed"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o testdata/affine.ptx testdata/affine.cu
//go:embed testdata/affine.ptx
var affinePTX []byte

func loadAffine(d device.Device) (*device.Kernel, error) {
	if d.Kind() == device.CPU {
		return nil, nil
	}
	module, err := d.Load(affinePTX)
	if err != nil {
		return nil, err
	}
	return module.Kernel("affine")
}

var affineKernel = pool.PerDevice(func(l *pool.Lane) (*device.Kernel, error) { return loadAffine(l.Device()) }, nil)

// affine returns work that sets y = 2x + 1. Its dispatcher needs affineKernel.
func affine(y, x []float32) dispatcher.Func[span, span] {
	return func(_ context.Context, b *batch, in span) (span, error) {
		kernel, stream := affineKernel.Get(b.Lane()), b.Lane().Stream()
		if kernel == nil {
			for i := in.Lo; i < in.Hi; i++ {
				y[i] = 2*x[i] + 1
			}
			return in, nil
		}
		buffer, err := pool.Scratch[float32](b.Lane(), b.Len)
		if err != nil {
			return in, err
		}
		return in, errors.Join(
			device.Upload(stream, buffer, x[in.Lo:in.Hi]),
			stream.Launch(kernel, device.Cover(b.Len, 256), buffer.Arg(), device.Value(int64(b.Len))),
			device.Download(stream, y[in.Lo:in.Hi], buffer))
	}
}

func ramp(n int) (y, x []float32) {
	x = make([]float32, n)
	for i := range x {
		x[i] = float32(i % 1000)
	}
	return make([]float32, n), x
}

func checkAffine(y []float32, s span) error {
	for i := s.Lo; i < s.Hi; i++ {
		if y[i] != float32(i%1000)*2+1 {
			return errors.New("a download has not landed")
		}
	}
	return nil
}

func TestGPUDownloadsHaveLandedInPost(t *testing.T) {
	const n = 5003
	ds := append(gputest.Devices(t, "cuda:0@2"), open(t, "cpu")...)
	for _, mode := range []dispatcher.Option{dispatcher.Pool(), dispatcher.Sync()} {
		for _, s := range []scheduler.WorkScheduler{
			scheduler.Simple(ds[0], 300), scheduler.RoundRobin(ds, 300), scheduler.Partitioned(ds, []int{3000, 2000, 3}, 300), scheduler.Adaptive(ds),
		} {
			y, x := ramp(n)
			d, err := dispatcher.NewStaged(s, echo, affine(y, x), func(_ context.Context, _ *batch, in span) (span, error) {
				defer clear(y[in.Lo:in.Hi])
				return in, checkAffine(y, in)
			}, mode, dispatcher.Pool(affineKernel))
			must(t, err)
			mustWork(t, d, n)
			must(t, d.Close())
		}
	}
}

func TestGPULanesTakeCoresFromTheCPU(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	gpu := gputest.Devices(t, "cuda:0")
	for cores, want := range map[int][2]int{2: {1, 3}, 8: {4, 4}, 64: {56, 8}} {
		runtime.GOMAXPROCS(cores)
		p, err := pool.New(append(open(t, "cpu"), gpu...))
		must(t, err)
		var got [2]int
		for _, l := range p.Lanes() {
			got[l.Device().Kind()]++
		}
		if must(t, p.Close()); got != want {
			t.Errorf("%d cores: CPU and GPU lanes %v, want %v", cores, got, want)
		}
	}
}

func TestGPULaneSurvivesAGoexitWithWorkQueued(t *testing.T) {
	y, x := ramp(1000)
	exit := true
	d := build(t, scheduler.Simple(gputest.Devices(t, "cuda:0")[0], 1000), func(ctx context.Context, b *batch, in span) (span, error) {
		out, err := affine(y, x)(ctx, b, in)
		if exit {
			runtime.Goexit()
		}
		return out, err
	}, dispatcher.Pool(affineKernel, pool.Lanes(1)))
	if d.Each(t.Context(), generator.Range(0, 1000)) == nil {
		t.Error("a Goexit was no error")
	}
	must(t, checkAffine(y, span{Hi: 1000})) // nothing is left to land after the call
	exit = false
	mustWork(t, d, 1000)
}

func TestGPUSteadyStateAllocatesNothingInTheDriver(t *testing.T) {
	driver := gputest.Standin(t)
	y, x := ramp(4000)
	d := build(t, scheduler.Simple(gputest.Devices(t, "cuda:0")[0], 100), affine(y, x), dispatcher.Pool(affineKernel, pool.Lanes(1)))
	allocations := func() int {
		return driver.Calls("cuMemAlloc") + driver.Calls("cuMemHostAlloc") + driver.Calls("cuEventCreate")
	}
	mustWork(t, d, 4000)
	warm := allocations()
	if mustWork(t, d, 4000); allocations() != warm || warm == 0 {
		t.Errorf("%d allocations after %d to warm up", allocations()-warm, warm)
	}
}

func TestGPUThatIsStuckOrFaultyIsAnErrorOrIsLeftOut(t *testing.T) {
	defer backend.SetGrace(20 * time.Millisecond)()
	for name, spoil := range map[string]func(*standin.Controls){
		"stuck":  func(c *standin.Controls) { c.Hang(0) },
		"faulty": func(c *standin.Controls) { c.Poison(0, standin.ECCUncorrectable) },
	} {
		for _, retries := range []int{0, 10} {
			t.Run(name, func(t *testing.T) {
				driver := gputest.Standin(t)
				y, x := ramp(2000)
				s := scheduler.RoundRobin(gputest.Devices(t, "cuda:0@2,cuda:1"), 100)
				d := build(t, s, affine(y, x), dispatcher.Pool(affineKernel, pool.Lanes(1)),
					dispatcher.BatchTimeout(500*time.Millisecond), dispatcher.Retry(retries, 0))
				spoil(driver)
				err := d.Each(t.Context(), generator.Range(0, 2000))
				if retries > 0 {
					must(t, errors.Join(err, checkAffine(y, span{Hi: 2000})))
				} else if !errors.Is(err, device.ErrLost) || !strings.Contains(err.Error(), "work failed on cuda:0#") {
					t.Errorf("got %v", err)
				}
			})
		}
	}
}

func TestGPUNothingIsLeftAfterAThousandCycles(t *testing.T) { cycle(t, gputest.Devices(t, "cuda:0@2")) }
