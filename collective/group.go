package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/native/nccl"
)

var errGroupClosed = fmt.Errorf("group %w", device.ErrClosed)

// A Group is the devices that collectives run across. It is safe for concurrent use, and may share
// its devices with other groups and with dispatchers.
type Group struct {
	members []*member
	config  config
	builtin Transport     // the best transport other than NCCL; zero under Via(NCCL)
	nccl    *nccl.Library // nil unless it is used

	lifetime context.Context // ends with Close
	close    context.CancelFunc

	mu        sync.Mutex
	interrupt context.CancelCauseFunc // of the latest call

	// callLock is a mutex that a context can stop waiting for. It guards the members' streams and the
	// fields below.
	callLock chan struct{}
	comm     *nccl.Comm
	stagers  []*stager
	// These are kept between calls, because a small collective costs less than allocating them.
	regions  []dev.Region
	accesses []access
	host     fused.Host
}

type member struct {
	rank     int
	device   *dev.Device
	given    device.Device // the caller's value for it
	stream   *dev.Stream
	launcher *fused.Launcher
}

func (m *member) String() string { return fmt.Sprintf("member %d (%v)", m.rank, m.given) }

func (m *member) lost() bool { return m.device.Err() != nil }

// blame names the member in err, and passes nil through.
func (m *member) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("member %d: %w", m.rank, err)
}

// NewGroup returns a group whose member i is devices[i]. They must be distinct and in the order of
// device.Compare, which is how device.Open returns them unless its spec lists them in another.
func NewGroup(devices []device.Device, opts ...Option) (*Group, error) {
	var c config
	for _, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("make a group: %w: an option is nil", device.ErrInvalid)
		}
		opt(&c)
	}
	return newGroup(devices, c)
}

func newGroup(devices []device.Device, c config) (*Group, error) {
	g := &Group{config: c, callLock: make(chan struct{}, 1)}
	g.lifetime, g.close = context.WithCancel(context.Background())
	if err := g.open(devices); err != nil {
		return nil, fmt.Errorf("make a group: %w", errors.Join(err, g.Close()))
	}
	return g, nil
}

func (g *Group) open(devices []device.Device) error {
	if len(devices) == 0 {
		return fmt.Errorf("%w: no members", device.ErrInvalid)
	}
	for i, d := range devices {
		if d == nil {
			return fmt.Errorf("%w: member %d is nil", device.ErrInvalid, i)
		}
		m := &member{rank: i, given: d, device: bridge.Device(d)}
		if same, found := g.rankOf(m.device); found {
			return fmt.Errorf("%w: %v is the same device as member %d", device.ErrInvalid, m, same)
		} else if same < i {
			return fmt.Errorf("%w: %v must come before %v; sort them with device.Compare", device.ErrInvalid, m, g.members[same])
		}
		var err error
		if m.stream, err = m.device.NewStream(); err != nil {
			return m.blame(err)
		}
		m.launcher = fused.NewLauncher(m.stream)
		g.members = append(g.members, m)
	}
	return g.chooseTransports()
}

// rankOf returns the rank that a device has, or would have.
func (g *Group) rankOf(d *dev.Device) (rank int, found bool) {
	return slices.BinarySearchFunc(g.members, d, func(m *member, d *dev.Device) int {
		return dev.Compare(m.device, d)
	})
}

// holder returns the member that a checked region is on.
func (g *Group) holder(r dev.Region) *member {
	d := r.Device()
	for _, m := range g.members {
		if m.device == d {
			return m
		}
	}
	rank, _ := g.rankOf(d) // d is a wrapper of the member, or what the member wraps
	return g.members[rank]
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members) }

// Devices returns the members' devices, by rank.
func (g *Group) Devices() []device.Device {
	devices := make([]device.Device, len(g.members))
	for i, m := range g.members {
		devices[i] = m.given
	}
	return devices
}

// Sub returns a group, with g's options, of the members that have the given ascending ranks. They
// are ranked from 0 in it. The two groups are used and closed independently.
func (g *Group) Sub(ranks ...int) (*Group, error) {
	if g.lifetime.Err() != nil {
		return nil, errGroupClosed
	}
	devices := make([]device.Device, len(ranks))
	for i, rank := range ranks {
		if rank < 0 || rank >= len(g.members) {
			return nil, fmt.Errorf("%w: a group of %d has no member %d", device.ErrInvalid, len(g.members), rank)
		}
		devices[i] = g.members[rank].given
	}
	return newGroup(devices, g.config)
}

// Barrier blocks until the work that is queued on all the members' streams has finished.
func (g *Group) Barrier(ctx context.Context) error {
	return g.do(ctx, "barrier", func() (plan, error) { return plan{}, nil })
}

// Close ends a call in progress with an error, waits for it, and releases what the group holds.
// The devices and the caller's buffers stay. Further calls do nothing.
func (g *Group) Close() (err error) {
	g.close()
	g.mu.Lock()
	if g.interrupt != nil {
		g.interrupt(errGroupClosed)
	}
	g.mu.Unlock()
	g.callLock <- struct{}{}
	defer func() { <-g.callLock }()
	if g.comm != nil {
		err = g.comm.Close()
	}
	for _, s := range g.stagers {
		err = errors.Join(err, s.close())
	}
	g.comm, g.stagers = nil, nil
	for _, m := range g.members {
		err = errors.Join(err, m.stream.Close(), m.launcher.Free())
	}
	return err
}
