package device_test

import (
	"errors"
	"testing"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/native/cuda"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
)

// primaryContext reaches GPU 0 as another library would.
func primaryContext(t testing.TB) cuda.Context {
	gpu := must(must(cuda.Load()).Device(0))
	t.Cleanup(func() { ok(t, gpu.Release()) })
	return must(gpu.Retain())
}

func TestGPUNativeWorkJoinsTheStream(t *testing.T) {
	ds := gputest.Devices(t, "cuda:0,cpu")
	foreign := primaryContext(t)
	s, b := must(ds[0].NewStream()), must(device.Alloc[byte](ds[0], 2))
	ok(t, s.Native(func(context, stream uintptr) error {
		pushed, err := foreign.Enter()
		if pushed || context != foreign.Handle {
			t.Error("the primary context is not current")
		}
		return errors.Join(err, foreign.Leave(pushed), foreign.Memset(cuda.Stream(stream), must(b.Ptr()), []byte{9}, 2))
	}), s.Sync(t.Context()))
	holds(t, must(ds[0].NewStream()), b, 9, 9)

	ok(t, s.Close())
	fails(t, s.Native(nil), device.ErrClosed)
	fails(t, must(ds[1].NewStream()).Native(nil), errors.ErrUnsupported)
}
