package job

import (
	"context"
	"errors"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/job/internal/checkpoint"
	"github.com/fanfold/fanfold/pool"
)

const (
	// bufferBytes is the host memory that all lanes together keep for rows. The collector may
	// double it, and the process must stay under 512 MiB.
	bufferBytes = 128 << 20
	// batchesPerLane is the dispatcher's window. It divides its memory limit by the window, and
	// only the one running batch of each lane has any rows in memory.
	batchesPerLane = 2
	retryBackoff   = 100 * time.Millisecond
)

// A sink takes rows of an output, from many lanes at once. Rows count through all sweep points.
type sink interface {
	write(output, row int, data []byte) error
}

// An engine runs ranges of items on a session's devices. It knows nothing of output files or
// checkpoints.
type engine struct {
	*session
	sink       sink
	batches    *pool.State[*Batch]
	reducers   []*tally // in order of name
	dispatcher *dispatcher.WorkDispatcher[span, struct{}]

	current *point // the sweep point that is running
}

func (s *session) newEngine(to sink, observers []dispatcher.Observer) (*engine, error) {
	e := &engine{session: s, sink: to}
	if err := e.start(observers); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *engine) start(observers []dispatcher.Observer) (err error) {
	if e.reducers, err = e.newTallies(); err != nil {
		return err
	}
	scheduler := e.newScheduler()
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
	if e.sync {
		opts = append(opts, dispatcher.Sync())
	}
	if e.retries > 0 {
		opts = append(opts, dispatcher.Retry(e.retries, retryBackoff))
	}
	for _, o := range observers {
		opts = append(opts, dispatcher.Observe(o))
	}
	e.dispatcher, err = dispatcher.NewStaged(scheduler, e.read, e.apply, e.write, opts...)
	return err
}

// layOutLanes fixes the number of lanes on each device. Every lane keeps room for at least one
// item, so large items mean fewer lanes.
func (e *engine) layOutLanes(ds []device.Device) (opts []pool.Option, total int, err error) {
	wanted, err := lanes.Plan(ds, lanes.Config{Inline: e.sync, Count: e.lanes})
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

func (e *engine) read(_ context.Context, running *dispatcher.Batch, s span) (*Batch, error) {
	b := e.batches.Get(running.Lane())
	if err := b.reset(e.plan, e.current, s); err != nil {
		return nil, err
	}
	for i, r := range e.inputRows {
		if err := r.ReadRows(b.inputs[i], s.Lo, s.Hi); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (e *engine) apply(ctx context.Context, _ *dispatcher.Batch, b *Batch) (*Batch, error) {
	return b, b.worker.run(ctx, b)
}

func (e *engine) write(_ context.Context, _ *dispatcher.Batch, b *Batch) (struct{}, error) {
	for i, rows := range b.outputs {
		if err := e.sink.write(i, b.point.index*e.items+b.first, rows); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
}

// run does the items that f gives at one sweep point, and returns totals with their tallies
// combined in. totals is in order of name, or empty before the point's first run.
func (e *engine) run(ctx context.Context, index int, f *feed, totals []checkpoint.Tally) ([]checkpoint.Tally, error) {
	e.current = e.point(index)
	f.most = e.batch
	if err := e.each(ctx, index, f); err != nil {
		return nil, err
	}
	if len(totals) == 0 {
		totals = make([]checkpoint.Tally, len(e.reducers))
	}
	for i, t := range e.reducers {
		if err := t.drain(ctx, &totals[i], e.crew); err != nil {
			return nil, err
		}
	}
	return totals, nil
}

func (e *engine) each(ctx context.Context, index int, f *feed) error {
	if e.crew != nil {
		return e.crew.each(ctx, e, index, f)
	}
	err := e.dispatcher.Each(ctx, f)
	f.locate(err)
	return err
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
