package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/team"
)

//go:generate go test -run TestPTXIsCurrent -update

var (
	//go:embed swarm.c
	source []byte
	//go:embed swarm.ptx
	ptx []byte

	spec = kernel.Spec{
		Path: "swarm.c", Source: source, PTX: ptx,
		Inputs:  []kernel.Field{{Name: "phase", Type: kernel.Float64}},
		Outputs: []kernel.Field{{Name: "next", Type: kernel.Float64}},
		Params: []kernel.Param{
			{Name: "first", Type: kernel.Bool}, {Name: "scale", Type: kernel.Float64},
			{Name: "pull_x", Type: kernel.Float64}, {Name: "pull_y", Type: kernel.Float64},
		},
		Tallies: []kernel.Tally{{Name: "field", Type: kernel.Int64, Shape: []int{2}, Op: collective.Sum}},
	}
	// move is made by every rank, before the team starts.
	move *kernel.Kernel
)

// scale is what one oscillator adds to the field, at most.
const scale = 1 << 30

// A shard is one worker's part of the swarm. It never leaves that worker.
type shard struct {
	first, total int
	phase, next  device.Buffer[float64]
	started      bool
}

var newShard = team.Register1("newShard", func(_ context.Context, w *team.Worker, total int) (*shard, error) {
	first, end := w.ID()*total/w.Workers(), (w.ID()+1)*total/w.Workers()
	phase, err1 := device.Alloc[float64](w.Device(), end-first)
	next, err2 := device.Alloc[float64](w.Device(), end-first)
	return &shard{first: first, total: total, phase: phase, next: next}, errors.Join(err1, err2)
})

// step moves a shard in the whole swarm's field, and leaves the shard's own field in its place.
var step = team.Register3("step", func(ctx context.Context, w *team.Worker, s *shard, field device.Buffer[int64], coupling float64) (struct{}, error) {
	var sum [2]int64
	if err := errors.Join(device.Download(w.Stream(), sum[:], field), device.Fill(w.Stream(), field, 0), w.Stream().Sync(ctx)); err != nil {
		return struct{}{}, err
	}
	pull := coupling / scale / float64(s.total)
	err := move.Run(ctx, w.Lane(), s.first, s.phase.Len(),
		kernel.Buffer("phase", s.phase), kernel.Buffer("next", s.next), kernel.Buffer("field", field),
		kernel.Value("first", !s.started), kernel.Value("scale", float64(scale)),
		kernel.Value("pull_x", pull*float64(sum[0])), kernel.Value("pull_y", pull*float64(sum[1])))
	s.phase, s.next, s.started = s.next, s.phase, true
	return struct{}{}, err
})
