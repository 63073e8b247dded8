package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/ranks/remote"
	"github.com/fanfold/fanfold/internal/ranks/spread"
)

// A crew is the ranks that run a job together. Rank 0 leads: it runs the job as one process would,
// and gives an order before each step that needs the others. They follow orders until the last.
type crew struct {
	comm *cluster.Comm
	// patient outlasts the run's context, so that a cancelled rank can still tell the others.
	patient  context.Context
	options  Options
	warnings []string // not yet passed to rank 0
	tables   []*cluster.Table[byte]

	group   *spread.Group
	meter   *meter
	current *spread.Run
	stop    chan struct{} // closed between runs of the dispatcher, once any rank was told to stop
}

// An order is a step that all ranks take together.
type order struct {
	Step  step
	Point int        // stepRun: the sweep point
	Todo  ranges.Set // stepRun: its items
}

type step int

const (
	stepPrepare step = iota
	stepRun
	stepFlush
	stepEnd
)

func (c *crew) leads() bool { return c.comm.Rank() == 0 }

// announce gives an order, if this rank leads. The others are there because they have received it.
func (c *crew) announce(o order) (err error) {
	if c.leads() {
		_, err = cluster.BroadcastValue(c.patient, c.comm, o, 0)
	}
	return err
}

// runOnRanks is Run for a World of several ranks.
func (j *Job) runOnRanks(ctx context.Context, o Options) (report Report, err error) {
	patient, release := spread.Patient(ctx)
	defer release()
	comm, err := o.World.Dup(patient)
	if err != nil {
		return report, err
	}
	defer comm.Close()
	c := &crew{comm: comm, patient: patient, options: o, stop: make(chan struct{})}
	defer c.freeTables()
	s, err := c.open(j)
	if err != nil {
		return report, err
	}
	if c.leads() {
		report, err = s.run(ctx, o)
		err = cmp.Or(err, c.announce(order{Step: stepEnd}))
	} else {
		o.OnWarning = func(message string) { c.warnings = append(c.warnings, message) }
		report, err = c.follow(ctx, s, o)
	}
	if c.group != nil {
		o.release(c.group.Close, &err)
	}
	o.release(s.close, &err)
	return c.conclude(report, err)
}

// open is Job.open on every rank, and checks that all have the same job.
func (c *crew) open(j *Job) (*session, error) {
	p, err := j.plan()
	if o := c.options; err == nil && o.Resume && o.Restart {
		p.close()
		p, err = nil, j.errorf(0, "a run cannot both resume and restart")
	}
	if err = c.agree(err); err != nil {
		if p != nil {
			p.close()
		}
		return nil, err
	}
	s := &session{plan: p, crew: c}
	if err = c.shareTables(p); err == nil {
		s.work, err = p.source.open(p)
		err = c.agree(err)
	}
	if err == nil {
		err = c.checkSameJob(s)
	}
	if err == nil {
		return s, nil
	}
	if p.close(); s.work != nil {
		s.work.Close()
	}
	return nil, err
}

func (c *crew) checkSameJob(s *session) error {
	own, err := s.identity(s.work)
	return c.compare(s.plan, own, err)
}

// compare is a collective that refuses a job if some rank describes it otherwise than rank 0.
func (c *crew) compare(p *plan, own map[string]string, err error) error {
	if err := c.agree(err); err != nil {
		return err
	}
	first, err := cluster.BroadcastValue(c.patient, c.comm, own, 0)
	if changed := changes(first, own); err == nil && len(changed) > 0 {
		err = p.errorf(0, "this is not the job of rank 0; they differ in: %s", strings.Join(changed, ", "))
	}
	return c.agree(err)
}

