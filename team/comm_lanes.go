package team

import (
	"context"
	"slices"
	"sync"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

// A rendezvous joins the members of a communicator in one process. The last to arrive runs the
// collective for all, through package collective, on the buffers where they lie.
type rendezvous struct {
	group *collective.Group

	mu   sync.Mutex
	next *operation // that some members have arrived at
}

// An operation is one collective at a rendezvous.
type operation struct {
	buffers   []bufferPair
	lengths   []lengthPair
	arrived   int
	cancelled bool // a member left before all had arrived
	done      chan struct{}
	atFault   int // the member that reports err
	err       error
}

// A laneComm is one member's communicator in one process.
type laneComm struct {
	*rendezvous
	rank int
}

// abstain has nothing to do: the failure ends the context that the others wait under.
func (laneComm) abstain() {}

func (l laneComm) transport() string { return l.group.Transport().String() }

// close leaves the group, which all members share, to runOnLanes.
func (laneComm) close() error { return nil }

func (l laneComm) do(ctx context.Context, c *command, p bufferPair) error {
	m, last := l.arrive(c, p)
	if last {
		if m.cancelled {
			m.err = errPeerFailed
		} else if checkLengths(c, m.lengths, l.rank) == nil {
			m.err = l.run(ctx, c, m.buffers)
		}
		if m.err != nil {
			m.atFault = max(0, slices.IndexFunc(l.group.Devices(), func(d device.Device) bool { return d.Err() != nil }))
		}
		close(m.done)
	}
	select {
	case <-m.done:
	case <-ctx.Done():
		if !l.leave(m) {
			<-m.done
		}
		return errPeerFailed
	}
	switch {
	case m.err == nil:
		return checkLengths(c, m.lengths, l.rank)
	case m.atFault == l.rank:
		return m.err
	}
	return errPeerFailed
}

func (l laneComm) arrive(c *command, p bufferPair) (m *operation, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := l.group.Size()
	if l.next == nil {
		l.next = &operation{buffers: make([]bufferPair, size), lengths: make([]lengthPair, size), done: make(chan struct{})}
	}
	m = l.next
	m.buffers[l.rank], m.lengths[l.rank] = p, p.lengths(c)
	if m.arrived++; m.arrived == size {
		l.next = nil
	}
	return m, m.arrived == size
}

// leave cancels an operation unless it has begun, and reports whether it did. Only then may the
// member go on to free its buffers.
func (r *rendezvous) leave(m *operation) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next != m {
		return false
	}
	m.cancelled = true
	return true
}

func (r *rendezvous) run(ctx context.Context, c *command, buffers []bufferPair) error {
	dst, src := typed[byte](buffers)
	switch c.Kind {
	case kindBroadcast:
		return collective.Broadcast(ctx, r.group, dst, src[c.Root])
	case kindAllGather:
		return collective.AllGather(ctx, r.group, dst, src)
	case kindGather:
		return collective.Gather(ctx, r.group, dst[c.Root], src)
	case kindScatter:
		return collective.Scatter(ctx, r.group, dst, src[c.Root])
	case kindAllToAll:
		return collective.AllToAll(ctx, r.group, dst, src)
	case kindSendNext:
		for i := 1; i < len(buffers); i++ {
			if err := collective.Send(ctx, r.group, dst[i], src[i-1]); err != nil {
				return err
			}
		}
		return nil
	}
	return c.reduce(ctx, r.group, c, buffers)
}

func reduceAs[T collective.Number](ctx context.Context, g *collective.Group, c *command, buffers []bufferPair) error {
	dst, src := typed[T](buffers)
	switch op := collective.Op(c.Op); c.Kind {
	case kindReduce:
		return collective.Reduce(ctx, g, op, dst[c.Root], src)
	case kindReduceScatter:
		return collective.ReduceScatter(ctx, g, op, dst, src)
	default:
		return collective.AllReduce(ctx, g, op, dst, src)
	}
}

func typed[T any](buffers []bufferPair) (dst, src []device.Buffer[T]) {
	dst, src = make([]device.Buffer[T], len(buffers)), make([]device.Buffer[T], len(buffers))
	for i, p := range buffers {
		dst[i], src[i] = bridge.Buffer[T](p.dst), bridge.Buffer[T](p.src)
	}
	return dst, src
}
