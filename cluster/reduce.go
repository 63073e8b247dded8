package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native/mpi"
)

// An Op combines the ranks' elements. Integers wrap on overflow. The order in which floats are
// combined, and what Min and Max make of a NaN, are the MPI library's. The half floats of package
// collective are combined as float32 and rounded once.
type Op int

// Sum and Product apply to all numbers, Min and Max to real ones, And and Or to bool.
const (
	Sum Op = iota + 1
	Product
	Min
	Max
	And
	Or
)

var operators = [...]elem.Op{Sum: elem.Sum, Product: elem.Product, Min: elem.Min, Max: elem.Max, And: elem.And, Or: elem.Or}

func (op Op) valid() bool { return op >= Sum && int(op) < len(operators) }

// String returns the operator's name in lower case.
func (op Op) String() string {
	if !op.valid() {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return operators[op].String()
}

func (op Op) check(element elem.Type) error {
	logical, ordering := op == And || op == Or, op == Min || op == Max
	complexElement := element == elem.Complex64 || element == elem.Complex128
	if !op.valid() || logical != (element == elem.Bool) || ordering && complexElement {
		return fmt.Errorf("operator %v does not apply to %v", op, element)
	}
	return nil
}

// Reduce is a collective that combines the ranks' src, element by element, into the root's dst.
// dst has the length of src and may be src itself; other ranks' dst is ignored.
func Reduce[T Element](ctx context.Context, c *Comm, op Op, dst, src []T, root int) error {
	s := signature{kind: kindReduce, count: len(src), element: elem.TypeOf[T](), op: op, root: root}
	return c.reduce(ctx, s, elem.Bytes(dst), elem.Bytes(src))
}

// AllReduce is like [Reduce], but every rank gets the result.
func AllReduce[T Element](ctx context.Context, c *Comm, op Op, dst, src []T) error {
	s := signature{kind: kindAllReduce, count: len(src), element: elem.TypeOf[T](), op: op}
	return c.reduce(ctx, s, elem.Bytes(dst), elem.Bytes(src))
}

func (c *Comm) reduce(ctx context.Context, s signature, dst, src []byte) error {
	width := s.element.Size()
	invalid := cmp.Or(s.op.check(s.element), c.checkRank("root", s.root))
	switch {
	case s.kind == kindReduce && !c.is(s.root):
		dst = nil
	case len(dst) != len(src):
		invalid = fmt.Errorf("dst has %d elements and src has %d", len(dst)/width, len(src)/width)
	case overlap(dst, src) && &dst[0] != &src[0]:
		invalid = errors.New("dst and src overlap without being the same")
	}
	return c.collective(ctx, s, invalid, func(r *round) error {
		if c.size == 1 {
			copy(dst, src)
			return nil
		}
		op := mpi.Collective{Pattern: mpi.AllReduce, Type: s.element, Op: operators[s.op], Root: s.root}
		if s.kind == kindReduce {
			op.Pattern = mpi.Reduce
		}
		for lo := 0; lo < len(src); lo += mpi.Segment() {
			hi := min(lo+mpi.Segment(), len(src))
			op.Own, op.Count = src[lo:hi], (hi-lo)/width
			if dst != nil {
				op.Whole = dst[lo:hi]
			}
			op.InPlace = overlap(dst, src)
			if err := r.reduce(op); err != nil {
				return err
			}
		}
		return nil
	})
}
