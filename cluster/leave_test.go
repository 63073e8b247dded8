package cluster_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/fanfold/fanfold/cluster"
)

// checkLateRanks has rank 0 give up on a collective before the others, who have no deadline, arrive.
func checkLateRanks(r rank) {
	for _, call := range []func(context.Context, *cluster.Comm) error{
		func(ctx context.Context, c *cluster.Comm) error { return cluster.Broadcast(ctx, c, series(0, 1), 0) },
		func(ctx context.Context, c *cluster.Comm) error {
			v := series(0, 1<<14)
			return cluster.AllReduce(ctx, c, cluster.Sum, v, v)
		},
		func(ctx context.Context, c *cluster.Comm) error { return errorOf(c.Dup(ctx)) },
	} {
		c, err := r.c.Dup(r.ctx)
		r.ok(err)
		if r.id == 0 {
			r.fails(call(&endsOnceWaiting{Context: r.ctx}, c), context.Canceled, "")
		}
		r.ok(r.c.Barrier(r.ctx))
		if r.id != 0 {
			r.fails(call(r.ctx, c), cluster.ErrBroken, "rank 0 was cancelled")
		}
		r.fails(c.Barrier(r.ctx), cluster.ErrBroken, "")
		r.ok(c.Close())
	}
}

// A cancelling value ends a context when it is decoded, which is between the steps of a collective.
type cancelling struct{}

var cancelOnDecode context.CancelFunc

func (cancelling) GobEncode() ([]byte, error) { return []byte{1}, nil }

func (*cancelling) GobDecode([]byte) error {
	cancelOnDecode()
	return nil
}

// checkCancelledMidway ends one rank's context inside calls that take several steps.
func checkCancelledMidway(r rank) {
	defer func(old time.Duration) { *cluster.Grace = old }(*cluster.Grace)
	*cluster.Grace = time.Minute // a loaded machine must not look like a stalled rank
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	cancelOnDecode = cancel
	if r.id != 1 {
		cancelOnDecode = func() {}
	}
	r.ok(errorOf(cluster.BroadcastValue(ctx, r.c, []cancelling{{}}, 0)))
	r.ok(r.c.Barrier(r.ctx))

	ctx, cancel = context.WithCancel(r.ctx)
	defer cancel()
	r.fails(r.c.OnRoot(ctx, func() error { cancel(); return errors.New("interrupted") }), nil, "interrupted")
	r.ok(r.c.Barrier(r.ctx))

	ctx, cancel = context.WithCancel(r.ctx)
	defer cancel()
	_, err := cluster.ShareFrom[byte](ctx, r.c, func() (io.Reader, []int, error) {
		cancel()
		return strings.NewReader("abc"), []int{3}, nil
	})
	r.fails(err, nil, "context canceled")
	r.ok(r.c.Barrier(r.ctx))
}

// checkStrayMessages leaves messages unreceived on communicators, whose identities MPI reuses.
func checkStrayMessages(r rank) {
	for round := range int64(6) {
		c, err := r.c.Dup(r.ctx)
		r.ok(err)
		got := make([]int64, 1)
		r.ok(cluster.Send(r.ctx, c, []int64{round}, r.next(), 0))
		r.ok(errorOf(cluster.Recv(r.ctx, c, got, r.previous(), 0)))
		r.equal(got[0], round)
		if r.id == 1 && round%2 == 1 { // these arrive after the Close
			r.ok(c.Close())
		}
		r.ok(r.c.Barrier(r.ctx))
		if r.id == 0 {
			r.ok(cluster.Send(r.ctx, c, []int64{-1}, 1, 0))
		}
		r.ok(r.c.Barrier(r.ctx))
		r.ok(c.Close())
	}
	// Handles are freed once their strays have arrived. All ranks free them in the same call.
	for kept := true; kept; {
		c, err := r.c.Dup(r.ctx)
		r.ok(err)
		kept = cluster.Retired() > 0
		r.ok(c.Close())
	}
}

func checkValueTypes(r rank) {
	type before struct{ Mass, Charge float64 }
	type after struct{ Mass, Spin float64 }
	r.ok(cluster.SendValue(r.ctx, r.c, 0.1, r.next(), 0))
	_, _, err := cluster.RecvValue[float32](r.ctx, r.c, r.previous(), 0)
	r.fails(err, nil, "another type")
	got, _, err := cluster.RecvValue[float64](r.ctx, r.c, r.previous(), 0)
	r.ok(err)
	r.equal(got, 0.1)
	if r.id == 0 {
		_, err = cluster.BroadcastValue(r.ctx, r.c, before{1, 2}, 0)
	} else {
		_, err = cluster.BroadcastValue(r.ctx, r.c, after{}, 0)
	}
	r.fails(err, cluster.ErrMismatch, "another type")
}
