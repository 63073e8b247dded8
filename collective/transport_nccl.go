package collective

import (
	"context"
	"fmt"

	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/native/nccl"
)

// connect makes the communicator when it is first needed, and again after a failure aborted it.
func (g *Group) connect(ctx context.Context) error {
	if g.comm != nil {
		return nil
	}
	ranks := make([]nccl.Member, len(g.members))
	for i, m := range g.members {
		ranks[i] = nccl.Member{Rank: i, Stream: m.stream}
	}
	id, err := g.nccl.NewID()
	if err == nil {
		g.comm, err = g.nccl.Join(ctx, id, len(ranks), ranks...)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w (the option Reproducible does without NCCL)", err)
	}
	return err
}

func (g *Group) runNCCL(ctx context.Context, p plan) error {
	queue, jobs := p.viaNCCL, p.jobs
	if queue == nil {
		queue = g.sendAndReceive
	}
	err := g.comm.Run(ctx, func(b *nccl.Batch) { queue(b, jobs) })
	if err != nil {
		g.comm = nil
	}
	return err
}

func (g *Group) sendAndReceive(b *nccl.Batch, jobs []fused.Job) {
	for _, j := range jobs {
		sender, receiver := g.holder(j.Srcs[0]).rank, g.holder(j.Dsts[0]).rank
		b.Send(sender, receiver, j.Srcs[0])
		b.Recv(receiver, sender, j.Dsts[0])
	}
}
