package cluster

import (
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native/mpi"
)

// reduce runs one segment of a reduction, and works round what common libraries lack or get wrong.
// Every library takes the same path, so that results do not depend on which is installed.
func (r *round) reduce(op mpi.Collective) error {
	ordering := op.Op == elem.Min || op.Op == elem.Max
	switch {
	case op.Type.IsHalf():
		return reduceConverted(r, op, op.Type.Widen, op.Type.Narrow)

	// Open MPI's vector code saturates these sums where its scalar code wraps.
	case op.Op == elem.Sum && (op.Type == elem.Int8 || op.Type == elem.Uint8):
		return reduceSigned[uint8, int32](r, op, 0)
	case op.Op == elem.Sum && (op.Type == elem.Int16 || op.Type == elem.Uint16):
		return reduceSigned[uint16, int32](r, op, 0)

	// MPICH 4.0 compares unsigned integers as signed. With the top bit flipped, that order is right.
	case ordering && op.Type == elem.Uint8:
		return reduceSigned[uint8, int8](r, op, 1<<7)
	case ordering && op.Type == elem.Uint16:
		return reduceSigned[uint16, int16](r, op, 1<<15)
	case ordering && op.Type == elem.Uint32:
		return reduceSigned[uint32, int32](r, op, 1<<31)
	case ordering && op.Type == elem.Uint64:
		return reduceSigned[uint64, int64](r, op, 1<<63)

	// MPICH 4.0 crashes on a large reduction in place at a root other than 0.
	case op.Pattern == mpi.Reduce && op.InPlace && op.Root != 0:
		op.Own, op.InPlace = buffers.clone(op.Own), false
		err := r.run(op, len(op.Own))
		if err == nil {
			buffers.put(op.Own)
		}
		return err
	}
	return r.run(op, len(op.Own))
}

// reduceSigned reduces elements of type T as the type Wire, after flipping the given bits.
func reduceSigned[T uint8 | uint16 | uint32 | uint64, Wire int8 | int16 | int32 | int64](r *round, op mpi.Collective, flip T) error {
	return reduceConverted(r, op, func(dst []Wire, src []T) {
		for i, x := range src {
			dst[i] = Wire(x ^ flip)
		}
	}, func(dst []T, src []Wire) {
		for i, x := range src {
			dst[i] = T(x) ^ flip
		}
	})
}

// reduceConverted reduces elements of type T as the type Wire.
func reduceConverted[T, Wire Element](r *round, op mpi.Collective, toWire func([]Wire, []T), fromWire func([]T, []Wire)) error {
	const chunk = 1 << 20 // elements; bounds the scratch memory
	src, dst := elem.View[T](op.Own), elem.View[T](op.Whole)
	op.Type, op.InPlace = elem.TypeOf[Wire](), false
	for lo := 0; lo < len(src); lo += chunk {
		n := min(chunk, len(src)-lo)
		bytes := n * op.Type.Size()
		scratch := buffers.get(2 * bytes)
		op.Own, op.Whole, op.Count = scratch[:bytes], scratch[bytes:], n
		toWire(elem.View[Wire](op.Own), src[lo:lo+n])
		if err := r.run(op, bytes); err != nil {
			return notAbandoned(err)
		}
		if len(dst) > 0 {
			fromWire(dst[lo:lo+n], elem.View[Wire](op.Whole))
		}
		buffers.put(scratch)
	}
	return nil
}
