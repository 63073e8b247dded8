package cluster

import (
	"context"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/native/mpi"
)

// Broadcast is a collective that copies the root's data into every other rank's, which has the same length.
func Broadcast[T Element](ctx context.Context, c *Comm, data []T, root int) error {
	s := signature{kind: kindBroadcast, count: len(data), element: movedAs[T](), root: root}
	return c.collective(ctx, s, c.checkRank("root", root), func(r *round) error {
		return r.broadcast(elem.Bytes(data), root)
	})
}

func (r *round) broadcast(data []byte, root int) error {
	for r.comm.size > 1 && len(data) > 0 {
		n := min(len(data), mpi.Segment())
		if err := r.run(mpi.Collective{Pattern: mpi.Broadcast, Whole: data[:n], Count: n, Root: root}, n); err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// broadcastSized broadcasts bytes whose length only the root knows. The others get a pooled buffer.
func (r *round) broadcastSized(data []byte, root int) ([]byte, error) {
	r.number[0] = int64(len(data))
	if err := r.broadcast(elem.Bytes(r.number[:]), root); err != nil {
		return nil, notAbandoned(err)
	}
	if r.comm.rank != root {
		data = buffers.get(int(r.number[0]))
	}
	return data, notAbandoned(r.broadcast(data, root))
}
