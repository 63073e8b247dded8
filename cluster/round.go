package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// A round is the state of the collective that is running on a communicator, kept there so that
// collectives do not allocate.
type round struct {
	comm    *Comm
	ctx     context.Context
	checked bool  // every rank is known to have arrived
	serial  bool  // and some take one MPI call at a time
	broken  error // why this rank is out of step

	votes           ballot
	number, busy    [1]int64
	lengths         []int
	counts, offsets []int32

	// A blocking call that runs on a goroutine of its own.
	op       mpi.Collective
	runOp    func(*mpi.Call) error
	blocked  func(*mpi.Call) error
	reserved bool // it holds the lock named blocking
	runAside func()
	result   chan error
}

// blockingBytes is the size from which MPI's blocking collectives, with their better algorithms,
// are worth a hand-off to another goroutine.
const blockingBytes = 32 << 10

// stuck counts the blocking calls that were given up on and have not returned.
var stuck atomic.Int64

// underway marks the context of the later steps of a call. The other ranks are bound to take those
// steps, so this one must join them, or tell them that it will not, even if the context has ended.
type underway struct{ context.Context }

// collective runs body, which may be nil, in this rank's turn and after the ranks have agreed on
// the signature. invalid is what is wrong with this rank's arguments. An error from body breaks the
// communicator.
func (c *Comm) collective(ctx context.Context, s signature, invalid error, body func(*round) error) error {
	err := c.takeTurn(ctx, s, invalid, body)
	if err == nil || s.kind == kindAgree && err == invalid { //nolint:errorlint // the caller's own error goes back as it came
		return err
	}
	return failure(s.kind.String(), err)
}

func (c *Comm) takeTurn(ctx context.Context, s signature, invalid error, body func(*round) error) error {
	if err := c.enter(); err != nil {
		return both(invalid, err)
	}
	defer c.leave()
	var patience time.Duration
	if err := ended(ctx); err != nil {
		if _, bound := ctx.(underway); !bound {
			return both(invalid, err)
		}
		patience = grace
	}
	select {
	case c.turn <- struct{}{}:
	default:
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return both(invalid, ended(ctx))
		}
	}
	r := &c.round
	defer func() {
		r.ctx = nil
		<-c.turn
	}()
	if r.broken != nil {
		return both(invalid, fmt.Errorf("%w (%s)", ErrBroken, r.broken.Error()))
	}
	r.ctx, r.checked, r.serial = ctx, false, false
	if c.size > 1 && (!c.unchecked.Load() || s.kind.alwaysChecked()) {
		verdict, err := r.agree(s, invalid, patience)
		if err != nil {
			r.broken = failure(s.kind.String(), private(err))
			return both(invalid, private(err))
		}
		invalid = verdict
	}
	if invalid != nil || body == nil {
		return invalid
	}
	err := body(r)
	r.broken = failure(s.kind.String(), err)
	return err
}

// both keeps a rank's own error in front of the failure to share it.
func both(own, err error) error {
	if own == nil {
		return err
	}
	return fmt.Errorf("%w (and %w)", own, err)
}

func (r *round) patience() time.Duration {
	if r.checked {
		return grace
	}
	return 0
}

// run runs one MPI collective. bytes is its size, and must be the same on every rank because it
// chooses between two forms that do not match each other.
func (r *round) run(op mpi.Collective, bytes int) error {
	c := r.comm
	if r.checked && bytes >= blockingBytes {
		if r.runOp == nil {
			r.runOp = func(call *mpi.Call) error {
				op := r.op
				r.op = mpi.Collective{}
				return call.Run(c.handle, &op)
			}
		}
		r.op = op
		return r.block(r.runOp)
	}
	call := c.lib.NewCall()
	if err := call.Start(c.handle, &op); err != nil {
		return err
	}
	if err := await(r.ctx, call, bytes, r.patience()); err != nil {
		orphans.adopt(call)
		return err
	}
	call.Release()
	return nil
}

// block makes blocking calls, on another goroutine if the context could end meanwhile.
func (r *round) block(f func(*mpi.Call) error) (err error) {
	if r.blocked, r.reserved = f, false; r.serial {
		if r.reserved, err = r.reserve(); err != nil {
			return err
		}
	}
	if r.ctx.Done() == nil {
		return r.callBlocked()
	}
	if r.runAside == nil {
		r.result = make(chan error, 1)
		r.runAside = func() { r.result <- r.callBlocked() }
	}
	go r.runAside()
	select {
	case err := <-r.result:
		return err
	case <-r.ctx.Done():
	}
	select {
	case err := <-r.result:
		return err
	case <-time.After(r.patience()):
	}
	stuck.Add(1)
	go func() {
		<-r.result
		stuck.Add(-1)
	}()
	return abandonment{ended(r.ctx)}
}

func (r *round) callBlocked() error {
	if r.reserved {
		defer blocking.Unlock()
	}
	call := r.comm.lib.NewCall()
	defer call.Release()
	return r.blocked(call)
}
