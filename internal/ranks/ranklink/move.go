package ranklink

import (
	"cmp"
	"context"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/native/nccl"
	"github.com/fanfold/fanfold/internal/ranges"
)

// A Piece is the bytes of a region that go to or come from the rank Peer.
type Piece struct {
	Peer int
	ranges.Range
}

// Broadcast copies the root's data to every other rank's.
func (l *Link) Broadcast(ctx context.Context, data dev.Region, root int) error {
	var dst, src dev.Region
	if l.comm.Rank() == root {
		src = data
	} else {
		dst = data
	}
	return l.run(ctx, dst, src, func(b *nccl.Batch) { b.Broadcast(0, root, data, data) }, func(dst, src []byte) error {
		if l.comm.Rank() == root {
			dst = src
		}
		return cluster.Broadcast(ctx, l.comm, dst, root)
	})
}

// AllGather joins the ranks' src, in rank order, in every rank's dst, which does not overlap it.
func (l *Link) AllGather(ctx context.Context, dst, src dev.Region) error {
	return l.run(ctx, dst, src, func(b *nccl.Batch) { b.AllGather(0, dst, src) }, func(dst, src []byte) error {
		return cluster.AllGather(ctx, l.comm, dst, src)
	})
}

// Exchange sends pieces of src and receives pieces of dst, at most one each way for each peer,
// which may be this rank. The pieces received must cover dst, which does not overlap src.
func (l *Link) Exchange(ctx context.Context, dst, src dev.Region, recvs, sends []Piece) error {
	return l.run(ctx, dst, src, func(b *nccl.Batch) {
		for _, p := range l.inRingOrder(sends, 1) {
			b.Send(0, p.Peer, src.Slice(p.Lo, p.Hi))
		}
		for _, p := range l.inRingOrder(recvs, -1) {
			b.Recv(0, p.Peer, dst.Slice(p.Lo, p.Hi))
		}
	}, func(dst, src []byte) error { return l.exchange(ctx, dst, src, recvs, sends) })
}

func (l *Link) exchange(ctx context.Context, dst, src []byte, recvs, sends []Piece) (err error) {
	sent := make(chan error, 1)
	go func() {
		var err error
		for _, p := range l.inRingOrder(sends, 1) {
			if err == nil {
				err = cluster.Send(ctx, l.comm, src[p.Lo:p.Hi], p.Peer, 0)
			}
		}
		sent <- err
	}()
	for _, p := range l.inRingOrder(recvs, -1) {
		if err == nil {
			_, err = cluster.Recv(ctx, l.comm, dst[p.Lo:p.Hi], p.Peer, 0)
		}
	}
	return cmp.Or(err, <-sent)
}

// inRingOrder drops empty pieces, and sorts the others by their distance round the ring of ranks. With
// sends going one way round and receives the other, every send meets its receive.
func (l *Link) inRingOrder(pieces []Piece, direction int) []Piece {
	distance := func(p Piece) int { return (direction*(p.Peer-l.comm.Rank()) + l.comm.Size()) % l.comm.Size() }
	pieces = slices.DeleteFunc(slices.Clone(pieces), func(p Piece) bool { return p.Len() == 0 })
	slices.SortFunc(pieces, func(a, b Piece) int { return distance(a) - distance(b) })
	return pieces
}
