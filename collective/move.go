package collective

import (
	"context"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/native/nccl"
)

// Broadcast copies src, which may be on any member, to every member's destination. All have one
// length, and src may be its member's destination.
func Broadcast[T any](ctx context.Context, g *Group, dst []device.Buffer[T], src device.Buffer[T]) error {
	return g.do(ctx, "broadcast", func() (plan, error) {
		c := checker[T]{group: g}
		dsts := c.each(destination, dst)
		from, root := c.one(source, src)
		c.length(destination, from.Len(), dsts...)
		return plan{pass: fused.Copy, jobs: []fused.Job{copyJob(from, dsts...)}, viaNCCL: func(b *nccl.Batch, _ []fused.Job) {
			for i, to := range dsts {
				b.Broadcast(i, root.rank, to, onlyAt(root.rank, i, from))
			}
		}}, c.err
	})
}

// AllGather joins the members' sources, which have one length, in rank order into every member's
// destination. Source i may be block i of dst[i].
func AllGather[T any](ctx context.Context, g *Group, dst, src []device.Buffer[T]) error {
	return g.do(ctx, "all-gather", func() (plan, error) {
		c := checker[T]{group: g}
		dsts, srcs := c.each(destination, dst), c.each(source, src)
		block := srcs[0].Len()
		c.length(source, block, srcs...)
		c.length(destination, block*len(srcs), dsts...)
		p := plan{pass: fused.Copy, viaNCCL: func(b *nccl.Batch, _ []fused.Job) {
			for i := range srcs {
				b.AllGather(i, dsts[i], srcs[i])
			}
		}}
		for i, from := range srcs {
			p.jobs = append(p.jobs, copyJob(from, blocksAt(i, block, dsts)...))
		}
		return p, c.err
	})
}

// AllToAll cuts each buffer into as many equal blocks as there are members, and copies block j of
// src[i] to block i of dst[j]. All have one length. If dst[i] is src[i], member i needs room for a
// copy of it during the call.
func AllToAll[T any](ctx context.Context, g *Group, dst, src []device.Buffer[T]) error {
	return g.do(ctx, "all-to-all", func() (plan, error) {
		c := checker[T]{group: g}
		dsts, srcs := c.each(destination, dst), c.each(source, src)
		block := c.block(srcs)
		p := plan{pass: fused.Copy}
		if c.length(destination, srcs[0].Len(), dsts...); c.err != nil {
			return p, c.err
		}
		for i, from := range srcs {
			p.footprint = append(p.footprint, copyJob(from, dsts[i]))
			if from.Same(dsts[i]) && len(srcs) > 1 {
				aside, err := g.members[i].allocAside(from.Len())
				if err != nil {
					return p, err
				}
				p.saves = append(p.saves, copyJob(from, aside))
				from = aside
			}
			for j, to := range blocksAt(i, block, dsts) {
				p.jobs = append(p.jobs, copyJob(from.Slice(j*block, (j+1)*block), to))
			}
		}
		return p, nil
	})
}

// allocAside first waits for earlier work. The driver may block an allocation behind it, and if the
// context ended then, the GPU would be lost.
func (m *member) allocAside(bytes int) (dev.Region, error) {
	ctx := m.stream.Watched()
	if err := awaitEarlierWork(ctx, []*member{m}); err != nil {
		return dev.Region{}, err
	}
	aside, err := m.device.AllocWithin(ctx, bytes)
	return aside, m.blame(err)
}

// Scatter hands out src, which may be on any member, in rank order. The destinations may differ in
// length, and together are as long as src. That member's destination may be its own part of src.
func Scatter[T any](ctx context.Context, g *Group, dst []device.Buffer[T], src device.Buffer[T]) error {
	return g.do(ctx, "scatter", func() (plan, error) {
		c := checker[T]{group: g}
		dsts := c.each(destination, dst)
		p := plan{pass: fused.Copy}
		for i, part := range c.parts(source, src, dsts) {
			p.jobs = append(p.jobs, copyJob(part, dsts[i]))
		}
		return p, c.err
	})
}

// Gather joins the members' sources in rank order into dst, which may be on any member. They may
// differ in length, and together are as long as dst. That member's source may be its own part of dst.
func Gather[T any](ctx context.Context, g *Group, dst device.Buffer[T], src []device.Buffer[T]) error {
	return g.do(ctx, "gather", func() (plan, error) {
		c := checker[T]{group: g}
		srcs := c.each(source, src)
		p := plan{pass: fused.Copy}
		for i, part := range c.parts(destination, dst, srcs) {
			p.jobs = append(p.jobs, copyJob(srcs[i], part))
		}
		return p, c.err
	})
}

// Send copies src to dst, which have one length and may be on any members. The others take no part.
func Send[T any](ctx context.Context, g *Group, dst, src device.Buffer[T]) error {
	return g.do(ctx, "send", func() (plan, error) {
		c := checker[T]{group: g}
		to, receiver := c.one(destination, dst)
		from, sender := c.one(source, src)
		c.length(destination, from.Len(), to)
		return plan{pass: fused.Copy, jobs: []fused.Job{copyJob(from, to)}, only: slices.Compact([]*member{sender, receiver})}, c.err
	})
}

// parts cuts a buffer on any member into pieces as long as the given regions.
func (c *checker[T]) parts(r role, b device.Buffer[T], like []dev.Region) []dev.Region {
	whole, _ := c.one(r, b)
	parts := make([]dev.Region, len(like))
	end := 0
	for i, piece := range like {
		parts[i] = whole.Slice(end, end+piece.Len())
		end += piece.Len()
	}
	c.length(r, end, whole)
	return parts
}

func copyJob(src dev.Region, dsts ...dev.Region) fused.Job {
	return fused.Job{Dsts: dsts, Srcs: []dev.Region{src}}
}
