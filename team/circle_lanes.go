package team

import (
	"context"
	"slices"
	"sync"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
)

// A room is where workers in one process meet. The last to arrive runs the collective for all, on
// the buffers where they lie.
type room struct {
	group *collective.Group

	mu   sync.Mutex
	next *meeting
}

type meeting struct {
	parts   []part
	extents []extent
	arrived int
	left    bool // by a member, before all had arrived
	done    chan struct{}
	culprit int // the member that reports err
	err     error
}

// A laneCircle is one member's way into a room.
type laneCircle struct {
	*room
	rank int
}

// excuse has nothing to do: the failure ends the context that the others wait under.
func (laneCircle) excuse() {}

func (l laneCircle) transport() string { return l.group.Transport().String() }

// close leaves the group, which all members share, to the crew.
func (laneCircle) close() error { return nil }

func (l laneCircle) do(ctx context.Context, c *command, p part) error {
	m, last := l.arrive(c, p)
	if last {
		if m.left {
			m.err = errReleased
		} else if checkExtents(c, m.extents, l.rank) == nil {
			m.err = l.run(ctx, c, m.parts)
		}
		if m.err != nil {
			m.culprit = max(0, slices.IndexFunc(l.group.Devices(), func(d device.Device) bool { return d.Err() != nil }))
		}
		close(m.done)
	}
	select {
	case <-m.done:
	case <-ctx.Done():
		if !l.leave(m) {
			<-m.done
		}
		return errReleased
	}
	switch {
	case m.err == nil:
		return checkExtents(c, m.extents, l.rank)
	case m.culprit == l.rank:
		return m.err
	}
	return errReleased
}

func (l laneCircle) arrive(c *command, p part) (m *meeting, last bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := l.group.Size()
	if l.next == nil {
		l.next = &meeting{parts: make([]part, size), extents: make([]extent, size), done: make(chan struct{})}
	}
	m = l.next
	m.parts[l.rank], m.extents[l.rank] = p, p.extent(c)
	if m.arrived++; m.arrived == size {
		l.next = nil
	}
	return m, m.arrived == size
}

// leave calls a meeting off, unless it has begun. A member that leaves goes on to free its buffers.
func (r *room) leave(m *meeting) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next != m {
		return false
	}
	m.left = true
	return true
}

func (r *room) run(ctx context.Context, c *command, parts []part) error {
	dst, src := typed[byte](parts)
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
		for i := 1; i < len(parts); i++ {
			if err := collective.Send(ctx, r.group, dst[i], src[i-1]); err != nil {
				return err
			}
		}
		return nil
	}
	return reducers[c.Type](ctx, r.group, c, parts)
}

var reducers = [...]func(context.Context, *collective.Group, *command, []part) error{
	elem.Float16: reduceAs[collective.Float16], elem.BFloat16: reduceAs[collective.BFloat16],
	elem.Float32: reduceAs[float32], elem.Float64: reduceAs[float64],
	elem.Int8: reduceAs[int8], elem.Int32: reduceAs[int32], elem.Int64: reduceAs[int64],
	elem.Uint8: reduceAs[uint8], elem.Uint32: reduceAs[uint32], elem.Uint64: reduceAs[uint64],
}

func reduceAs[T collective.Number](ctx context.Context, g *collective.Group, c *command, parts []part) error {
	dst, src := typed[T](parts)
	switch op := collective.Op(c.Op); c.Kind {
	case kindReduce:
		return collective.Reduce(ctx, g, op, dst[c.Root], src)
	case kindReduceScatter:
		return collective.ReduceScatter(ctx, g, op, dst, src)
	default:
		return collective.AllReduce(ctx, g, op, dst, src)
	}
}

func typed[T any](parts []part) (dst, src []device.Buffer[T]) {
	dst, src = make([]device.Buffer[T], len(parts)), make([]device.Buffer[T], len(parts))
	for i, p := range parts {
		dst[i], src[i] = bridge.Buffer[T](p.dst), bridge.Buffer[T](p.src)
	}
	return dst, src
}
