package gorgonia_test

// These tests need a driver to start at all; internal/nogpu runs them on the stand-in.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"testing"

	"gorgonia.org/cu"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/gorgonia"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

func TestGPUWorkIsOrderedWithTheStream(t *testing.T) {
	ds := must(device.Open("cuda:0"))
	defer device.CloseAll(ds)
	s := must(ds[0].NewStream())
	for name, copyOnGPU := range map[string]func(dst, src cu.DevicePtr) error{
		"lane's stream": func(dst, src cu.DevicePtr) error {
			return gorgonia.Run(s, func(context cu.CUContext, stream cu.Stream) error {
				if current, err := cu.CurrentContext(); current != context {
					t.Errorf("the current context is %v, not %v (%v)", current, context, err)
				}
				return cu.MemcpyDtoDAsync(dst, src, 8, stream)
			})
		},
		"default stream": func(dst, src cu.DevicePtr) error {
			return gorgonia.RunOnDefaultStream(s, func(cu.CUContext) error { return cu.MemcpyDtoDAsync(dst, src, 8, cu.NoStream) })
		},
	} {
		src, dst := must(device.Alloc[int32](ds[0], 2)), must(device.Alloc[int32](ds[0], 2))
		want, got := []int32{3, 4}, make([]int32, 2)
		err := errors.Join(device.Upload(s, src, want), copyOnGPU(must(gorgonia.Ptr(s, dst)), must(gorgonia.Ptr(s, src))),
			src.Free(), device.Download(s, got, dst), s.Sync(t.Context()))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v and error %v, want %v", name, got, err, want)
		}
	}
}

func TestGPUMisuseIsRefused(t *testing.T) {
	ds := must(device.Open("cpu,cuda:0"))
	defer device.CloseAll(ds)
	cpu, gpu := must(ds[0].NewStream()), must(ds[1].NewStream())
	onCPU, freed := must(device.Alloc[byte](ds[0], 1)), must(device.Alloc[byte](ds[1], 1))
	if err := freed.Free(); err != nil {
		t.Fatal(err)
	}
	errorOf := func(_ cu.DevicePtr, err error) error { return err }
	for _, c := range [][2]error{
		{errorOf(gorgonia.Ptr(gpu, onCPU)), device.ErrWrongDevice},
		{errorOf(gorgonia.Ptr(gpu, freed)), device.ErrFreed},
		{errorOf(gorgonia.Ptr(cpu, onCPU)), errors.ErrUnsupported},
		{gorgonia.Run(cpu, nil), errors.ErrUnsupported},
		{gorgonia.RunOnDefaultStream(gpu, func(cu.CUContext) error { return io.EOF }), io.EOF},
	} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("got error %v, want %q", c[0], c[1])
		}
	}
}

func Example() {
	ds := must(device.Open("cuda:0"))
	defer device.CloseAll(ds)
	s, b := must(ds[0].NewStream()), must(device.Alloc[int32](ds[0], 3))
	p := must(gorgonia.Ptr(s, b))

	result := make([]int32, 3)
	err := errors.Join(
		gorgonia.Run(s, func(_ cu.CUContext, stream cu.Stream) error { return cu.MemsetD32Async(p, 7, 3, stream) }),
		device.Download(s, result, b),
		s.Sync(context.Background()),
	)
	fmt.Println(result, err)
	// Output: [7 7 7] <nil>
}
