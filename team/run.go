package team

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/guard"
)

// errAbandoned is how a team ends whose controller panicked or called runtime.Goexit.
var errAbandoned = errors.New("team: the controller did not return")

// Run starts a team, calls controller with it, and ends the team when the controller ends.
//
// If MPI is behind world, every rank calls Run and is a worker, and only rank 0 calls controller.
// Otherwise, or if world is nil, the workers are lanes in this process. See [Devices].
//
// After the controller has returned nil, the workers finish what is queued. After an error, a
// failure of the team or the end of ctx on any rank, their functions are cancelled and the rest is
// dropped. Run returns once those functions have, with all that the team held released. Its error
// is the first failure; the other ranks get its text in a *cluster.RankError, and errors.Is finds
// there the error variables of fanfold and of package context that it wraps. A panic or
// runtime.Goexit of the controller ends the team in the same way, and then goes on.
//
// world is fit for further use afterwards, unless ctx ended and some rank did not follow within ten
// seconds: then Run stops waiting for it, and the job should be aborted.
func Run(ctx context.Context, world *cluster.Comm, controller func(ctx context.Context, t *Team) error, opts ...Option) error {
	c := config{devices: "auto", groups: 1}
	for _, opt := range opts {
		if opt == nil {
			c.nilOption = true // reported by layout, where every rank hears of it
			continue
		}
		opt(&c)
	}
	if world != nil && world.Active() {
		return runOnRanks(ctx, world, c, controller)
	}
	return runOnLanes(ctx, c, controller)
}

// control runs the controller. However that ends, it ends the team and calls finish with the
// outcome, to wait for the workers.
func (t *Team) control(controller func(context.Context, *Team) error, finish func(error) error) (err error) {
	context.AfterFunc(t.ctx, t.closeQueues)
	err = errAbandoned
	defer func() {
		t.cancel(ErrEnded)
		err = finish(err)
	}()
	return t.outcome(controller)
}

func (t *Team) outcome(controller func(context.Context, *Team) error) (err error) {
	if controller == nil {
		return errors.New("team: the controller is nil")
	}
	if t.ctx.Err() == nil {
		err = controller(t.ctx, t)
	}
	switch failure := context.Cause(t.ctx); {
	case err == nil:
		return t.Sync(t.ctx)
	case failure == nil || errors.Is(err, failure):
		return err
	case guard.Echoes(t.ctx, err):
		return failure
	default:
		return errors.Join(failure, err)
	}
}

// addError adds an error of starting or ending to a run's outcome, which it otherwise leaves as it is.
func addError(outcome, err error) error {
	switch {
	case err == nil:
		return outcome
	case outcome == nil:
		return fmt.Errorf("team: %w", err)
	}
	return errors.Join(outcome, err)
}
