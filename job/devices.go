package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/trial"
	"github.com/fanfold/fanfold/scheduler"
)

// A session is a plan with its work and the devices that can do it.
type session struct {
	*plan
	work   work
	opened []device.Device
	usable []device.Device
	crew   *crew // nil in a process that runs alone
}

// open checks the job against its files. With no tables loaded it can compile and not run.
func (j *Job) open(withTables bool) (*session, error) {
	p, err := j.plan()
	if err != nil {
		return nil, err
	}
	s := &session{plan: p}
	if withTables {
		err = p.loadTables()
	}
	if err == nil {
		s.work, err = p.source.open(p)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() error {
	s.plan.close()
	return errors.Join(s.work.Close(), device.CloseAll(s.opened))
}

// openDevices opens the job's devices and prepares the work on each. Under auto, those that
// cannot do it are left out.
func (s *session) openDevices(ctx context.Context, o Options) (err error) {
	spec := s.devices
	auto := strings.TrimSpace(spec) == "auto"
	if auto {
		spec = s.kind.autoDevices
	}
	if s.crew != nil {
		if spec, err = s.crew.shareDevices(spec); err != nil {
			return err
		}
	}
	if s.opened, err = device.Open(spec); errors.Is(err, device.ErrInvalid) {
		return s.errorf(s.lines["devices"], "devices: %w", err)
	} else if err != nil {
		return err
	}
	errs := s.prepareAll(ctx, o.Stop)
	if closed(o.Stop) {
		return ErrStopped
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var causes []error
	var warnings []string
	for i, d := range s.opened {
		if errs[i] == nil {
			s.usable = append(s.usable, d)
			continue
		}
		warnings = append(warnings, fmt.Sprintf("leaving out %s: %v", d, errs[i]))
		if i == 0 || errs[i-1] == nil || s.opened[i-1].Kind() != d.Kind() { // devices of a kind fail alike
			causes = append(causes, errs[i])
		}
	}
	if !auto || len(s.usable) == 0 {
		return errors.Join(causes...)
	}
	for _, warning := range warnings {
		o.warn(warning)
	}
	return nil
}

// prepareAll compiles for every device at once. A stop has nothing to wait for here.
func (s *session) prepareAll(ctx context.Context, stop <-chan struct{}) []error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	errs := make([]error, len(s.opened))
	var compiles sync.WaitGroup
	for i, d := range s.opened {
		compiles.Go(func() { errs[i] = s.work.prepare(ctx, d) })
	}
	compiles.Wait()
	return errs
}

func (s *session) newScheduler() scheduler.WorkScheduler {
	return trial.NewScheduler(s.scheduler, s.usable, s.batch)
}
