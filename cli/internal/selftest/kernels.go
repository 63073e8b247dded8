package selftest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/pool"
)

//go:embed c/fresh.c
var freshSource string

// kernels are compiled once for all the devices, and keep the answers that those must give.
type kernels struct {
	Sizes
	fresh, math, tallies *kernel.Kernel
	nonce                uint32
	steps                []uint32
	mathOnCPU            []float64 // nil until a CPU has given the recorded bits
}

func newKernels(sizes Sizes) (*kernels, error) {
	ks := &kernels{Sizes: sizes, nonce: rand.Uint32() | 1, steps: words(1, 13)}
	var errs [3]error
	ks.fresh, errs[0] = kernel.New(kernel.Spec{
		Path: "fresh.c", Source: fmt.Appendf(nil, "#define NONCE %du\n%s", ks.nonce, freshSource),
		Inputs:  []kernel.Field{{Name: "x", Type: kernel.Uint32}},
		Outputs: []kernel.Field{{Name: "y", Type: kernel.Uint32}},
		Tables:  []kernel.Table{kernel.TableOf("steps", ks.steps)},
		Params:  []kernel.Param{{Name: "limit", Type: kernel.Int64}},
	})
	ks.math, errs[1] = kernel.New(mathSpec())
	ks.tallies, errs[2] = kernel.New(talliesSpec())
	return ks, errors.Join(errs[:]...)
}

// close has nothing to add to the checks: it fails only on a device that they found lost.
func (ks *kernels) close() { _ = errors.Join(ks.fresh.Close(), ks.math.Close(), ks.tallies.Close()) }

// runOn runs n items in one batch.
func runOn(ctx context.Context, d device.Device, k *kernel.Kernel, n int, args ...kernel.Arg) error {
	p, err := pool.New([]device.Device{d}, pool.Lanes(1))
	if err != nil {
		return err
	}
	err = p.Each(ctx, func(ctx context.Context, l *pool.Lane) error { return k.Run(ctx, l, 0, n, args...) })
	return errors.Join(err, p.Close())
}

// checkFresh checks the compiler, every kind of argument, and the report of a failed item.
func (ks *kernels) checkFresh(f *fixture, d device.Device) {
	const n, firstFailed = 1031, 777
	x, got, want := words(0, n), make([]uint32, n), make([]uint32, n)
	for i := range want {
		want[i] = x[i]*ks.nonce + ks.steps[i%len(ks.steps)]
	}
	run := func(limit int64) error {
		return runOn(f.ctx, d, ks.fresh, n, kernel.Slice("x", x), kernel.Slice("y", got), kernel.Value("limit", limit))
	}
	f.do("compile", func() error { return ks.fresh.Compile(f.ctx, d) })
	f.do("run", func() error { return run(n) })
	f.do("output", func() error { return sameBits(got, want) })
	f.do("ff_fail", func() error {
		err := run(firstFailed)
		if item, ok := errors.AsType[*kernel.ItemError](err); ok && item.Index == firstFailed && item.Code == 7 {
			return nil
		}
		return errors.Join(fmt.Errorf("wrong outcome: item %d should fail first, with code 7", firstFailed), err)
	})
}
