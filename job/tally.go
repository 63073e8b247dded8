package job

import (
	"context"
	"slices"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/reducerbridge"
	partials "github.com/fanfold/fanfold/internal/fold/tally"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/job/internal/checkpoint"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/pool"
)

// tallyOps has a line for each of opNames.
var tallyOps = map[string]elem.Op{"sum": elem.Sum, "min": elem.Min, "max": elem.Max}

// A tally is a job's reducer, whose element type is known only at run time.
type tally struct {
	array
	reducer *partials.Tally
	typed   typedReducer
	lowered bool
	latest  []byte // reused from run to run
}

// A typedReducer is a tally's reducer as work sees it: through the public API, like any user's code.
type typedReducer interface {
	kernelArg(name string) kernel.Arg
	// hostBins returns the partial bins of a lane whose device is host-addressable.
	hostBins(*pool.Lane) ([]byte, error)
}

// typedReducers has a line for each of tallyTypes.
var typedReducers = map[elem.Type]func(*partials.Tally) typedReducer{
	elem.Int32: typedAs[int32], elem.Uint32: typedAs[uint32], elem.Float32: typedAs[float32],
	elem.Int64: typedAs[int64], elem.Uint64: typedAs[uint64], elem.Float64: typedAs[float64],
}

type reducerOf[T kernel.Count] struct{ *collective.Reducer[T] }

func typedAs[T kernel.Count](t *partials.Tally) typedReducer {
	return reducerOf[T]{reducerbridge.Reducer[T](t)}
}

func (r reducerOf[T]) kernelArg(name string) kernel.Arg { return kernel.Reducer(name, r.Reducer) }

func (r reducerOf[T]) hostBins(l *pool.Lane) ([]byte, error) {
	buffer, err := r.Partial(l)
	if err != nil {
		return nil, err
	}
	bins, err := buffer.Host()
	return elem.Bytes(bins), err
}

// newTallies returns the job's tallies in order of name. They hold no memory until a batch runs.
func (j *Job) newTallies() ([]*tally, error) {
	var all []*tally
	planes := j.digitPlanes()
	for _, a := range byName(j.tallies) {
		r, err := partials.New(tallyOps[a.op], a.dtype, a.elements(), partials.Config{DigitBytes: planes[a.name] * a.planeBytes()})
		if err != nil {
			return nil, err
		}
		all = append(all, &tally{array: a, reducer: r, typed: typedReducers[a.dtype](r), lowered: j.lowers(a)})
	}
	return all, nil
}

// drain combines the run that has just ended into total, which is empty before the first. With a
// crew it is a collective, and takes in the run on every rank.
func (t *tally) drain(ctx context.Context, total *checkpoint.Tally, c *crew) error {
	if t.lowered {
		return t.drainUnrounded(ctx, total, c)
	}
	if total.Bins == nil {
		total.Bins = make([]byte, t.bytes())
		return t.finish(ctx, total.Bins, c)
	}
	if t.latest == nil {
		t.latest = make([]byte, t.bytes())
	}
	if err := t.finish(ctx, t.latest, c); err != nil {
		return err
	}
	vec.Reduce(tallyOps[t.op], t.dtype, [][]byte{total.Bins}, [][]byte{total.Bins, t.latest})
	return nil
}

func (t *tally) finish(ctx context.Context, dst []byte, c *crew) error {
	if c == nil {
		return t.reducer.Finish(ctx, dst)
	}
	return c.group.Fuse(ctx, t.reducer, dst, nil)
}

func (t *tally) drainUnrounded(ctx context.Context, total *checkpoint.Tally, c *crew) (err error) {
	var latest *exact.Sum
	if c == nil {
		latest, err = t.reducer.FinishUnrounded(ctx)
	} else {
		latest, err = c.group.FuseUnrounded(ctx, t.reducer)
	}
	if err != nil {
		return err
	}
	if total.Sum == nil {
		*total = checkpoint.Tally{Sum: &exact.Sum{Len: t.elements(), Rest: t.widen(total.Bins)}}
	}
	total.Sum.Add(latest)
	return nil
}

// widen makes a rest plane of the plain sums that a checkpoint of version 1 holds.
func (t *tally) widen(bins []byte) (rest []float64) {
	if t.dtype == elem.Float64 {
		return elem.View[float64](bins)
	}
	rest = slices.Grow(rest, len(bins)/4)
	for _, x := range elem.View[float32](bins) {
		rest = append(rest, float64(x))
	}
	return rest
}

// finalBins returns what goes in a tally's file, once total covers every item of a sweep point.
func (a array) finalBins(total checkpoint.Tally) []byte {
	if total.Sum == nil {
		return total.Bins
	}
	bins := make([]byte, a.bytes())
	total.Sum.Round(a.dtype, bins)
	return bins
}
