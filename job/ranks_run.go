package job

import (
	"context"
	"crypto/rand"
	"os"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/internal/ranks/nodeshare"
	"github.com/fanfold/fanfold/internal/ranks/spread"
)

// compute is session.compute on rank 0.
func (c *crew) compute(ctx context.Context, s *session, files *store, m *meter, o Options) (err error) {
	e, err := c.prepare(ctx, s, files, m, o)
	if e != nil {
		defer o.release(e.close, &err)
	}
	if err != nil {
		return err
	}
	files.crew = c
	return m.measure(o.OnProgress, func() error { return e.runSweep(ctx, files, c.stop) })
}

// prepare is a collective that gets every rank ready to run items. The caller closes the engine if
// there is one, after an error too.
func (c *crew) prepare(ctx context.Context, s *session, files *store, m *meter, o Options) (e *engine, err error) {
	if err := c.announce(order{Step: stepPrepare}); err != nil {
		return nil, err
	}
	c.meter = m
	if err := c.checkSharedFolders(s.plan); err != nil {
		return nil, err
	}
	if err = s.openDevices(ctx, o); err == nil {
		e, err = s.newEngine(files, append([]dispatcher.Observer{m, c}, o.Observers...))
	}
	if err = c.agree(err); err == nil {
		err = c.passWarnings()
	}
	if err == nil {
		c.group, err = spread.Join(c.patient, c.comm, s.usable, nil)
	}
	if err != nil {
		return e, err
	}
	if c.leads() {
		err = files.begin()
	}
	if err := c.agree(err); err != nil {
		return e, err
	}
	if !c.leads() {
		err = files.openWriters(npy.Reopen)
	}
	for _, w := range files.writers {
		w.Share()
	}
	return e, c.agree(err)
}

// shareDevices is a collective that narrows a spec to this rank's part of its node.
func (c *crew) shareDevices(spec string) (string, error) {
	if err := nodeshare.DivideCores(c.patient, c.comm); err != nil {
		return "", err
	}
	return nodeshare.Spec(c.patient, c.comm, spec)
}

// checkSharedFolders has rank 0 leave a mark beside each output, for the others to find. A staged
// file would not do as proof, since a folder that is not shared may hold an old one.
func (c *crew) checkSharedFolders(p *plan) error {
	token, err := cluster.BroadcastValue(c.patient, c.comm, rand.Text()[:8], 0)
	if err != nil {
		return err
	}
	mark := func(t target) string { return t.staged + "." + token }
	for _, t := range p.targets {
		if c.leads() && err == nil {
			err = os.WriteFile(mark(t), nil, 0o666)
			defer os.Remove(mark(t))
		}
	}
	if err := c.agree(err); err != nil {
		return err
	}
	for _, t := range p.targets {
		if _, unseen := os.Stat(mark(t)); unseen != nil && err == nil {
			host, _ := os.Hostname()
			err = p.errorf(t.line, "%s: on %s, %s is not the file that rank 0 writes; all ranks need the outputs on a shared file system (%w)",
				t, host, t.path, withoutPath(unseen))
		}
	}
	return c.agree(err)
}

// each is a collective in place of the dispatcher's Each. It moves f past the items that the ranks have done.
func (c *crew) each(ctx context.Context, e *engine, point int, f *feed) error {
	if err := c.announce(order{stepRun, point, f.todo}); err != nil {
		return err
	}
	plan := spread.Plan{Call: spread.Each, Total: f.todo.Count(), OnProgress: c.meter.addElsewhere,
		Enough: func() bool { return f.overdue() || closed(c.options.Stop) }}
	r, err := c.group.Start(ctx, plan, nil)
	if err != nil {
		return err
	}
	c.current = r
	all := &feed{todo: slices.Clone(f.todo)}
	err = e.dispatcher.Each(r.Context(), claimed{spread.NewFeed(r, all), all, f.most})
	r.Locate(err)
	all.locate(err)
	done, err := r.End(err)
	if err != nil {
		return err
	}
	for done > 0 {
		s := f.give(done)
		done -= s.Hi - s.Lo
	}
	stopping := []bool{closed(c.options.Stop)}
	err = cluster.AllReduce(c.patient, c.comm, cluster.Or, stopping, stopping)
	if stopping[0] && !closed(c.stop) {
		close(c.stop)
	}
	return err
}

// Observe tells the current run how fast this rank is.
func (c *crew) Observe(e dispatcher.Event) {
	if e.Kind == dispatcher.BatchEnded && e.Err == nil {
		c.current.Did(e.Len)
	}
}

// claimed generates the part of a feed that this rank claims.
type claimed struct {
	own  *spread.Feed[span]
	all  *feed
	most int
}

func (c claimed) Next(ctx context.Context, n int) (span, int, error) {
	if c.most > 0 {
		n = min(n, c.most)
	}
	return c.own.Next(ctx, n)
}

func (c claimed) Split(s span, at int) (head, tail span) { return c.all.Split(s, at) }

// flush is a collective that succeeds once the writes of every rank are on disk.
func (c *crew) flush(files *store) error {
	if err := c.announce(order{Step: stepFlush}); err != nil {
		return err
	}
	return c.agree(files.flushOwn())
}
