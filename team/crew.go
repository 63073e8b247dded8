package team

import (
	"context"
	"errors"
	"sync"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A crew is the workers of this process, each on a lane of its own.
type crew struct {
	workers    []*Worker
	lanes      *lanes.Set
	goroutines []int64
	errs       []error // by worker, from its end
}

// startCrew starts a worker on each device, numbered from firstID. They touch nothing that is
// left unset here until they get a command or are dismissed.
func startCrew(ctx context.Context, devices []device.Device, firstID int, l layout, functions registry, to listener) (*crew, error) {
	set, err := lanes.Plan(devices, lanes.Config{Count: 1})
	if err != nil {
		return nil, err
	}
	c := &crew{lanes: set, goroutines: make([]int64, len(devices)), errs: make([]error, len(devices))}
	for i, lane := range set.Lanes {
		w := &Worker{
			id: firstID + i, localID: i, layout: l, lane: lane, functions: functions, listener: to,
			commands: make(chan *command, queueCapacity), registers: newRegisterFile(),
		}
		w.ctx = context.WithValue(ctx, workerKey{}, w)
		c.workers = append(c.workers, w)
	}
	var serving sync.WaitGroup
	serving.Add(len(devices))
	if err := set.Start(func(lane *lanes.Lane) {
		w := c.workers[lane.ID()]
		c.goroutines[lane.ID()] = guard.Goroutine()
		serving.Done()
		w.serve(func() {
			c.errs[lane.ID()] = w.failure("ending", w.release())
			lane.Exit()
		})
	}); err != nil {
		return nil, err
	}
	serving.Wait()
	return c, nil
}

// release leaves out the errors of a lost device, which were reported where they mattered.
func (w *Worker) release() (err error) {
	for _, c := range w.circles {
		if c != nil {
			err = errors.Join(err, c.close())
		}
	}
	if err = errors.Join(err, w.registers.freeAll()); w.Device().Err() != nil {
		return nil
	}
	return err
}

// dismiss ends workers that were never given to a team.
func (c *crew) dismiss() error {
	for _, w := range c.workers {
		close(w.commands)
	}
	return c.wait()
}

// wait blocks until the workers have come to the end of their commands.
func (c *crew) wait() error {
	err := c.lanes.Close()
	return errors.Join(errors.Join(c.errs...), err)
}
