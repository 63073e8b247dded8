package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native/mpi"
)

// Gather is a collective that joins the ranks' src, all of one length, in rank order in the root's
// dst, which has Size() times that length. Other ranks' dst is ignored.
func Gather[T Element](ctx context.Context, c *Comm, dst, src []T, root int) error {
	invalid := c.checkRank("root", root)
	if c.is(root) {
		invalid = c.checkParts("dst", len(dst), len(src))
	}
	s := signature{kind: kindGather, count: len(src), element: movedAs[T](), root: root}
	return c.collective(ctx, s, invalid, func(r *round) error {
		return r.exchangeEven(mpi.Gather, elem.Bytes(dst), elem.Bytes(src), root)
	})
}

// AllGather is like [Gather], but every rank gets the result.
func AllGather[T Element](ctx context.Context, c *Comm, dst, src []T) error {
	s := signature{kind: kindAllGather, count: len(src), element: movedAs[T]()}
	return c.collective(ctx, s, c.checkParts("dst", len(dst), len(src)), func(r *round) error {
		return r.exchangeEven(mpi.AllGather, elem.Bytes(dst), elem.Bytes(src), c.rank)
	})
}

// Scatter is a collective that cuts the root's src into Size() equal parts, and copies each into
// its rank's dst. Other ranks' src is ignored.
func Scatter[T Element](ctx context.Context, c *Comm, dst, src []T, root int) error {
	invalid := c.checkRank("root", root)
	if c.is(root) {
		invalid = c.checkParts("src", len(src), len(dst))
	}
	s := signature{kind: kindScatter, count: len(dst), element: movedAs[T](), root: root}
	return c.collective(ctx, s, invalid, func(r *round) error {
		return r.exchangeEven(mpi.Scatter, elem.Bytes(src), elem.Bytes(dst), root)
	})
}

func (c *Comm) checkParts(name string, whole, part int) error {
	if c != nil && whole != part*c.size {
		return fmt.Errorf("%s has %d elements, but %d ranks with %d each make %d", name, whole, c.size, part, part*c.size)
	}
	return nil
}

// GatherUneven is like [Gather] for parts of any lengths, which need not be known beforehand. The
// root gets the joined parts, in dst if that has the capacity, and their lengths. Other ranks get nil.
func GatherUneven[T Element](ctx context.Context, c *Comm, dst, src []T, root int) (all []T, counts []int, err error) {
	return gatherUneven(ctx, c, signature{kind: kindGatherUneven, root: root}, nil, dst, src)
}

// AllGatherUneven is like [GatherUneven], but every rank gets the result.
func AllGatherUneven[T Element](ctx context.Context, c *Comm, dst, src []T) (all []T, counts []int, err error) {
	return gatherUneven(ctx, c, signature{kind: kindAllGatherUneven}, nil, dst, src)
}

func gatherUneven[T Element](ctx context.Context, c *Comm, s signature, invalid error, dst, src []T) (all []T, counts []int, err error) {
	s.element = movedAs[T]()
	err = c.collective(ctx, s, cmp.Or(invalid, c.checkRank("root", s.root)), func(r *round) (err error) {
		pattern, root := mpi.GatherV, s.root
		if s.kind == kindAllGatherUneven || s.kind == kindAllGatherValues {
			pattern, root = mpi.AllGatherV, c.rank
		}
		all, counts, err = gatherParts(r, pattern, root, dst, src)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return all, counts, nil
}

func gatherParts[T Element](r *round, pattern mpi.Pattern, root int, dst, src []T) (all []T, counts []int, err error) {
	c := r.comm
	lengths := make([]int, c.size)
	lengths[c.rank] = len(src)
	if err := r.exchangeEven(mpi.AllGather, elem.Bytes(lengths), elem.Bytes(lengths[c.rank:c.rank+1]), c.rank); err != nil {
		return nil, nil, notAbandoned(err)
	}
	if c.rank == root {
		all, counts = resize(dst, total(lengths)), lengths
	}
	return all, counts, r.exchange(pattern, elem.Bytes(all), elem.Bytes(src), lengths, elem.Stride[T](), root)
}

// ScatterUneven is like [Scatter], but rank i gets the next counts[i] elements of src, in dst if
// that has the capacity. Only the root's src and counts are read.
func ScatterUneven[T Element](ctx context.Context, c *Comm, dst, src []T, counts []int, root int) ([]T, error) {
	return scatterUneven(ctx, c, signature{kind: kindScatterUneven, root: root}, nil, dst, src, counts)
}

func scatterUneven[T Element](ctx context.Context, c *Comm, s signature, invalid error, dst, src []T, counts []int) ([]T, error) {
	s.element = movedAs[T]()
	if invalid = cmp.Or(invalid, c.checkRank("root", s.root)); invalid == nil && c.is(s.root) {
		invalid = c.checkCounts(counts, len(src))
	}
	err := c.collective(ctx, s, invalid, func(r *round) error {
		r.lengths = resize(r.lengths, c.size)
		copy(r.lengths, counts)
		if err := r.broadcast(elem.Bytes(r.lengths), s.root); err != nil {
			return notAbandoned(err)
		}
		dst = resize(dst, r.lengths[c.rank])
		return r.exchange(mpi.ScatterV, elem.Bytes(src), elem.Bytes(dst), r.lengths, elem.Stride[T](), s.root)
	})
	if err != nil {
		return nil, err
	}
	return dst, nil
}

func (c *Comm) checkCounts(counts []int, n int) error {
	switch {
	case len(counts) != c.size:
		return fmt.Errorf("there are %d counts for %d ranks", len(counts), c.size)
	case slices.Min(counts) < 0:
		return fmt.Errorf("count %d is negative", slices.Min(counts))
	case slices.Max(counts) > n || total(counts) != n:
		return fmt.Errorf("the counts do not add up to the %d elements of src", n)
	}
	return nil
}

func total(counts []int) (n int) {
	for _, count := range counts {
		n += count
	}
	return n
}
