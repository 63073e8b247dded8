package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/trial"
	"github.com/fanfold/fanfold/kernel"
)

func init() {
	trial.Open = func(j any, items int) (trial.Job, error) { return j.(*Job).openTrial(items) }
}

// A trialJob is a job that package bench runs many times, with no store.
type trialJob struct {
	*session
	description trial.Description
	results     []array // the outputs, then the tallies in order of name
}

func (j *Job) openTrial(items int) (trial.Job, error) {
	s, err := j.open(true)
	if err != nil {
		return nil, err
	}
	id, err := s.identity(s.work)
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	if items > 0 {
		s.items = min(s.items, items)
	}
	t := &trialJob{session: s, results: slices.Concat(s.outputs, byName(s.tallies))}
	t.description = trial.Description{Path: j.path, Items: s.items, Points: s.points(), Identity: id,
		Settings: trial.Settings{Devices: j.devices, Scheduler: j.scheduler, Batch: j.batch, Lanes: j.lanes, Sync: j.sync}}
	for i, a := range t.results {
		rows := s.points()
		if i < len(s.outputs) {
			rows *= s.items
		}
		t.description.Results = append(t.description.Results, trial.Array{Name: a.String(), Type: kernel.Type(a.dtype), Bytes: int64(rows) * int64(a.bytes())})
	}
	return t, nil
}

func (t *trialJob) Describe() trial.Description { return t.description }

func (t *trialJob) Close() error { return t.close() }

// under returns a session that shares t's files and work, with other settings.
func (t *trialJob) under(s trial.Settings) *session {
	j, p := *t.Job, *t.plan
	j.devices, j.scheduler, j.batch, j.lanes, j.sync = s.Devices, s.Scheduler, s.Batch, s.Lanes, s.Sync
	p.Job = &j
	return &session{plan: &p, work: t.work}
}

func (t *trialJob) OpenDevices(ctx context.Context, spec string, warn func(string)) ([]device.Device, error) {
	s := t.under(trial.Settings{Devices: spec})
	if spec != t.devices {
		s.lines = maps.Clone(s.lines)
		delete(s.lines, "devices") // a bad spec is not the fault of that line
	}
	err := s.openDevices(ctx, Options{OnWarning: warn})
	t.opened = append(t.opened, s.opened...)
	return s.usable, err
}

func (t *trialJob) Start(ds []device.Device, settings trial.Settings, observers []dispatcher.Observer) (trial.Engine, error) {
	s := t.under(settings)
	s.usable = ds
	e := &trialEngine{results: t.results}
	var err error
	e.engine, err = s.newEngine(e, observers)
	return e, err
}

// A trialEngine is its engine's sink, and passes results on to that of the current run.
type trialEngine struct {
	*engine
	results []array
	to      trial.Sink
}

func (e *trialEngine) write(result, row int, data []byte) error {
	if e.to == nil {
		return nil
	}
	return e.to(result, int64(row)*int64(e.results[result].bytes()), data)
}

func (e *trialEngine) Run(ctx context.Context, to trial.Sink) error {
	e.to = to
	for index := range e.points() {
		totals, err := e.run(ctx, index, &feed{todo: ranges.Set{{Lo: 0, Hi: e.items}}}, nil)
		for i, total := range totals {
			err = errors.Join(err, e.write(len(e.outputs)+i, index, e.reducers[i].finalBins(total)))
		}
		if err != nil && len(e.sweep) > 0 {
			return fmt.Errorf("sweep at %s: %w", e.position(index), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (e *trialEngine) Close() error { return e.close() }
