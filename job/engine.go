package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/dev"
	partials "github.com/fanfold/fanfold/internal/fold/tally"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/job/internal/checkpoint"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

const (
	// bufferBytes is the host memory that all lanes together keep for rows. The collector may
	// double it, and the process must stay under 512 MiB.
	bufferBytes = 128 << 20
	// batchesPerLane sizes the dispatcher's window. The dispatcher shares its memory limit among the whole
	// window, but only a lane's running batch has rows in memory, so the limit is scaled by this too.
	batchesPerLane = 2
	retryBackoff   = 100 * time.Millisecond
)

type itemDispatcher = dispatcher.WorkDispatcher[ranges.Range, struct{}]

// An engine runs items on lanes, and gives their results to a sink. It knows nothing of output files.
type engine struct {
	*session
	settings   Settings
	sink       Sink
	batches    *pool.State[*Batch]
	reducers   []*tally // in order of name
	dispatcher *itemDispatcher
	current    *point // the sweep point that is running
}

func (s *session) newEngine(ds []device.Device, settings Settings, sink Sink, observers []dispatcher.Observer) (*engine, error) {
	e := &engine{session: s, settings: settings, sink: sink}
	if err := e.start(settings.newScheduler(ds), observers); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *engine) start(scheduler scheduler.WorkScheduler, observers []dispatcher.Observer) (err error) {
	if e.reducers, err = e.newTallies(); err != nil {
		return err
	}
	laneOptions, count, err := e.layOutLanes(scheduler.Devices())
	if err != nil {
		return err
	}
	e.batches = pool.PerLane(
		func(l *pool.Lane) (*Batch, error) {
			w, err := e.work.start(l, e.reducers)
			return &Batch{device: l.Device(), worker: w, budget: bufferBytes / count}, err
		},
		func(_ *pool.Lane, b *Batch) error { return errors.Join(b.worker.stop(), b.release()) })
	opts := []dispatcher.Option{dispatcher.Pool(append(laneOptions, e.batches)...), dispatcher.Window(batchesPerLane * count)}
	if size := e.itemBytes(); size > 0 {
		opts = append(opts, dispatcher.MemoryLimit(batchesPerLane*bufferBytes, size))
	}
	if e.settings.Sync {
		opts = append(opts, dispatcher.Sync())
	}
	if e.retries > 0 {
		opts = append(opts, dispatcher.Retry(e.retries, retryBackoff))
	}
	for _, o := range observers {
		opts = append(opts, dispatcher.Observe(o))
	}
	e.dispatcher, err = dispatcher.NewStaged(scheduler, e.read, e.compute, e.write, opts...)
	return err
}

// layOutLanes fixes the number of lanes on each device. Every lane keeps room for at least one
// item, so large items mean fewer lanes.
func (e *engine) layOutLanes(ds []device.Device) (opts []pool.Option, total int, err error) {
	wanted, err := lanes.Plan(ds, lanes.Config{Inline: e.settings.Sync, Count: e.settings.Lanes})
	if err != nil {
		return nil, 0, err
	}
	counts := map[dev.Handle]int{}
	for _, l := range wanted.Lanes {
		counts[l.Handle()]++
	}
	affordable := min(len(wanted.Lanes), bufferBytes/max(1, e.itemBytes()))
	for _, d := range ds {
		n := max(1, counts[d]*affordable/len(wanted.Lanes))
		opts, total = append(opts, pool.LanesOn(d, n)), total+n
	}
	return opts, total, nil
}

func (e *engine) read(_ context.Context, running *dispatcher.Batch, items ranges.Range) (*Batch, error) {
	b := e.batches.Get(running.Lane())
	if err := b.reset(e.plan, e.current, items); err != nil {
		return nil, err
	}
	for i, r := range e.inputRows {
		if err := r.ReadRows(b.inputs[i], items.Lo, items.Hi); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (e *engine) compute(ctx context.Context, _ *dispatcher.Batch, b *Batch) (*Batch, error) {
	return b, b.worker.run(ctx, b)
}

func (e *engine) write(_ context.Context, _ *dispatcher.Batch, b *Batch) (struct{}, error) {
	firstRow := b.point.index*e.items + b.first
	for i, rows := range b.outputs {
		if err := e.sink(i, firstRow*e.outputs[i].elements(), rows); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
}

// run is a collective that does the items which p lacks, or as many as f gives before it ends. It adds
// them to p, with their tallies.
func (e *engine) run(ctx context.Context, p *checkpoint.Point, f *feed) error {
	e.current = e.point(p.Index)
	f.todo, f.maxBatch = p.Done.Missing(e.items), e.settings.Batch
	if len(p.Tallies) == 0 {
		p.Tallies = make([]checkpoint.Tally, len(e.reducers))
	}
	err := e.ranks.each(ctx, e.dispatcher, f)
	for i := 0; i < len(e.reducers) && err == nil; i++ {
		err = e.reducers[i].drain(ctx, &p.Tallies[i], e.ranks)
	}
	if err != nil && len(e.sweep) > 0 {
		return fmt.Errorf("sweep at %s: %w", e.position(p.Index), err)
	} else if err != nil {
		return err
	}
	for _, items := range f.given {
		p.Done.Add(items)
	}
	return nil
}

// writeTallies gives the sink the tallies of a sweep point, all of whose items are done.
func (e *engine) writeTallies(p *checkpoint.Point) error {
	for i, t := range e.reducers {
		result := len(e.outputs) + indexOf(e.tallies, t.name)
		layout := t.reducer.Layout()
		if err := e.sink(result, p.Index*layout.ResultLen, layout.Result(partials.Totals(p.Tallies[i]))); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) close() error {
	var errs []error
	if e.dispatcher != nil {
		errs = append(errs, e.dispatcher.Close())
	}
	for _, t := range e.reducers {
		errs = append(errs, t.reducer.Close())
	}
	return errors.Join(errs...)
}
