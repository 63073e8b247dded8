package libm

import (
	"slices"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/native/nvrtc"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/need"
)

const (
	gpuPrelude = `
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define FF_GPU 1
`
	gpuKernels = `
#define KERNEL(name, T, R, call) \
  extern "C" __global__ void run_##name(int64_t n, double *values) { \
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x; \
    if (i >= n) return; \
    T x = values[i], y = values[n + i]; \
    values[i] = call; \
  }
EACH(KERNEL)
`
)

func TestGPUSameBits(t *testing.T) {
	compiler, all := need.NVRTC(t), subjects()
	gpu, count := gputest.Devices(t, "cuda:0")[0], 500
	if gputest.OnHardware() {
		count = 200_000
	}
	inputs := sampleAll(all, count, 0)
	ptx, _, err := compiler.PTX(nvrtc.Program{
		Name: "libm.cu", Source: gpuPrelude + Source() + normals + listing(all) + gpuKernels,
		Options: []string{"--fmad=false", "-default-device"},
	}, max(70, compiler.Architectures[0]))
	check(t, err)
	module, err := gpu.Load(ptx)
	check(t, err)
	defer module.Close()
	stream, err := gpu.NewStream()
	check(t, err)
	defer stream.Close()

	got := make([][]float64, len(all))
	for i, s := range all {
		kernel, err := module.Kernel("run_" + s.name)
		check(t, err)
		n, values := len(inputs[i].x), slices.Concat(inputs[i].x, inputs[i].y)
		buffer, err := device.Alloc[float64](gpu, 2*n)
		check(t, err)
		check(t, device.Upload(stream, buffer, values))
		check(t, stream.Launch(kernel, device.Cover(n, 128), device.Value(int64(n)), buffer.Arg()))
		check(t, device.Download(stream, values, buffer))
		check(t, stream.Sync(t.Context()))
		check(t, buffer.Free())
		got[i] = values[:n]
	}
	requireSame(t, all, inputs, got, plain.evaluate(t, all, inputs))
}
