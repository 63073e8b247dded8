package cluster

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// A Comm is a communicator: a set of ranks, with messages and collectives apart from any other's.
type Comm struct {
	lib        *mpi.Library // nil without MPI
	handle     mpi.Handle
	rank, size int
	borrowed   bool // the handle is not ours to free
	isNode     bool // Node made it, and it is closed with its parent

	id      int64        // the same on all ranks, or 0 if checking was off: see retired
	balance atomic.Int64 // messages sent through MPI, less those received
	lent    atomic.Bool  // native code has been given the handle

	unchecked, compressed, unshared atomic.Bool

	users atomic.Int64 // calls in progress, plus closedFlag; the last to leave frees the handle
	inbox inbox
	node  atomic.Pointer[Comm]

	roundLock chan struct{} // a lock, held for the length of a collective
	round     round         // guarded by roundLock
}

const closedFlag = 1 << 62

// wrapped has the communicator of each live handle. Receives on a handle must share one inbox.
var wrapped sync.Map

// Self returns a new communicator of this process alone. It never uses MPI.
func Self() *Comm {
	c := &Comm{size: 1, roundLock: make(chan struct{}, 1)}
	c.round.comm = c
	return c
}

func wrap(lib *mpi.Library, handle mpi.Handle, borrowed bool) (c *Comm, err error) {
	c = Self()
	c.lib, c.handle, c.borrowed = lib, handle, borrowed
	call := lib.NewCall()
	defer call.Release()
	if c.rank, c.size, err = call.Place(handle); err != nil {
		return nil, err
	}
	wrapped.Store(handle, c)
	return c, nil
}

// Rank returns this process's number, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.size }

// Active reports whether MPI is behind the communicator, as it is even under "mpirun -n 1".
func (c *Comm) Active() bool { return c.lib != nil }

// Handle returns the C MPI_Comm, for native code in this process, or 0 without MPI. It is valid until Close.
func (c *Comm) Handle() uintptr {
	c.lent.Store(true)
	return c.handle
}

// SetChecking says whether ranks compare their arguments before each collective, at the cost of a
// barrier and a small all-reduce. It is on at first. Turn it off for small collectives' latency, or
// when some ranks are not fanfold programs; ranks that disagree may then hang or get wrong results.
//
// All ranks must set it alike, between the same two collectives. Like the other settings, it passes
// to communicators that are made from this one afterwards.
func (c *Comm) SetChecking(on bool) { c.unchecked.Store(!on) }

// SetCompression says whether the values that this rank sends are run-length compressed when that
// makes them smaller. It is off at first, and receivers need no setting. It affects [SendValue] and
// the collectives on values.
func (c *Comm) SetCompression(on bool) { c.compressed.Store(on) }

// SetSharing says whether tables lie in shared memory, or each rank has a copy. It is on at first.
// The setting of each node's root decides for its node.
func (c *Comm) SetSharing(on bool) { c.unshared.Store(!on) }

// Close frees the communicator; every rank should call it. It does not block. Waiting receives and
// later calls fail with [ErrClosed], while sends and collectives that have started go on. A handle
// given to [FromHandle] stays the host's. Closing a nil or closed Comm does nothing.
//
// Messages that were never received are dropped. If the communicator was made with checking off,
// receive them all first: MPI would deliver them on a later one.
func (c *Comm) Close() error {
	switch {
	case c == nil:
		return nil
	case c.isNode:
		return errors.New("cluster: Close: a node's communicator is closed with its parent")
	case c == process.world.Load():
		return errors.New("cluster: Close: the world is ended by Finalize")
	}
	return failure("Close", c.close())
}

func (c *Comm) close() (err error) {
	before := c.users.Or(closedFlag)
	if before&closedFlag != 0 {
		return nil
	}
	wrapped.CompareAndDelete(c.handle, c)
	c.inbox.wake()
	if before == 0 {
		return c.free()
	}
	return nil
}

func (c *Comm) closed() bool { return c.users.Load()&closedFlag != 0 }

// enter keeps the handle alive until leave.
func (c *Comm) enter() error {
	if c == nil {
		return errors.New("the communicator is nil: this rank is not a member")
	}
	for {
		users := c.users.Load()
		if users&closedFlag != 0 {
			return ErrClosed
		}
		if c.users.CompareAndSwap(users, users+1) {
			return nil
		}
	}
}

func (c *Comm) leave() {
	if c.users.Add(-1) == closedFlag {
		_ = c.free() // Close has returned, and failing only leaks the handle
	}
}

func (c *Comm) free() (err error) {
	c.inbox.discard()
	if node := c.node.Load(); node != nil {
		err = node.close()
	}
	if c.lib == nil || c.borrowed {
		return err
	}
	return errors.Join(err, c.retire())
}

// checkRank passes a nil Comm, which enter refuses.
func (c *Comm) checkRank(role string, rank int) error {
	if c != nil && (rank < 0 || rank >= c.size) {
		return fmt.Errorf("%s %d is not one of the ranks 0 to %d", role, rank, c.size-1)
	}
	return nil
}

func (c *Comm) is(rank int) bool { return c != nil && c.rank == rank }
