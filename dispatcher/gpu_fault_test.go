package dispatcher_test

// These tests make a GPU fail with real kernels, so unlike those that steer the stand-in they also run on hardware.

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o testdata/faults.ptx testdata/faults.cu
//go:embed testdata/faults.ptx
var faultsPTX []byte

// A fault queues a kernel of faults.cu.
type fault func(*device.Stream) error

func loadFault(t *testing.T, gpu device.Device, name string) func(n int64) fault {
	module, err := gpu.Load(faultsPTX)
	must(t, err)
	kernel, err := module.Kernel(name)
	must(t, err)
	words, err := device.Alloc[int64](gpu, 2)
	must(t, err)
	return func(n int64) fault {
		return func(s *device.Stream) error {
			return s.Launch(kernel, device.Cover(1, 1), words.Arg(), device.Value(n))
		}
	}
}

func newStream(t *testing.T, d device.Device) *device.Stream {
	s, err := d.NewStream()
	must(t, err)
	return s
}

// spinFor returns a kernel that takes about so long. The stand-in runs kernels on the waiting thread,
// so there the GPU is stopped instead.
func spinFor(t *testing.T, gpu device.Device, duration time.Duration) fault {
	spin := loadFault(t, gpu, "spin")
	if !gputest.OnHardware() {
		return func(s *device.Stream) error {
			defer standin.Hang(t, 0)
			return spin(1)(s)
		}
	}
	const steps = 1 << 24
	s, fastest := newStream(t, gpu), time.Hour
	for range 3 {
		start := time.Now()
		must(t, errors.Join(spin(steps)(s), s.Sync(t.Context())))
		fastest = min(fastest, time.Since(start))
	}
	return spin(int64(steps * duration.Seconds() / fastest.Seconds()))
}

func wantLost(t *testing.T, what string, err error) {
	t.Helper()
	if t.Logf("%s: %v", what, err); !errors.Is(err, device.ErrLost) {
		t.Errorf("%s: want ErrLost", what)
	}
}

// wantGPUWorks opens the GPU afresh, and checks a run's results on it.
func wantGPUWorks(t *testing.T) {
	t.Helper()
	y, x := ramp(1000)
	mustWork(t, build(t, scheduler.Simple(gputest.Devices(t, "cuda:0")[0], 300), affine(y, x), dispatcher.Pool(affineKernel)), len(y))
	must(t, checkAffine(y, span{Hi: len(y)}))
}

// runIntoFault has the GPU's first batch go wrong. The run must name that batch or, with retries, finish on the CPU.
func runIntoFault(t *testing.T, gpu device.Device, f fault, retries int, options ...dispatcher.Option) {
	y, x := ramp(2000)
	var once sync.Once
	var items string
	work := func(ctx context.Context, b *batch, in span) (span, error) {
		var err error
		if b.Lane().Device() == gpu {
			once.Do(func() {
				items, err = fmt.Sprintf("work failed on cuda:0, items [%d, %d)", in.Lo, in.Hi), f(b.Lane().Stream())
			})
		}
		out, workErr := affine(y, x)(ctx, b, in)
		return out, errors.Join(err, workErr)
	}
	d := build(t, scheduler.RoundRobin(append(open(t, "cpu"), gpu), 100), work,
		append(options, dispatcher.Pool(affineKernel, pool.Lanes(2)), dispatcher.Retry(retries, 0))...)
	err := d.Each(t.Context(), generator.Range(0, len(y)))
	if retries > 0 {
		must(t, errors.Join(err, checkAffine(y, span{Hi: len(y)})))
	} else if wantLost(t, "the run", err); !strings.Contains(fmt.Sprint(err), items) {
		t.Errorf("the error does not say %q", items)
	}
	wantLost(t, "the device", gpu.Err())
	_, err = device.Open("cuda:0")
	wantLost(t, "opening it again", err)
}

func TestGPUFaultOfAKernelLosesTheDeviceAndNoItem(t *testing.T) {
	for _, kernel := range []string{"trap", "wild", "misaligned"} {
		for _, retries := range []int{0, 3} {
			gputest.Isolated(t, fmt.Sprint(kernel, ",retries=", retries), func(t *testing.T) {
				gpu := gputest.Devices(t, "cuda:0")[0]
				runIntoFault(t, gpu, loadFault(t, gpu, kernel)(1), retries)
			})
		}
	}
	wantGPUWorks(t)
}

