package main

import (
	"context"
	"errors"
	"slices"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// timeFanfoldOnGPU times the three jobs with default settings. The caller closes the devices, which
// frees what was made on them.
func timeFanfoldOnGPU(ctx context.Context, gpus []device.Device, streamed, summed, rounds int) ([]gpuTime, error) {
	var all []gpuTime
	for _, job := range []string{"ordinary", "pinned", "sum"} {
		var t trial
		var shut func() error
		var err error
		if job == "sum" {
			t, shut, err = sumTrial(ctx, gpus, summed)
		} else {
			t, shut, err = streamTrial(ctx, gpus[0], streamed, job == "pinned")
		}
		if err != nil {
			return nil, err
		}
		took, err := medians(ctx, []trial{t}, rounds)
		if err = errors.Join(err, shut()); err != nil {
			return nil, err
		}
		all = append(all, gpuTime{Job: job, Name: "fanfold", Seconds: took[0].Seconds()})
	}
	return all, nil
}

func streamTrial(ctx context.Context, gpu device.Device, n int, pinned bool) (t trial, shut func() error, err error) {
	x, y := make([]float32, n), make([]float32, n)
	for i := range x {
		x[i] = float32(i % 1000)
	}
	if pinned {
		_, errX := device.Pin(gpu, x)
		_, errY := device.Pin(gpu, y)
		if err := errors.Join(errX, errY); err != nil {
			return t, nil, err
		}
	}
	module, err := gpu.Load(affinePTX)
	if err != nil {
		return t, nil, err
	}
	kernel, err := module.Kernel("affine")
	if err != nil {
		return t, nil, err
	}
	d, err := dispatcher.New(scheduler.Adaptive([]device.Device{gpu}),
		func(_ context.Context, b *dispatcher.Batch, s generator.Span) (none struct{}, _ error) {
			buffer, err := pool.Scratch[float32](b.Lane(), b.Len)
			if err != nil {
				return none, err
			}
			stream := b.Lane().Stream()
			return none, errors.Join(
				device.Upload(stream, buffer, x[s.Lo:s.Hi]),
				stream.Launch(kernel, device.Cover(b.Len, 256), buffer.Arg(), device.Value(int64(b.Len))),
				device.Download(stream, y[s.Lo:s.Hi], buffer))
		})
	if err != nil {
		return t, nil, err
	}
	return trial{"streaming", func() error { return d.Each(ctx, generator.Range(0, n)) }, func() error {
		defer clear(y)
		if !slices.EqualFunc(x, y, func(x, y float32) bool { return y == 2*x+1 }) {
			return errWrong
		}
		return nil
	}}, d.Close, nil
}

func sumTrial(ctx context.Context, gpus []device.Device, n int) (t trial, shut func() error, err error) {
	sources := make([]device.Buffer[float32], len(gpus))
	for i, gpu := range gpus {
		if sources[i], err = filled(ctx, gpu, n, float32(i)); err != nil {
			return t, nil, err
		}
	}
	total, err := filled(ctx, gpus[0], n, -1)
	if err != nil {
		return t, nil, err
	}
	stream, err := gpus[0].NewStream()
	if err != nil {
		return t, nil, err
	}
	group, err := collective.NewGroup(gpus)
	if err != nil {
		return t, nil, err
	}
	got, want := make([]float32, n), float32(len(gpus)*(len(gpus)-1)/2)
	return trial{"sum", func() error { return collective.Reduce(ctx, group, collective.Sum, total, sources) }, func() error {
		if err := errors.Join(device.Download(stream, got, total), stream.Sync(ctx)); err != nil {
			return err
		}
		if slices.Min(got) != want || slices.Max(got) != want {
			return errWrong
		}
		return nil
	}}, group.Close, nil
}

func filled(ctx context.Context, gpu device.Device, n int, value float32) (b device.Buffer[float32], err error) {
	if b, err = device.Alloc[float32](gpu, n); err != nil {
		return b, err
	}
	stream, err := gpu.NewStream()
	if err != nil {
		return b, err
	}
	return b, errors.Join(device.Fill(stream, b, value), stream.Sync(ctx), stream.Close())
}
