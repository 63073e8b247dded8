package device_test

import (
	"errors"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/fanfold/fanfold/device"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// scalePTX is y[i] = 2*x[i] + 1 over float32, for i below n.
const scalePTX = `
.version 7.0
.target sm_70
.address_size 64
.visible .entry scale(.param .u64 y, .param .u64 x, .param .u32 n)
{
	.reg .pred %p<2>;
	.reg .b32 %r<5>;
	.reg .b64 %rd<4>;
	.reg .f32 %f<2>;
	mov.u32 %r1, %ctaid.x;
	mov.u32 %r2, %ntid.x;
	mov.u32 %r3, %tid.x;
	mad.lo.u32 %r1, %r1, %r2, %r3;
	ld.param.u32 %r4, [n];
	setp.ge.u32 %p1, %r1, %r4;
	@%p1 bra DONE;
	mul.wide.u32 %rd1, %r1, 4;
	ld.param.u64 %rd2, [x];
	ld.param.u64 %rd3, [y];
	add.s64 %rd2, %rd2, %rd1;
	add.s64 %rd3, %rd3, %rd1;
	ld.global.f32 %f1, [%rd2];
	fma.rn.f32 %f1, %f1, 0f40000000, 0f3F800000;
	st.global.f32 [%rd3], %f1;
DONE:
	ret;
}`

func scaleKernel(d device.Device) *device.Kernel {
	return must(must(d.Load([]byte(scalePTX))).Kernel("scale"))
}

func scale(s *device.Stream, k *device.Kernel, b device.Buffer[float32]) error {
	return s.Launch(k, device.Cover(b.Len(), 256), b.Arg(), b.Arg(), device.Value(uint32(b.Len())))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func ok(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func open(t testing.TB, spec string) []device.Device {
	t.Helper()
	ds, err := device.Open(spec)
	ok(t, err)
	t.Cleanup(func() { ok(t, device.CloseAll(ds)) })
	return ds
}

func names(ds []device.Device) (names []string) {
	for _, d := range ds {
		names = append(names, d.String())
	}
	return names
}

func holds[T comparable](t testing.TB, s *device.Stream, b device.Buffer[T], want ...T) {
	t.Helper()
	got := make([]T, b.Len())
	ok(t, device.Download(s, got, b), s.Sync(t.Context()))
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %v, want %v", b.Device(), got, want)
	}
}
