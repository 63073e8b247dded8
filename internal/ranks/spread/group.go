// Package spread shares the items of a run among the ranks of a communicator. Rank 0 keeps a ledger
// of what has been handed out, every rank claims ranges from it as it goes, and all ranks end the
// run together with the same outcome. Packages distribute and job put a dispatcher on top.
package spread

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
)

// Tag 0 belongs to package ranklink.
const (
	tagControl = 1
	tagParcel  = 2
)

// patience is how long a call whose context has ended still waits for other ranks. Ending in step
// with them keeps the group usable.
var patience = 10 * time.Second

// A Group is the ranks that make runs together, one run at a time.
type Group struct {
	comm    *cluster.Comm
	devices []device.Device

	busy   sync.Mutex // held for the length of a call
	broken error
	trip   time.Duration // carried from run to run
	fuser
}

// Join is a collective that makes a group on a communicator of its own. The devices are this
// rank's, and must stay open until the group is closed. If invalid is not nil on some rank, Join
// fails on all.
func Join(ctx context.Context, world *cluster.Comm, devices []device.Device, invalid error) (*Group, error) {
	if err := world.Agree(ctx, invalid); err != nil {
		return nil, err
	}
	comm, err := world.Dup(ctx)
	if err != nil {
		return nil, err
	}
	return &Group{comm: comm, devices: devices}, nil
}

// Rank returns this process's number.
func (g *Group) Rank() int { return g.comm.Rank() }

// Close releases the group. A call that is in progress fails.
func (g *Group) Close() error {
	err := g.comm.Close()
	if g.busy.TryLock() {
		defer g.busy.Unlock()
		err = errors.Join(err, g.close())
	}
	return err
}

// enter begins a call. Its context outlasts ctx by patience.
func (g *Group) enter(ctx context.Context) (patient context.Context, leave func(), err error) {
	if !g.busy.TryLock() {
		return nil, nil, errors.New("another call is in progress; ranks must make their calls one at a time, in the same order")
	}
	if g.broken != nil {
		g.busy.Unlock()
		return nil, nil, fmt.Errorf("%w: %s", cluster.ErrBroken, g.broken.Error())
	}
	patient, release := Patient(ctx)
	return patient, func() { release(); g.busy.Unlock() }, nil
}

// Patient returns a context that ends some seconds after ctx, for the collectives by which ranks
// tell each other that ctx has ended.
func Patient(ctx context.Context) (patient context.Context, release func()) {
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	wait := patience
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(wait):
			cancel(fmt.Errorf("%w, and the other ranks did not answer within %v", context.Cause(ctx), wait))
		case <-patient.Done():
		}
	})
	return patient, func() { stop(); cancel(nil) }
}

// begin is a collective that checks that every rank can make a call, and makes the same one. It
// returns the errors of ranks that cannot, or else the least and greatest of each value.
func (g *Group) begin(ctx context.Context, invalid error, values ...int) (least, most []int, err error) {
	const slots = 8 // the same in every call, so that different calls meet here
	all := make([]int, 2*slots+1)
	for i, v := range values {
		all[i], all[slots+i] = v, -v
	}
	if invalid != nil {
		all[2*slots] = 1
	}
	if err := cluster.AllReduce(ctx, g.comm, cluster.Max, all, all); err != nil {
		return nil, nil, errors.Join(invalid, err)
	}
	if all[2*slots] != 0 {
		return nil, nil, g.share(ctx, invalid)
	}
	for i := range values {
		least = append(least, -all[slots+i])
	}
	return least, all[:len(values)], nil
}

// A Call tells the kinds of collective call apart.
type Call int

// The calls.
const (
	Each    Call = iota // a run without results
	Collect             // a run whose results rank 0 keeps
	Stream              // a run whose results rank 0 reads at its own pace
	fuse
)

var errCallsDiffer = fmt.Errorf("%w: they have made different calls", cluster.ErrMismatch)
