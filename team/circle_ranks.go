package team

import (
	"context"
	"errors"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/ranks/ranklink"
)

// A rankCircle is a circle of ranks. MPI cannot recall a collective, so a failure does not cancel
// any: every rank goes through the same commands to the end, and says at the start of each
// collective whether it takes part, until one has not. That leaves nothing pending, and MPI fit for
// further use.
type rankCircle struct {
	patient context.Context
	comm    *cluster.Comm
	link    *ranklink.Link
	// dissolved says that a member has stayed away. All have heard, and none will come again.
	dissolved bool
}

// absent is the length that a member announces when it stays away.
const absent = -1

func (r *rankCircle) transport() string { return r.link.Transport() }

func (r *rankCircle) close() error { return r.link.Close() }

func (r *rankCircle) excuse() {
	if !r.dissolved {
		_, _ = r.announce(extent{absent, absent}) // the team has failed already
	}
}

func (r *rankCircle) announce(own extent) ([]extent, error) {
	lengths := make([]int, 2*r.comm.Size())
	if err := cluster.AllGather(r.patient, r.comm, lengths, []int{own.dst, own.src}); err != nil {
		return nil, err
	}
	if r.dissolved = slices.Contains(lengths, absent); r.dissolved {
		return nil, errReleased
	}
	all := make([]extent, r.comm.Size())
	for i := range all {
		all[i] = extent{lengths[2*i], lengths[2*i+1]}
	}
	return all, nil
}

func (r *rankCircle) do(_ context.Context, c *command, p part) error {
	all, err := r.announce(p.extent(c))
	if err == nil {
		err = checkExtents(c, all, r.comm.Rank())
	}
	if err == nil {
		err = r.run(c, p, all)
	}
	if _, elsewhere := errors.AsType[*cluster.RankError](err); elsewhere {
		return errReleased
	}
	return err
}

func (r *rankCircle) run(c *command, p part, all []extent) error {
	switch c.Kind {
	case kindAllReduce:
		return r.link.AllReduce(r.patient, c.Op, c.Type, p.dst, p.src)
	case kindReduce:
		return r.link.Reduce(r.patient, c.Op, c.Type, p.dst, p.src, c.Root)
	case kindReduceScatter:
		return r.link.ReduceScatter(r.patient, c.Op, c.Type, p.dst, p.src)
	case kindBroadcast:
		return r.link.Broadcast(r.patient, p.dst, c.Root)
	case kindAllGather:
		return r.link.AllGather(r.patient, p.dst, p.src)
	}
	var recvs, sends []ranklink.Piece
	for peer := range all {
		recvs = appendPiece(recvs, peer, traffic(c, all, peer, r.comm.Rank())*c.Width)
		sends = appendPiece(sends, peer, traffic(c, all, r.comm.Rank(), peer)*c.Width)
	}
	return r.link.Exchange(r.patient, p.dst, p.src, recvs, sends)
}

// traffic returns the elements that one member sends another.
func traffic(c *command, all []extent, from, to int) int {
	switch {
	case c.Kind == kindAllToAll:
		return all[from].src / len(all)
	case c.Kind == kindGather && to == c.Root, c.Kind == kindSendNext && to == from+1:
		return all[from].src
	case c.Kind == kindScatter && from == c.Root:
		return all[to].dst
	}
	return 0
}

// appendPiece adds a piece that starts where the last one ends.
func appendPiece(pieces []ranklink.Piece, peer, bytes int) []ranklink.Piece {
	lo := 0
	if len(pieces) > 0 {
		lo = pieces[len(pieces)-1].Hi
	}
	return append(pieces, ranklink.Piece{Peer: peer, Range: ranges.Sized(lo, bytes)})
}
