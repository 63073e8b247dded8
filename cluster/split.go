package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// Dup is a collective that makes a communicator of the same ranks, whose messages and collectives
// never meet this one's. Give one to each library, and to each goroutine that runs collectives.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	return c.derive(ctx, signature{kind: kindDup}, nil, true, func(call *mpi.Call) (mpi.Handle, error) {
		return call.Dup(c.handle)
	})
}

// Split is a collective that makes a communicator for each colour, with its ranks ordered by key
// and then by their rank here. A rank with a negative colour joins none, and gets nil.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	var invalid error
	if color > math.MaxInt32 || key != int(int32(key)) {
		invalid = fmt.Errorf("colour %d and key %d must fit in 32 bits", color, key)
	}
	return c.split(ctx, signature{kind: kindSplit}, invalid, color, key)
}

func (c *Comm) split(ctx context.Context, s signature, invalid error, color, key int) (*Comm, error) {
	return c.derive(ctx, s, invalid, color >= 0, func(call *mpi.Call) (mpi.Handle, error) {
		return call.Split(c.handle, color, key)
	})
}

// Node returns the communicator of the ranks on this machine, in their order here: its Rank is the
// node-local rank. The first call is a collective, and later ones return the same communicator at
// once. It is closed with c, not on its own.
func (c *Comm) Node(ctx context.Context) (*Comm, error) {
	if c != nil && !c.closed() {
		if node := c.node.Load(); node != nil {
			return node, nil
		}
	}
	node, err := c.derive(ctx, signature{kind: kindNode}, nil, true, func(call *mpi.Call) (mpi.Handle, error) {
		return call.SplitByNode(c.handle)
	})
	if err != nil {
		return nil, err
	}
	node.isNode = true
	c.node.Store(node)
	return node, nil
}

func (c *Comm) derive(ctx context.Context, s signature, invalid error, member bool, create func(*mpi.Call) (mpi.Handle, error)) (*Comm, error) {
	var child *Comm
	err := c.collective(ctx, s, invalid, func(r *round) (err error) {
		if c.lib == nil {
			child = Self()
			return nil
		}
		if r.checked {
			if err := r.freeRetired(); err != nil {
				return notAbandoned(err)
			}
		}
		var handle mpi.Handle
		err = r.block(func(call *mpi.Call) (err error) {
			handle, err = create(call)
			return err
		})
		if err == nil && member {
			child, err = wrap(c.lib, handle, false)
		}
		if child != nil && child.size > 1 && r.checked { // unchecked ranks may not be fanfold's
			err = child.identify(r)
		}
		return notAbandoned(err)
	})
	if err != nil || !member {
		return nil, err
	}
	child.unchecked.Store(c.unchecked.Load())
	child.compressed.Store(c.compressed.Load())
	child.unshared.Store(c.unshared.Load())
	return child, nil
}

// Groups is one rank's view of a division into coordinators and groups of workers. A communicator
// that the rank is not in is nil.
type Groups struct {
	Coordinators *Comm // the first ranks
	Group        *Comm // this worker's group; its rank 0 is the leader
	Leaders      *Comm // the leaders, ranked by Index
	Index        int   // of this worker's group, or -1 on a coordinator
	Count        int   // of groups
}

// SplitGroups is a collective that makes the first ranks coordinators, and deals the rest out in
// order into groups of groupSize, of which the last may be smaller. The leader of group i is rank
// coordinators + i*groupSize of c. There may be no coordinators, or no groups.
func (c *Comm) SplitGroups(ctx context.Context, coordinators, groupSize int) (*Groups, error) {
	var invalid error
	if c != nil && (coordinators < 0 || coordinators > c.size || groupSize < 1) {
		invalid = fmt.Errorf("cannot divide %d ranks into %d coordinators and groups of %d", c.Size(), coordinators, groupSize)
	}
	s := signature{kind: kindSplitGroups, count: groupSize, root: coordinators}
	if c == nil || invalid != nil {
		return nil, c.collective(ctx, s, invalid, nil)
	}
	groupSize = min(groupSize, c.size)
	g := &Groups{Index: -1, Count: (c.size - coordinators + groupSize - 1) / groupSize}
	leaderColor := -1
	if worker := c.rank - coordinators; worker >= 0 {
		if g.Index = worker / groupSize; worker%groupSize == 0 {
			leaderColor = 0
		}
	}
	own, err := c.split(ctx, s, nil, g.Index+1, 0)
	if err != nil {
		return nil, err
	}
	if g.Index < 0 {
		g.Coordinators = own
	} else {
		g.Group = own
	}
	if g.Leaders, err = c.split(committed{ctx}, s, nil, leaderColor, 0); err != nil {
		return nil, errors.Join(err, own.Close())
	}
	return g, nil
}

// Close closes the communicators.
func (g *Groups) Close() error {
	return errors.Join(g.Coordinators.Close(), g.Group.Close(), g.Leaders.Close())
}
