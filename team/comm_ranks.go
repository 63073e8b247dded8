package team

import (
	"context"
	"errors"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/ranks/ranklink"
)

// A rankComm is a communicator of ranks. MPI cannot recall a collective, so a failure cancels
// none: every rank goes through the same commands to the end, and says at the start of each
// collective whether it takes part, until one has not. That leaves nothing pending, and MPI fit for
// further use.
type rankComm struct {
	commCtx context.Context
	comm    *cluster.Comm
	link    *ranklink.Link
	// ended says that a member has abstained. All know it, and none will call again.
	ended bool
}

// absent is the length that a member announces when it abstains.
const absent = -1

func (r *rankComm) transport() string { return r.link.Transport() }

func (r *rankComm) close() error { return r.link.Close() }

func (r *rankComm) abstain() {
	if !r.ended {
		_, _ = r.announce(lengthPair{absent, absent}) // the team has failed already
	}
}

// announce is a collective that returns all members' lengths, or errPeerFailed if one abstains.
func (r *rankComm) announce(own lengthPair) ([]lengthPair, error) {
	lengths := make([]int, 2*r.comm.Size())
	if err := cluster.AllGather(r.commCtx, r.comm, lengths, []int{own.dst, own.src}); err != nil {
		return nil, err
	}
	if r.ended = slices.Contains(lengths, absent); r.ended {
		return nil, errPeerFailed
	}
	all := make([]lengthPair, r.comm.Size())
	for i := range all {
		all[i] = lengthPair{lengths[2*i], lengths[2*i+1]}
	}
	return all, nil
}

func (r *rankComm) do(_ context.Context, c *command, p bufferPair) error {
	all, err := r.announce(p.lengths(c))
	if err == nil {
		err = checkLengths(c, all, r.comm.Rank())
	}
	if err == nil {
		err = r.run(c, p, all)
	}
	if _, elsewhere := errors.AsType[*cluster.RankError](err); elsewhere {
		return errPeerFailed
	}
	return err
}

func (r *rankComm) run(c *command, p bufferPair, all []lengthPair) error {
	switch c.Kind {
	case kindAllReduce:
		return r.link.AllReduce(r.commCtx, c.Op, c.Type, p.dst, p.src)
	case kindReduce:
		return r.link.Reduce(r.commCtx, c.Op, c.Type, p.dst, p.src, c.Root)
	case kindReduceScatter:
		return r.link.ReduceScatter(r.commCtx, c.Op, c.Type, p.dst, p.src)
	case kindBroadcast:
		return r.link.Broadcast(r.commCtx, p.dst, c.Root)
	case kindAllGather:
		return r.link.AllGather(r.commCtx, p.dst, p.src)
	}
	var recvs, sends []ranklink.Piece
	for peer := range all {
		recvs = appendPiece(recvs, peer, traffic(c, all, peer, r.comm.Rank())*c.Width)
		sends = appendPiece(sends, peer, traffic(c, all, r.comm.Rank(), peer)*c.Width)
	}
	return r.link.Exchange(r.commCtx, p.dst, p.src, recvs, sends)
}

// traffic returns the elements that one member sends another.
func traffic(c *command, all []lengthPair, from, to int) int {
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
