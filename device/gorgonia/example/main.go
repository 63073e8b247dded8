// Command example squares numbers on every GPU, with a kernel that gorgonia.org/cu loads and launches.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/device/gorgonia"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

//go:generate go run github.com/fanfold/fanfold/internal/cmd/genptx -o square.ptx square.cu
//go:embed square.ptx
var ptx string

// kernel is loaded once on each GPU, and lasts as long as its context.
var kernel = pool.PerDevice(func(l *pool.Lane) (f cu.Function, err error) {
	err = gorgonia.Run(l.Stream(), func(cu.CUContext, cu.Stream) error {
		module, err := cu.LoadData(ptx)
		if err == nil {
			f, err = module.Function("square")
		}
		return err
	})
	return f, err
}, nil)

func square(_ context.Context, b *dispatcher.Batch, xs []float32) ([]float32, error) {
	lane, s := b.Lane(), b.Lane().Stream()
	buffer, err := pool.Scratch[float32](lane, len(xs))
	if err != nil {
		return nil, err
	}
	if err := device.Upload(s, buffer, xs); err != nil {
		return nil, err
	}
	p, err := gorgonia.Ptr(s, buffer)
	if err != nil {
		return nil, err
	}
	err = gorgonia.Run(s, func(_ cu.CUContext, stream cu.Stream) error {
		n := int64(len(xs))
		args := []unsafe.Pointer{unsafe.Pointer(&p), unsafe.Pointer(&n)}
		return kernel.Get(lane).Launch((len(xs)+255)/256, 1, 1, 256, 1, 1, 0, stream, args)
	})
	if err != nil {
		return nil, err
	}
	return xs, device.Download(s, xs, buffer)
}

func run() error {
	gpus, err := device.Open("cuda")
	if err != nil {
		return err
	}
	defer device.CloseAll(gpus)
	d, err := dispatcher.New(scheduler.RoundRobin(gpus, 2), square, dispatcher.Pool(kernel))
	if err != nil {
		return err
	}
	defer d.Close()
	squares, err := d.Run(context.Background(), generator.Slice([]float32{1, 2, 3, 4, 5}))
	if err == nil {
		fmt.Println(squares)
	}
	return err
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
