// Package scheduler decides which device runs each batch, and how large the batch is.
//
// [Adaptive] learns both as it goes, and is the one to start with. [Simple], [RoundRobin] and
// [Hybrid] use the batch sizes that they are given. [Partitioned] gives each device the same items
// in every run, so that their state can stay there. For another rule, write a [WorkScheduler].
//
// The schedulers of this package have a method Validate() error, through which the dispatcher
// refuses their bad arguments when it is made. Your own may have one too.
package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/hint"
)

var errAllRetired = errors.New("scheduler: every device is retired")

// builtin is the WorkScheduler behind every constructor of this package.
type builtin struct {
	devices   []device.Device
	newPolicy func() Policy
	err       error
}

// newBuiltin checks the devices; err is what the constructor found wrong with its other arguments.
func newBuiltin(name string, ds []device.Device, err error, newPolicy func() Policy) WorkScheduler {
	if err = errors.Join(checkDevices(ds), err); err != nil {
		err = fmt.Errorf("scheduler: %s: %w", name, err)
	}
	return &builtin{slices.Clone(ds), newPolicy, err}
}

func (s *builtin) Devices() []device.Device { return slices.Clone(s.devices) }
func (s *builtin) Validate() error          { return s.err }

func (s *builtin) NewPolicy() Policy {
	if s.err != nil {
		return &refusal{err: s.err}
	}
	return s.newPolicy()
}

func checkDevices(ds []device.Device) error {
	if len(ds) == 0 {
		return errors.New("no devices")
	}
	for i, d := range ds {
		if d == nil {
			return fmt.Errorf("device %d is nil", i)
		}
		if slices.Contains(ds[:i], d) {
			return fmt.Errorf("device %v is listed twice", d)
		}
	}
	return nil
}

func checkBatch(batch int) error {
	if batch < 1 {
		return fmt.Errorf("the batch size is %d, want at least 1", batch)
	}
	return nil
}

// static is embedded by the policies that need nothing but the Request.
type static struct{}

func (*static) Dispatched(Dispatch)          {}
func (*static) Completed(Completion)         {}
func (*static) Hints(hint.Token) hint.Policy { return hint.Policy{Builtin: true, Static: true} }

// refusal reports bad arguments when a wrapper has hidden Validate from the dispatcher.
type refusal struct {
	static
	err error
}

func (p *refusal) Assign(Request) (Assignment, error) { return Assignment{}, p.err }
