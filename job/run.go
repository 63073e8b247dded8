package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/dispatcher"
)

// Options adjust a run. The zero value is ready to use.
type Options struct {
	// Resume continues from the outputs' checkpoint, or from the beginning if there is none.
	// Restart discards the checkpoint. With neither, a run that finds one is refused.
	Resume, Restart bool
	// Stop, once closed, ends the run gently: running batches finish, a checkpoint is saved, and
	// Run returns ErrStopped.
	Stop <-chan struct{}
	// OnProgress is called at the start, about ten times a second and at the end, one call at a time.
	OnProgress func(Progress)
	// OnWarning is told of what does not stop the job, such as a device that is left out.
	OnWarning func(message string)
	// Observers watch the dispatcher, which runs once for each sweep point and checkpoint.
	Observers []dispatcher.Observer
	// World, if it has several ranks, makes Run a collective that spreads the job over them. All get
	// the same report and the same kind of error. Resume, Restart, OnProgress and OnWarning count on
	// rank 0, Stop on any rank, and Observers see their own rank's batches. Ranks share their node
	// as in distribute.Devices.
	World *cluster.Comm
}

func (o Options) warn(message string) {
	if o.OnWarning != nil {
		o.OnWarning(message)
	}
}

// release calls teardown when a step has ended with *err. A device that fails only now, or was
// lost and worked around, must not cost a finished job its outputs.
func (o Options) release(teardown func() error, err *error) {
	if failure := teardown(); failure != nil && *err == nil {
		o.warn(fmt.Sprintf("releasing the devices: %v", failure))
	}
}

// Check validates the job against its files and compiles its kernel for its devices. It runs no
// item and writes no output. Of the options it uses Stop and OnWarning. The report gives the size
// of the job, the devices that would run it, and which loops are vectorised. It warns of whatever in
// the kernel may make results differ between devices.
func (j *Job) Check(ctx context.Context, o Options) (_ Report, err error) {
	s, err := j.open(false)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.openDevices(ctx, o); err != nil {
		return Report{}, err
	}
	s.checkExactness(o)
	m := s.newMeter()
	for _, d := range s.newScheduler().Devices() {
		m.device(d)
	}
	m.report.Loops, err = s.work.explain(ctx, o.warn)
	return m.report, err
}

func (p *plan) newMeter() *meter {
	return &meter{report: Report{Points: p.points(), Total: p.total(), Devices: []DeviceReport{}}}
}

// Run runs the job and publishes its outputs. It blocks until no batch is running.
//
// A job that cannot start as it is written gives an [*Error]. After any error, or when ctx ends,
// earlier outputs are as they were, and the latest checkpoint, if there is one, is kept. The
// report says how far the run got.
func (j *Job) Run(ctx context.Context, o Options) (report Report, err error) {
	if o.World != nil && o.World.Size() > 1 {
		return j.runOnRanks(ctx, o)
	}
	if o.Resume && o.Restart {
		return report, j.errorf(0, "a run cannot both resume and restart")
	}
	s, err := j.open(true)
	if err != nil {
		return report, err
	}
	defer o.release(s.close, &err)
	return s.run(ctx, o)
}

func (s *session) run(ctx context.Context, o Options) (report Report, err error) {
	files, err := openStore(s.plan, s.work, o)
	if err != nil {
		return report, err
	}
	m := s.newMeter()
	m.report.Resumed = files.done()
	if !files.state.Publishing {
		err = s.compute(ctx, files, m, o)
	}
	if err == nil {
		err = files.publish()
	}
	if files.area.HasCheckpoint() {
		m.report.Checkpoint = files.area.Checkpoint()
	}
	return m.report, errors.Join(err, files.close())
}

// compute fills the staged files.
func (s *session) compute(ctx context.Context, files *store, m *meter, o Options) (err error) {
	if s.crew != nil {
		return s.crew.compute(ctx, s, files, m, o)
	}
	if err := s.openDevices(ctx, o); err != nil {
		return err
	}
	e, err := s.newEngine(files, append([]dispatcher.Observer{m}, o.Observers...))
	if err != nil {
		return err
	}
	defer o.release(e.close, &err)
	if err := files.begin(); err != nil {
		return err
	}
	return m.measure(o.OnProgress, func() error { return e.runSweep(ctx, files, o.Stop) })
}

// runSweep runs what is left of every sweep point. Each checkpoint falls between two runs of the
// dispatcher, when the tallies cover exactly the items that are done.
func (e *engine) runSweep(ctx context.Context, files *store, stop <-chan struct{}) error {
	due := e.nextCheckpoint()
	for index := 0; index < e.points(); {
		if files.state.Finished.Has(index) {
			index++
			continue
		}
		stopping := closed(stop)
		if !due.IsZero() && (stopping || time.Now().After(due)) && files.done() > 0 {
			if err := files.checkpoint(); err != nil {
				return err
			}
			due = e.nextCheckpoint()
		}
		if stopping {
			return ErrStopped
		}
		if err := e.advance(ctx, files, index, &feed{deadline: due, stop: stop}); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) nextCheckpoint() time.Time {
	if j.checkpoint == 0 {
		return time.Time{}
	}
	return time.Now().Add(j.checkpoint)
}

// advance runs a sweep point until it is finished or f ends.
func (e *engine) advance(ctx context.Context, files *store, index int, f *feed) (err error) {
	record := files.started(index)
	f.todo = record.Done.Missing(e.items)
	if record.Tallies, err = e.run(ctx, index, f, record.Tallies); err != nil {
		if len(e.sweep) > 0 {
			return fmt.Errorf("sweep at %s: %w", e.position(index), err)
		}
		return err
	}
	files.exact.note(files.state, record.Tallies)
	for _, s := range f.given {
		record.Done.Add(s)
	}
	if len(f.todo) > 0 {
		return nil
	}
	return files.finish(record)
}
