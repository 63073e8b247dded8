package mpi

import (
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// Place returns this process's rank in a communicator, and its size.
func (c *Call) Place(comm Handle) (rank, size int, err error) {
	if rank, err = c.askInt(fnCommRank, comm); err != nil {
		return 0, 0, err
	}
	size, err = c.askInt(fnCommSize, comm)
	return rank, size, err
}

// WorldRanks returns the number in the world of each rank of a communicator.
func (c *Call) WorldRanks(comm Handle) ([]int, error) {
	size, err := c.askInt(fnCommSize, comm)
	if err != nil {
		return nil, err
	}
	var groups [2]Handle
	for i, of := range [...]Handle{comm, c.lib.values[CommWorld]} {
		if groups[i], err = c.ask(fnCommGroup, of); err != nil {
			return nil, err
		}
		defer c.update(fnGroupFree, groups[i]) //nolint:errcheck // failing only leaks a description
	}
	own, inWorld, ranks := make([]int32, size), make([]int32, size), make([]int, size)
	for i := range own {
		own[i] = int32(i)
	}
	err = c.do(fnGroupTranslateRanks, groups[0], uintptr(size), hold(c, own), groups[1], hold(c, inWorld))
	for i, rank := range inWorld {
		ranks[i] = int(rank)
	}
	return ranks, err
}

// Dup duplicates a communicator. Like the rest of this file's collectives, it blocks.
func (c *Call) Dup(comm Handle) (Handle, error) { return c.derive(fnCommDup, comm) }

// Split splits a communicator. A negative colour gives CommNull.
func (c *Call) Split(comm Handle, color, key int) (Handle, error) {
	if color < 0 {
		color = int(c.lib.values[undefined])
	}
	return c.derive(fnCommSplit, comm, uintptr(color), uintptr(key))
}

// SplitByNode gives the ranks that can share memory with this one, in their order.
func (c *Call) SplitByNode(comm Handle) (Handle, error) {
	return c.derive(fnCommSplitType, comm, c.lib.values[commTypeShared], 0, c.lib.values[infoNull])
}

func (c *Call) derive(f function, args ...uintptr) (Handle, error) {
	comm, err := c.ask(f, args...)
	if err != nil || comm == c.lib.values[CommNull] {
		return comm, err
	}
	return comm, c.do(fnCommSetErrhandler, comm, c.lib.values[errorsReturn])
}

// FreeComm frees a communicator.
func (c *Call) FreeComm(comm Handle) error { return c.update(fnCommFree, comm) }

// AllocateShared makes a window of n bytes, held by rank 0 of a node's communicator and mapped by
// all its ranks. The memory is aligned for any element.
func (c *Call) AllocateShared(comm Handle, rank, n int) (window Handle, memory []byte, err error) {
	// Mappings start on a page, so every rank computes the same padding.
	const alignment = 64
	own := 0
	if rank == 0 {
		own = n + alignment
	}
	unused := make([]uintptr, 1)
	if window, err = c.ask(fnWinAllocateShared, uintptr(own), 1, c.lib.values[infoNull], comm, hold(c, unused)); err != nil {
		return 0, nil, err
	}
	base, err := c.ask(fnWinSharedQuery, window, 0, hold(c, unused), hold(c, unused))
	if err != nil {
		return 0, nil, err
	}
	return window, unsafe.Slice((*byte)(native.Pointer(base+(-base%alignment))), n), nil
}

// Fence makes each rank's writes to a window visible to the others.
func (c *Call) Fence(window Handle) error { return c.do(fnWinFence, 0, window) }

// FreeWindow unmaps a window.
func (c *Call) FreeWindow(window Handle) error { return c.update(fnWinFree, window) }
