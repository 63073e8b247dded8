package bench

import (
	"context"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/trial"
	"github.com/fanfold/fanfold/job"
)

// Job is the work of a job file, whose own settings are the starting point of the sweep. It reads the
// job's inputs, and writes neither outputs nor checkpoints. The answer is all its outputs and tallies.
//
// If items is positive, only the first so many of each sweep point run.
func Job(j *job.Job, items int) Subject {
	return Subject{open: func() (workload, error) {
		if j == nil {
			return nil, refusal("the job is nil")
		}
		opened, err := trial.Open(j, items)
		if err != nil {
			return nil, err
		}
		return &jobWork{job: opened, Description: opened.Describe()}, nil
	}}
}

type jobWork struct {
	job trial.Job
	trial.Description
}

func (w *jobWork) describe() description {
	return description{name: w.Path, identity: w.Identity, base: Config(w.Settings), items: w.Items, preReads: true}
}

func (w *jobWork) openDevices(ctx context.Context, spec string, warn func(string)) ([]device.Device, error) {
	return w.job.OpenDevices(ctx, spec, warn)
}

func (w *jobWork) close() error { return w.job.Close() }

func (w *jobWork) start(ds []device.Device, c Config, observers []dispatcher.Observer) (runner, error) {
	engine, err := w.job.Start(ds, trial.Settings(c), observers)
	return jobRunner{w.Description, engine}, err
}

type jobRunner struct {
	trial.Description
	engine trial.Engine
}

func (r jobRunner) prepare(a *answer) func(context.Context) (int, error) {
	var sink trial.Sink
	if a != nil {
		sink = arraySink(a, r.Results)
	}
	return func(ctx context.Context) (int, error) { return r.Items * r.Points, r.engine.Run(ctx, sink) }
}

func (r jobRunner) close() error { return r.engine.Close() }
