package standin

import (
	_ "embed"
	"runtime"
	"testing"
	"unsafe"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o testdata/samples.ptx testdata/samples.cu

//go:embed testdata/samples.ptx
var samples string

const (
	invalidContext Code = 201
	invalidPTX     Code = 218
	invalidHandle  Code = 400
	notReady       Code = 600
)

// A rig calls the stand-in on one thread, with GPU 0 current.
type rig struct {
	*Controls
	contexts []uintptr
	stream   uintptr
}

func newRig(t testing.TB) *rig {
	r := &rig{Controls: Control(t)}
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	r.ok("cuInit", 0)
	for gpu := range uintptr(r.GPUs()) {
		r.contexts = append(r.contexts, r.create("cuDevicePrimaryCtxRetain", gpu))
		t.Cleanup(func() {
			r.Reset()
			r.ok("cuDevicePrimaryCtxRelease_v2", gpu)
		})
	}
	r.use(0)
	r.stream = r.newStream()
	return r
}

//go:uintptrescapes
func (r *rig) want(code Code, name string, args ...uintptr) {
	r.t.Helper()
	if got := Code(r.Call(name, args...)); got != code {
		_, why := r.Refusals()
		r.t.Fatalf("%s returned %d, want %d (last refusal: %s)", name, got, code, why)
	}
}

//go:uintptrescapes
func (r *rig) ok(name string, args ...uintptr) {
	r.t.Helper()
	r.want(0, name, args...)
}

// create calls an entry point whose first argument receives a handle.
//
//go:uintptrescapes
func (r *rig) create(name string, args ...uintptr) uintptr {
	r.t.Helper()
	var pins runtime.Pinner
	defer pins.Unpin()
	handle := new(uintptr)
	pins.Pin(handle)
	r.ok(name, append([]uintptr{uintptr(unsafe.Pointer(handle))}, args...)...)
	return *handle
}

func (r *rig) use(gpu int)        { r.ok("cuCtxSetCurrent", r.contexts[gpu]) }
func (r *rig) newStream() uintptr { return r.create("cuStreamCreate", 1) }

func (r *rig) kernel(ptx, name string) uintptr {
	return r.create("cuModuleGetFunction", r.create("cuModuleLoadData", uintptr(cString(ptx))), uintptr(cString(name)))
}

func (r *rig) launch(kernel uintptr, threads int, in, out uintptr, more ...unsafe.Pointer) {
	r.t.Helper()
	block := uintptr(min(threads, 64))
	args := append([]unsafe.Pointer{unsafe.Pointer(&in), unsafe.Pointer(&out)}, more...)
	r.ok("cuLaunchKernel", kernel, uintptr(threads)/block, 1, 1, block, 1, 1, 4*block, r.stream, uintptr(unsafe.Pointer(&args[0])), 0)
}

func sizeOf[T any](xs []T) uintptr { return uintptr(len(xs)) * unsafe.Sizeof(xs[0]) }

func upload[T any](r *rig, xs []T) uintptr {
	address := r.create("cuMemAlloc_v2", sizeOf(xs))
	r.ok("cuMemcpyHtoDAsync_v2", address, uintptr(unsafe.Pointer(&xs[0])), sizeOf(xs), r.stream)
	return address
}

func download[T any](r *rig, address uintptr, n int) []T {
	r.t.Helper()
	xs := make([]T, n)
	r.ok("cuMemcpyDtoHAsync_v2", uintptr(unsafe.Pointer(&xs[0])), address, sizeOf(xs), r.stream)
	return xs
}

// runSample runs a kernel of samples.cu, and returns its n outputs, which start at zero.
func runSample[Out, In any](t *testing.T, name string, threads int, in []In, n int, more ...unsafe.Pointer) []Out {
	t.Helper()
	r := newRig(t)
	out := upload(r, make([]Out, n))
	r.launch(r.kernel(samples, name), threads, upload(r, in), out, more...)
	return download[Out](r, out, n)
}
