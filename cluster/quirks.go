package cluster

import "github.com/fanfold/fanfold/internal/native/mpi"

// reduce runs one segment of a reduction, steering round the cases that common libraries get wrong.
// Every library takes the same way, so that results do not depend on which is installed.
func (r *round) reduce(op mpi.Collective) error {
	ordering := op.Op == mpi.Min || op.Op == mpi.Max
	switch {
	// Open MPI's vector code saturates these sums where its scalar code wraps.
	case op.Op == mpi.Sum && (op.Type == mpi.Int8 || op.Type == mpi.Uint8):
		return reduceAs[uint8, int32](r, op, mpi.Int32, 0)
	case op.Op == mpi.Sum && (op.Type == mpi.Int16 || op.Type == mpi.Uint16):
		return reduceAs[uint16, int32](r, op, mpi.Int32, 0)

	// MPICH 4.0 compares unsigned integers as signed. With the top bit flipped, that order is right.
	case ordering && op.Type == mpi.Uint8:
		return reduceAs[uint8, int8](r, op, mpi.Int8, 1<<7)
	case ordering && op.Type == mpi.Uint16:
		return reduceAs[uint16, int16](r, op, mpi.Int16, 1<<15)
	case ordering && op.Type == mpi.Uint32:
		return reduceAs[uint32, int32](r, op, mpi.Int32, 1<<31)
	case ordering && op.Type == mpi.Uint64:
		return reduceAs[uint64, int64](r, op, mpi.Int64, 1<<63)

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

// reduceAs reduces elements of type T as the type Wire, after flipping the given bits.
func reduceAs[T uint8 | uint16 | uint32 | uint64, Wire int8 | int16 | int32 | int64](r *round, op mpi.Collective, wire mpi.Constant, flip T) error {
	const chunk = 1 << 20 // elements; bounds the scratch memory
	src, dst := asElements[T](op.Own), asElements[T](op.Whole)
	for lo := 0; lo < len(src); lo += chunk {
		n := min(chunk, len(src)-lo)
		bytes := n * sizeOf[Wire]()
		scratch := buffers.get(2 * bytes)
		op.Own, op.Whole, op.Count, op.Type, op.InPlace = scratch[:bytes], scratch[bytes:], n, wire, false
		in, out := asElements[Wire](op.Own), asElements[Wire](op.Whole)
		for i := range in {
			in[i] = Wire(src[lo+i] ^ flip)
		}
		if err := r.run(op, bytes); err != nil {
			return private(err)
		}
		for i := 0; i < n && dst != nil; i++ {
			dst[lo+i] = T(out[i]) ^ flip
		}
		buffers.put(scratch)
	}
	return nil
}
