package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"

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
	errs    []error // by lane
}

func (c *call) attempt(l *lanes.Lane) error {
	if err := c.f(c.ctx, (*Lane)(l)); err != nil {
		return err
	}
	return l.Stream().Sync(c.ctx)
}

func (c *call) finish(l *lanes.Lane, err error) {
	defer c.running.Done()
	if err == nil {
		err = l.Commit(c.ctx)
	} else {
		defer l.Abort(c.ctx) //nolint:errcheck // err is the cause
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
	return errors.Join(all...)
}
