package job

import (
	"context"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/reducerbridge"
	partials "github.com/fanfold/fanfold/internal/fold/tally"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
	"github.com/fanfold/fanfold/job/internal/checkpoint"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/pool"
)

// reducerOps maps opNames to operators.
var reducerOps = map[string]collective.Op{"sum": collective.Sum, "min": collective.Min, "max": collective.Max}

// reducerArgs has a line for each of tallyTypes.
var reducerArgs = map[elem.Type]func(name string, t *partials.Tally) kernel.Arg{
	elem.Int32: reducerArg[int32], elem.Uint32: reducerArg[uint32], elem.Float32: reducerArg[float32],
	elem.Int64: reducerArg[int64], elem.Uint64: reducerArg[uint64], elem.Float64: reducerArg[float64],
}

func reducerArg[T kernel.Count](name string, t *partials.Tally) kernel.Arg {
	return kernel.Reducer(name, reducerbridge.Reducer[T](t))
}

func (a array) binOp() elem.Op { return elem.Op(reducerOps[a.op]) }

// byName sorts arrays, so that their order in the job file changes no checkpoint or compiled kernel.
func byName(arrays []array) []array {
	return slices.SortedFunc(slices.Values(arrays), func(a, b array) int { return strings.Compare(a.name, b.name) })
}

// A tally is a collective reducer whose element type is known only at run time.
type tally struct {
	array
	reducer *partials.Tally
	lowered bool
	latest  []byte // reused from run to run
}

// newTallies returns the job's tallies in order of name. They hold no memory until a batch runs.
func (j *Job) newTallies() ([]*tally, error) {
	var all []*tally
	planes := j.digitPlanes()
	for _, a := range byName(j.tallies) {
		r, err := partials.New(a.binOp(), a.dtype, a.elements(), partials.Config{DigitBytes: planes[a.name] * a.planeBytes()})
		if err != nil {
			return nil, err
		}
		all = append(all, &tally{array: a, reducer: r, lowered: j.lowers(a)})
	}
	return all, nil
}

func (t *tally) arg() kernel.Arg { return reducerArgs[t.dtype](t.name, t.reducer) }

// partial returns the accumulator of a CPU lane.
func (t *tally) partial(l *pool.Lane) ([]byte, error) {
	buffer, err := t.reducer.Partial(poolbridge.Lane(l))
	if err != nil {
		return nil, err
	}
	return buffer.Host()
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
	vec.Reduce(t.binOp(), t.dtype, [][]byte{total.Bins}, [][]byte{total.Bins, t.latest})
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
