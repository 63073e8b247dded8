package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A call is one Pool.Each.
type call struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	f       func(context.Context, *Lane) error
	run     lanes.Run
	running sync.WaitGroup
	ended   atomic.Bool
	errs    []error // by lane
	losses  []error // by lane
}

func (c *call) attempt(l *lanes.Lane) error {
	if err := c.f(c.ctx, public(l)); err != nil {
		return err
	}
	return l.Stream().Sync(c.ctx)
}

func (c *call) finish(l *lanes.Lane, err error) {
	defer c.running.Done()
	if err == nil {
		err = l.Commit(c.ctx)
	} else {
		defer c.abort(l, err) // after the cancellation below, which bounds its wait
	}
	switch {
	case err == nil:
	case guard.Echoes(c.ctx, err):
		c.errs[l.ID()] = context.Cause(c.ctx)
	default:
		c.errs[l.ID()] = fmt.Errorf("%v: %w", l, err)
		c.cancel(c.errs[l.ID()])
	}
}

// abort ends an attempt that failed with err. Its wait for the device may lose that.
func (c *call) abort(l *lanes.Lane, err error) {
	if lost := l.Abort(c.ctx); errors.Is(lost, device.ErrLost) && !errors.Is(err, device.ErrLost) {
		c.losses[l.ID()] = lost
	}
}

// outcome reports the cause of the cancellation once, however many lanes it stopped.
func (c *call) outcome() error {
	cause := context.Cause(c.ctx)
	if errors.Join(c.errs...) == nil {
		return nil
	}
	all := []error{cause}
	for _, err := range c.errs {
		if !errors.Is(err, cause) {
			all = append(all, err)
		}
	}
	return errors.Join(append(all, c.losses...)...)
}
