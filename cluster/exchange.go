package cluster

import "github.com/fanfold/fanfold/internal/native/mpi"

// In these gathers and scatters, own is this rank's part and whole is the root's joined parts. The
// root copies its own part itself, so the two may overlap. In an all-gather every rank is the root.

func (r *round) exchangeEven(pattern mpi.Pattern, whole, own []byte, root int) error {
	c, n := r.comm, len(own)
	if c.size == 1 || n == 0 || n*c.size > mpi.Segment() {
		r.lengths = resize(r.lengths, c.size)
		for i := range r.lengths {
			r.lengths[i] = n
		}
		switch pattern {
		case mpi.Gather:
			pattern = mpi.GatherV
		case mpi.AllGather:
			pattern = mpi.AllGatherV
		default:
			pattern = mpi.ScatterV
		}
		return r.exchange(pattern, whole, own, r.lengths, 1, root)
	}
	if c.rank != root {
		return r.run(mpi.Collective{Pattern: pattern, Own: own, Count: n, Root: root}, n*c.size)
	}
	slot := whole[c.rank*n:][:n]
	if pattern != mpi.Scatter {
		copy(slot, own)
	}
	err := r.run(mpi.Collective{Pattern: pattern, Whole: whole, InPlace: true, Count: n, Root: root}, n*c.size)
	if pattern == mpi.Scatter && err == nil {
		copy(own, slot)
	}
	return err
}

// exchange moves parts of lengths[i] elements. MPI's offsets have 32 bits, so it goes through the
// joined parts a segment at a time, and each rank takes part with what it has in that segment.
func (r *round) exchange(pattern mpi.Pattern, whole, own []byte, lengths []int, width, root int) error {
	c := r.comm
	start, end := total(lengths[:c.rank])*width, total(lengths)*width
	isRoot := c.rank == root
	if isRoot && pattern != mpi.ScatterV {
		copy(whole[start:], own)
	}
	r.counts, r.offsets = resize(r.counts, c.size), resize(r.offsets, c.size)
	for lo := 0; lo < end && c.size > 1; lo += mpi.Segment() {
		hi, at := min(lo+mpi.Segment(), end), 0
		for i, length := range lengths {
			from, to := min(max(at, lo), hi), min(max(at+length*width, lo), hi)
			r.offsets[i], r.counts[i] = int32(from-lo), int32(to-from)
			at += length * width
		}
		op := mpi.Collective{Pattern: pattern, Root: root, InPlace: isRoot,
			Count: int(r.counts[c.rank]), Counts: r.counts, Offsets: r.offsets}
		if isRoot {
			op.Whole = whole[lo:hi]
		} else if op.Count > 0 {
			op.Own = own[max(lo-start, 0):][:op.Count]
		}
		if err := r.run(op, hi-lo); err != nil {
			return err
		}
	}
	if isRoot && pattern == mpi.ScatterV {
		copy(own, whole[start:])
	}
	return nil
}
