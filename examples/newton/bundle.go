package main

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// A bundle is many fibres that share one strain. Their creep strains never leave the devices.
type bundle struct {
	strain, dt      float64   // what the next run evaluates
	stress, tangent []float64 // where its results land
	parts           map[device.Device]*part
	dispatcher      *dispatcher.WorkDispatcher[generator.Span, struct{}]
}

// A part is the fibres that live on one device.
type part struct {
	first            int
	committed, trial device.Buffer[float64]
	kernel           *device.Kernel
}

// newBundle spreads the fibres evenly. Their state is freed when the devices are closed.
func newBundle(devices []device.Device, fibres int) (*bundle, error) {
	b := &bundle{stress: make([]float64, fibres), tangent: make([]float64, fibres), parts: map[device.Device]*part{}}
	counts := make([]int, len(devices))
	for i, d := range devices {
		first := i * fibres / len(devices)
		counts[i] = (i+1)*fibres/len(devices) - first
		p, err := newPart(d, first, counts[i])
		if err != nil {
			return nil, err
		}
		b.parts[d] = p
	}
	// Partitioned sends a fibre to the same device in every run, so it finds its state there.
	var err error
	b.dispatcher, err = dispatcher.NewStaged(scheduler.Partitioned(devices, counts, 1<<13), b.locate, b.update, b.check)
	return b, err
}

func newPart(d device.Device, first, n int) (_ *part, err error) {
	p := &part{first: first}
	if p.committed, err = device.Alloc[float64](d, n); err != nil {
		return nil, err
	}
	if p.trial, err = device.Alloc[float64](d, n); err != nil || d.Kind() == device.CPU {
		return p, err
	}
	module, err := d.Load(fibrePTX)
	if err != nil {
		return nil, err
	}
	p.kernel, err = module.Kernel("relax")
	return p, err
}

// locate finds a batch's share of its device's state.
func (b *bundle) locate(_ context.Context, batch *dispatcher.Batch, s generator.Span) (part, error) {
	p := b.parts[batch.Lane().Device()]
	committed, err1 := p.committed.Slice(s.Lo-p.first, s.Hi-p.first)
	trial, err2 := p.trial.Slice(s.Lo-p.first, s.Hi-p.first)
	return part{s.Lo, committed, trial, p.kernel}, errors.Join(err1, err2)
}

// update writes the trial state and returns the batch's stresses. It leaves the committed state
// alone, so a run can be repeated or given up.
func (b *bundle) update(_ context.Context, batch *dispatcher.Batch, p part) ([]float64, error) {
	lane, n := batch.Lane(), batch.Len
	stress, tangent := b.stress[p.first:][:n], b.tangent[p.first:][:n]
	if p.kernel == nil {
		committed, err1 := p.committed.Host()
		trial, err2 := p.trial.Host()
		for i := range min(len(committed), len(trial)) {
			trial[i], stress[i], tangent[i] = relax(p.first+i, committed[i], b.strain, b.dt)
		}
		return stress, errors.Join(err1, err2)
	}
	gpuStress, err1 := pool.Scratch[float64](lane, n)
	gpuTangent, err2 := pool.Scratch[float64](lane, n)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	return stress, errors.Join(
		lane.Stream().Launch(p.kernel, device.Cover(n, 256), p.committed.Arg(), p.trial.Arg(), gpuStress.Arg(), gpuTangent.Arg(),
			device.Value(int64(p.first)), device.Value(int64(n)), device.Value(b.strain), device.Value(b.dt)),
		device.Download(lane.Stream(), stress, gpuStress),
		device.Download(lane.Stream(), tangent, gpuTangent))
}

// check runs once the downloads have landed.
func (b *bundle) check(_ context.Context, _ *dispatcher.Batch, stress []float64) (struct{}, error) {
	if slices.ContainsFunc(stress, math.IsNaN) {
		return struct{}{}, dispatcher.Recoverable(errors.New("a fibre did not converge"))
	}
	return struct{}{}, nil
}

// evaluate fills stress and tangent for a step of dt that ends at the given strain.
func (b *bundle) evaluate(ctx context.Context, strain, dt float64) error {
	b.strain, b.dt = strain, dt
	return b.dispatcher.Each(ctx, generator.Range(0, len(b.stress)))
}

// commit accepts the last evaluation, without moving a byte.
func (b *bundle) commit() {
	for _, p := range b.parts {
		p.committed, p.trial = p.trial, p.committed
	}
}
