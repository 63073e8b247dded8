package job

import (
	"context"
	"slices"
	"strings"
	"unsafe"

	"github.com/fanfold/fanfold/collective"
	partials "github.com/fanfold/fanfold/internal/tally"
	"github.com/fanfold/fanfold/internal/vec"
	"github.com/fanfold/fanfold/kernel"
	"github.com/fanfold/fanfold/pool"
)

// reducerOps maps opNames to operators.
var reducerOps = map[string]collective.Op{"sum": collective.Sum, "min": collective.Min, "max": collective.Max}

var hostOps = map[string]vec.Op{"sum": vec.Sum, "min": vec.Min, "max": vec.Max}

// A tally is a collective reducer whose element type is known only at run time.
type tally interface {
	arg() kernel.Arg
	// partial returns the accumulator of a CPU lane.
	partial(l *pool.Lane) ([]byte, error)
	// drain combines the run that has just ended into total, which is nil before the first. With a
	// crew it is a collective, and takes in the run on every rank.
	drain(ctx context.Context, total []byte, c *crew) ([]byte, error)
	Close() error
}

// byName sorts arrays, so that their order in the job file changes no checkpoint or compiled kernel.
func byName(arrays []array) []array {
	return slices.SortedFunc(slices.Values(arrays), func(a, b array) int { return strings.Compare(a.name, b.name) })
}

func newTally(a array) (tally, error) {
	switch a.dtype {
	case kernel.Int32:
		return newTallyOf[int32](a)
	case kernel.Uint32:
		return newTallyOf[uint32](a)
	case kernel.Int64:
		return newTallyOf[int64](a)
	case kernel.Uint64:
		return newTallyOf[uint64](a)
	case kernel.Float32:
		return newTallyOf[float32](a)
	default:
		return newTallyOf[float64](a)
	}
}

type bin interface {
	int32 | uint32 | int64 | uint64 | float32 | float64
}

type tallyOf[T bin] struct {
	array
	*collective.Reducer[T]
	latest []T // reused from run to run
}

func newTallyOf[T bin](a array) (tally, error) {
	r, err := collective.NewReducer[T](reducerOps[a.op], a.elements())
	return &tallyOf[T]{array: a, Reducer: r}, err
}

func (t *tallyOf[T]) arg() kernel.Arg { return kernel.Reducer(t.name, t.Reducer) }

func (t *tallyOf[T]) partial(l *pool.Lane) ([]byte, error) {
	buffer, err := t.Partial(l)
	if err != nil {
		return nil, err
	}
	bins, err := buffer.Host()
	return vec.Bytes(bins), err
}

func (t *tallyOf[T]) finish(ctx context.Context, dst []T, c *crew) error {
	if c == nil {
		return t.Finish(ctx, dst)
	}
	return c.group.Fuse(ctx, (*partials.Tally)(t.Reducer), vec.Bytes(dst), nil)
}

func (t *tallyOf[T]) drain(ctx context.Context, total []byte, c *crew) ([]byte, error) {
	if total == nil {
		bins := make([]T, t.elements())
		return vec.Bytes(bins), t.finish(ctx, bins, c)
	}
	if t.latest == nil {
		t.latest = make([]T, t.elements())
	}
	if err := t.finish(ctx, t.latest, c); err != nil {
		return nil, err
	}
	dtype, _ := vec.TypeOf[T]()
	vec.Reduce(hostOps[t.op], dtype, [][]byte{total}, [][]byte{total, vec.Bytes(t.latest)})
	return total, nil
}

// view returns bytes, which are aligned for T, as elements.
func view[T kernel.Element](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}