func TestGPUFaultThatSpinsEndsAfterTheGrace(t *testing.T) {
	for _, retries := range []int{0, 3} {
		gputest.Isolated(t, fmt.Sprint("retries=", retries), func(t *testing.T) {
			gpu := gputest.Devices(t, "cuda:0")[0]
			spin := spinFor(t, gpu, 2*time.Minute) // which outlasts the child
			wantGPUWorks(t)
			if !gputest.OnHardware() {
				backend.SetGrace(100 * time.Millisecond)
			}
			runIntoFault(t, gpu, spin, retries, dispatcher.BatchTimeout(time.Second))
		})
	}
	wantGPUWorks(t) // the kernel ended with its process
}

// A free waits for the whole GPU, and the driver may hold every other call behind it.
func TestGPUFaultThatSpinsUnderAFree(t *testing.T) {
	gputest.Isolated(t, "child", func(t *testing.T) {
		gpu := gputest.Devices(t, "cuda:0")[0]
		spin, s := spinFor(t, gpu, 2*time.Minute), newStream(t, gpu)
		buffer, err := device.Alloc[byte](gpu, 4<<20)
		must(t, err)
		pinned, err := device.AllocPinned[byte](gpu, 4<<20)
		must(t, err)
		backend.SetGrace(200 * time.Millisecond)
		must(t, spin(s))
		var frees sync.WaitGroup
		frees.Go(func() { _ = buffer.Free() })
		frees.Go(func() { _ = pinned.Free() })
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		wantLost(t, "the wait", s.Sync(ctx))
		frees.Wait()
	})
}

func TestGPUFaultThatIsOnlyLateLetsTheGPUOpenAgain(t *testing.T) {
	gputest.Isolated(t, "child", func(t *testing.T) {
		gpu := gputest.Devices(t, "cuda:0")[0]
		spin, s := spinFor(t, gpu, 3*time.Second), newStream(t, gpu)
		restore := backend.SetGrace(50 * time.Millisecond)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		must(t, spin(s))
		wantLost(t, "the wait", s.Sync(ended))
		if restore(); !gputest.OnHardware() {
			standin.Resume(t)
		}
		for {
			if ds, err := device.Open("cuda:0"); !errors.Is(err, device.ErrLost) {
				must(t, errors.Join(err, device.CloseAll(ds)))
				break
			}
			time.Sleep(10 * time.Millisecond)
		}
		wantGPUWorks(t)
	})
}

func TestGPUFaultUnderACollective(t *testing.T) {
	for via, spec := range map[collective.Transport]string{collective.Fused: "cuda:0@2", collective.Staged: "cuda:0@2", collective.NCCL: "cuda:0"} {
		t.Run(via.String(), func(t *testing.T) {
			if via == collective.NCCL {
				nccltest.Require(t)
			}
			gputest.Isolated(t, "child", func(t *testing.T) {
				ds := gputest.Devices(t, spec)
				group, err := collective.NewGroup(ds, collective.Via(via))
				must(t, err)
				defer group.Close()
				buffers := make([]device.Buffer[int32], len(ds))
				for i, d := range ds {
					buffers[i], err = device.Alloc[int32](d, 1000)
					must(t, err)
				}
				reduce := func() error { return collective.AllReduce(t.Context(), group, collective.Sum, buffers, buffers) }
				must(t, reduce())
				s := newStream(t, ds[0])
				must(t, loadFault(t, ds[0], "trap")(1)(s))
				if err := reduce(); err != nil { // it races with the trap
					t.Logf("the first reduction: %v", err)
				}
				wantLost(t, "the wait", s.Sync(t.Context()))
				wantLost(t, "the next reduction", reduce())
			})
		})
	}
}

func TestGPUFaultThatTheDriverRefusesHarmsNothing(t *testing.T) {
	gputest.Isolated(t, "child", func(t *testing.T) {
		gpu := gputest.Devices(t, "cuda:0")[0]
		_, total, err := gpu.Memory()
		must(t, err)
		if _, err := device.Alloc[byte](gpu, 2*int(total)); !errors.Is(err, device.ErrOutOfMemory) {
			t.Errorf("allocating twice the memory: %v", err)
		}
		if _, err := gpu.Load([]byte(strings.Replace(string(faultsPTX), "trap;", "nonsense;", 1))); !strings.Contains(fmt.Sprint(err), "nonsense") {
			t.Errorf("bad PTX, without the compiler's words: %v", err)
		}
		module, err := gpu.Load(faultsPTX)
		must(t, err)
		if _, err := module.Kernel("absent"); err == nil {
			t.Error("found a kernel that is not there")
		}
		must(t, gpu.Err())
		wantGPUWorks(t)
	})
}
