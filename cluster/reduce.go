package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// An Op combines the ranks' elements. Integers wrap on overflow. The order in which floats are
// combined, and what Min and Max make of a NaN, are the MPI library's.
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

var operators = [...]struct {
	name     string
	constant mpi.Constant
}{
	Sum: {"sum", mpi.Sum}, Product: {"product", mpi.Product}, Min: {"min", mpi.Min},
	Max: {"max", mpi.Max}, And: {"and", mpi.And}, Or: {"or", mpi.Or},
}

var datatypes = [...]mpi.Constant{
	reflect.Bool: mpi.Bool, reflect.Int: mpi.Int64, reflect.Uint: mpi.Uint64, // MPI loads only on 64-bit systems
	reflect.Int8: mpi.Int8, reflect.Int16: mpi.Int16, reflect.Int32: mpi.Int32, reflect.Int64: mpi.Int64,
	reflect.Uint8: mpi.Uint8, reflect.Uint16: mpi.Uint16, reflect.Uint32: mpi.Uint32, reflect.Uint64: mpi.Uint64,
	reflect.Float32: mpi.Float32, reflect.Float64: mpi.Float64,
	reflect.Complex64: mpi.Complex64, reflect.Complex128: mpi.Complex128,
}

// String returns the operator's name in lower case.
func (op Op) String() string {
	if op < Sum || op > Or {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return operators[op].name
}

func (op Op) check(element reflect.Kind) error {
	logical, ordering := op == And || op == Or, op == Min || op == Max
	complexElement := element == reflect.Complex64 || element == reflect.Complex128
	if op < Sum || op > Or || logical != (element == reflect.Bool) || ordering && complexElement {
		return fmt.Errorf("operator %v does not apply to %v", op, element)
	}
	return nil
}

// Reduce is a collective that combines the ranks' src, element by element, into the root's dst.
// dst has the length of src and may be src itself; other ranks' dst is ignored.
func Reduce[T Element](ctx context.Context, c *Comm, op Op, dst, src []T, root int) error {
	s := signature{kind: kindReduce, count: len(src), element: kindOf[T](), op: op, root: root}
	return c.reduce(ctx, s, asBytes(dst), asBytes(src), sizeOf[T]())
}

// AllReduce is like [Reduce], but every rank gets the result.
func AllReduce[T Element](ctx context.Context, c *Comm, op Op, dst, src []T) error {
	s := signature{kind: kindAllReduce, count: len(src), element: kindOf[T](), op: op}
	return c.reduce(ctx, s, asBytes(dst), asBytes(src), sizeOf[T]())
}

func (c *Comm) reduce(ctx context.Context, s signature, dst, src []byte, width int) error {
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
		op := mpi.Collective{Pattern: mpi.AllReduce, Type: datatypes[s.element], Op: operators[s.op].constant, Root: s.root}
		if s.kind == kindReduce {
			op.Pattern = mpi.Reduce
		}
		for lo := 0; lo < len(src); lo += mpi.Segment {
			hi := min(lo+mpi.Segment, len(src))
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
