package collective

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/native/nccl"
)

// AllReduce combines the members' sources, element by element, into every member's destination.
// All have one length, and dst[i] may be src[i].
func AllReduce[T Number](ctx context.Context, g *Group, op Op, dst, src []device.Buffer[T]) error {
	return AllReduceMany(ctx, g, op, [][]device.Buffer[T]{dst}, [][]device.Buffer[T]{src})
}

// AllReduceMany is [AllReduce] of each srcs[j] into dsts[j], whose lengths may differ with j, in one
// call and one launch on each GPU.
func AllReduceMany[T Number](ctx context.Context, g *Group, op Op, dsts, srcs [][]device.Buffer[T]) error {
	return g.do(ctx, "all-reduce", func() (plan, error) {
		p, r, err := planMany(g, op, len(dsts), srcs, func(c *checker[T], j int) []dev.Region {
			return c.each(destination, dsts[j])
		})
		p.viaNCCL = func(b *nccl.Batch, jobs []fused.Job) {
			for _, j := range jobs {
				for i, src := range j.Srcs {
					b.AllReduce(i, r, j.Dsts[i], src)
				}
			}
		}
		return p, err
	})
}

// Reduce combines the members' sources into dst, which may be on any member, and may be that
// member's source. All have one length.
func Reduce[T Number](ctx context.Context, g *Group, op Op, dst device.Buffer[T], src []device.Buffer[T]) error {
	return ReduceMany(ctx, g, op, []device.Buffer[T]{dst}, [][]device.Buffer[T]{src})
}

// ReduceMany is [Reduce] of each srcs[j] into dsts[j], whose lengths and members may differ with j,
// in one call and one launch on each GPU.
func ReduceMany[T Number](ctx context.Context, g *Group, op Op, dsts []device.Buffer[T], srcs [][]device.Buffer[T]) error {
	return g.do(ctx, "reduce", func() (plan, error) {
		p, r, err := planMany(g, op, len(dsts), srcs, func(c *checker[T], j int) []dev.Region {
			dst := g.takeRegions(1)
			dst[0], _ = c.one(destination, dsts[j])
			return dst
		})
		p.viaNCCL = func(b *nccl.Batch, jobs []fused.Job) {
			for _, j := range jobs {
				root := g.holder(j.Dsts[0]).rank
				for i, src := range j.Srcs {
					b.Reduce(i, r, root, onlyAt(root, i, j.Dsts[0]), src)
				}
			}
		}
		return p, err
	})
}

// ReduceScatter cuts each source into as many equal blocks as there are members, and combines the
// blocks numbered i into dst[i]. That may be block i of src[i].
func ReduceScatter[T Number](ctx context.Context, g *Group, op Op, dst, src []device.Buffer[T]) error {
	return g.do(ctx, "reduce-scatter", func() (plan, error) {
		p, r, err := planReduction[T](g, op)
		c := checker[T]{g, err}
		dsts, srcs := c.each(destination, dst), c.each(source, src)
		block := c.block(srcs)
		if c.length(destination, block, dsts...); c.err != nil {
			return p, c.err
		}
		for i := range dsts {
			p.jobs = append(p.jobs, fused.Job{Dsts: dsts[i : i+1], Srcs: blocksAt(i, block, srcs)})
		}
		p.viaNCCL = func(b *nccl.Batch, _ []fused.Job) {
			for i := range dsts {
				b.ReduceScatter(i, r, dsts[i], srcs[i])
			}
		}
		return p, nil
	})
}

func planReduction[T Number](g *Group, op Op) (plan, nccl.Reduction, error) {
	pass := fused.Pass{Op: elem.Op(op), Type: elem.TypeOf[T]()}
	var r nccl.Reduction
	if g.nccl != nil {
		r, _ = nccl.ReductionOf(pass.Op, pass.Type)
	}
	switch {
	case !vec.HasOp(pass.Op):
		return plan{}, r, fmt.Errorf("%w: %v is not an operator", device.ErrInvalid, op)
	case g.transportFor(pass.Op, pass.Type) == 0:
		return plan{}, r, fmt.Errorf("%w: NCCL would break the rules for the %v of %v", errors.ErrUnsupported, op, pass.Type)
	}
	return plan{pass: pass}, r, nil
}

// planMany makes a job of each list of sources that is not empty.
func planMany[T Number](g *Group, op Op, dsts int, srcs [][]device.Buffer[T],
	dstsOf func(c *checker[T], j int) []dev.Region) (plan, nccl.Reduction, error) {
	p, r, err := planReduction[T](g, op)
	if err != nil {
		return p, r, err
	}
	if dsts != len(srcs) {
		return p, r, fmt.Errorf("%w: destinations for %d reductions, and sources for %d", device.ErrLength, dsts, len(srcs))
	}
	c := checker[T]{group: g}
	for j := range srcs {
		job := fused.Job{Dsts: dstsOf(&c, j), Srcs: c.each(source, srcs[j])}
		c.length(source, job.Bytes(), job.Srcs...)
		c.length(destination, job.Bytes(), job.Dsts...)
		switch {
		case c.err != nil && len(srcs) > 1:
			return p, r, fmt.Errorf("reduction %d: %w", j, c.err)
		case c.err != nil:
			return p, r, c.err
		case job.Bytes() > 0:
			p.jobs = append(p.jobs, job)
		}
	}
	return p, r, nil
}

// blocksAt returns block i of each region.
func blocksAt(i, block int, regions []dev.Region) []dev.Region {
	blocks := make([]dev.Region, len(regions))
	for j, r := range regions {
		blocks[j] = r.Slice(i*block, (i+1)*block)
	}
	return blocks
}

// onlyAt returns r for the root, and no region for another rank.
func onlyAt(root, rank int, r dev.Region) dev.Region {
	if rank != root {
		return dev.Region{}
	}
	return r
}
