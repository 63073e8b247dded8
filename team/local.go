package team

import (
	"context"
	"errors"
	"sync"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
)

// localWorkers are the workers of this process, each on a lane of its own.
type localWorkers struct {
	workers    []*Worker
	lanes      *lanes.Set
	goroutines []int64 // by worker, to refuse a command from a worker's own function
	errs       []error // by worker, from release
}

// startWorkers starts a worker on each device, numbered from firstID. Until a worker gets a
// command or is stopped, the caller may still set its communicators and localID.
func startWorkers[D dev.Handle](ctx context.Context, devices []D, firstID int, l layout, functions registry, to replySink) (*localWorkers, error) {
	set, err := lanes.Plan(devices, lanes.Config{Count: 1})
	if err != nil {
		return nil, err
	}
	c := &localWorkers{lanes: set, goroutines: make([]int64, len(devices)), errs: make([]error, len(devices))}
	for i, lane := range set.Lanes {
		w := &Worker{
			id: firstID + i, localID: i, layout: l, lane: lane, functions: functions, replies: to,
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

// release frees what the worker holds. It ignores the errors of a lost device, whose loss has been
// reported already.
func (w *Worker) release() (err error) {
	for _, c := range w.comms {
		if c != nil {
			err = errors.Join(err, c.close())
		}
	}
	if err = errors.Join(err, w.registers.freeAll()); w.lane.Device().Err() != nil {
		return nil
	}
	return err
}

// stop ends workers that were never given to a team.
func (l *localWorkers) stop() error {
	for _, w := range l.workers {
		close(w.commands)
	}
	return l.wait()
}

// wait blocks until the workers have come to the end of their commands.
func (l *localWorkers) wait() error {
	err := l.lanes.Close()
	return errors.Join(errors.Join(l.errs...), err)
}