// follow does as rank 0 says. The error of an order is every rank's, so it is left to rank 0 to return.
func (c *crew) follow(ctx context.Context, s *session, o Options) (_ Report, err error) {
	m, files := s.newMeter(), &store{plan: s.plan}
	defer files.closeWriters() //nolint:errcheck // what counts was flushed
	var e *engine
	for {
		next, err := cluster.BroadcastValue(c.patient, c.comm, order{}, 0)
		if err != nil {
			return m.report, err
		}
		switch next.Step {
		case stepPrepare:
			if e, _ = c.prepare(ctx, s, files, m, o); e != nil {
				defer o.release(e.close, &err)
			}
		case stepRun:
			_, _ = e.run(ctx, next.Point, &feed{todo: next.Todo}, nil)
		case stepFlush:
			_ = c.flush(files)
		case stepEnd:
			return m.report, nil
		}
	}
}

// passWarnings is a collective that has rank 0 give the other ranks' warnings, each text once.
func (c *crew) passWarnings() error {
	all, err := cluster.GatherValues(c.patient, c.comm, c.warnings, 0)
	c.warnings = nil
	var given []string
	for rank, warnings := range all {
		for _, w := range warnings {
			if !slices.Contains(given, w) {
				given = append(given, w)
				c.options.warn(fmt.Sprintf("rank %d: %s", rank, w))
			}
		}
	}
	return err
}

// conclude is a collective that gives every rank one report, and the error of rank 0.
func (c *crew) conclude(own Report, err error) (Report, error) {
	lost := c.passWarnings()
	var all []Report
	if lost == nil {
		all, lost = cluster.GatherValues(c.patient, c.comm, own, 0)
	}
	whole := own
	whole.Ranks, whole.Ran, whole.Devices = c.comm.Size(), 0, []DeviceReport{}
	for rank, r := range all {
		whole.Ran += r.Ran
		for _, d := range r.Devices {
			d.Rank = rank
			whole.Devices = append(whole.Devices, d)
		}
	}
	type ending struct {
		Report  Report
		Verdict verdict
	}
	var end ending
	if lost == nil {
		end, lost = cluster.BroadcastValue(c.patient, c.comm, ending{whole, verdictOf(err)}, 0)
	}
	switch {
	case lost != nil:
		return own, cmp.Or(err, lost)
	case c.leads():
		return whole, err
	}
	return end.Report, end.Verdict.err("")
}

// A verdict is an error in a form that travels, and keeps what decides an exit code.
type verdict struct {
	Err     *remote.Error // nil if there was none
	Refused bool
	File    string // if Refused
	Line    int
}

func verdictOf(err error) verdict {
	v := verdict{Err: remote.From(err)}
	if refusal, ok := errors.AsType[*Error](err); ok {
		v.Refused, v.File, v.Line, v.Err.Text = true, refusal.File, refusal.Line, refusal.Err.Error()
	}
	return v
}

func (v verdict) err(prefix string) error {
	switch {
	case v.Err == nil:
		return nil
	case v.Refused:
		return &Error{File: v.File, Line: v.Line, Err: fmt.Errorf("%s%w", prefix, v.Err)}
	case v.Err.Text == ErrStopped.Error():
		return ErrStopped
	}
	return fmt.Errorf("%s%w", prefix, v.Err)
}

// agree is a collective that returns the error of the first rank that has one. It names that rank,
// unless all have failed alike.
func (c *crew) agree(own error) error {
	failed := []bool{own != nil}
	if err := cluster.AllReduce(c.patient, c.comm, cluster.Or, failed, failed); err != nil || !failed[0] {
		return cmp.Or(own, err)
	}
	all, err := cluster.AllGatherValues(c.patient, c.comm, verdictOf(own))
	if err != nil || !slices.ContainsFunc(all, func(v verdict) bool { return !reflect.DeepEqual(v, all[0]) }) {
		return cmp.Or(own, err)
	}
	rank := slices.IndexFunc(all, func(v verdict) bool { return v.Err != nil })
	return all[rank].err(fmt.Sprintf("rank %d: ", rank))
}
