package team_test

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/team"
)

var describe = team.Register0("describe", func(ctx context.Context, w *team.Worker) (string, error) {
	return fmt.Sprintln(w.ID(), w.LocalID(), w.Workers(), w.Groups(), w.Group(), w.GroupRank(), w.Transport(),
		team.FromContext(ctx) == w, w.Stream() == w.Lane().Stream(), w.Stream().Device() == w.Device()), nil
})

func testIdentity(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		size := f.workers / f.groups()
		equal(t, "workers", must(describe.Call(tm).FetchAll(ctx)), each(f.workers, func(i int) string {
			return fmt.Sprintln(i, i, f.workers, f.groups(), i/size, i%size, f.transport, true, true, true)
		}))
		if tm.Workers() != f.workers || tm.Groups() != f.groups() || team.FromContext(ctx) != nil {
			t.Errorf("the controller sees %d workers in %d groups", tm.Workers(), tm.Groups())
		}
	}, team.Groups(f.groups()))
}

var (
	join3 = team.Register3("join3", func(_ context.Context, _ *team.Worker, a int, b string, c bool) (string, error) {
		return fmt.Sprint(a, b, c), nil
	})
	join4 = team.Register4("join4", func(_ context.Context, _ *team.Worker, a string, b int, c float32, d []int8) (string, error) {
		return fmt.Sprint(a, "/", b, c, d), nil
	})
)

func testCalls(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		ids := id.Call(tm)
		x := team.Put(tm, 100)
		x.SetOn(f.last(), 500)
		for range 1000 { // several windows of the queue
			x.Replace(add.Call(tm, x, ids))
		}
		x.Replace(x)
		want := each(f.workers, func(i int) int { return 100 + 1000*i })
		want[f.last()] += 400
		equal(t, "sums", must(x.FetchAll(ctx)), want)

		x.Set(7)
		text := join4.Call(tm, join3.Call(tm, x, team.Value("a"), team.Value(true)), ids, team.Value[float32](1.5), team.Value([]int8{-1}))
		x.Free() // after the calls that use it
		if got, want := must(text.Fetch(ctx, f.last())), fmt.Sprintf("7atrue/%d 1.5 [-1]", f.last()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		done := idle.Call(tm)
		done.Set(nothing{})
		must(done.FetchAll(ctx))
		must(idle.Call(tm).FetchAll(ctx))
		must(0, tm.SyncWorker(ctx, f.last()))
	})
}

type record struct {
	Exact  int64
	Ragged [][]float64
	Names  map[string]any
	When   time.Time
	Next   *record
}

var (
	echo = team.Register1("echo", func(_ context.Context, _ *team.Worker, r record) (record, error) { return r, nil })
	bits = team.Register1("bits", func(_ context.Context, _ *team.Worker, x float64) (uint64, error) { return math.Float64bits(x), nil })
	// bump changes its argument.
	bump = team.Register1("bump", func(_ context.Context, w *team.Worker, xs []int) ([]int, error) {
		xs[0] += w.ID() + 1
		return xs, nil
	})
)

func testValues(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		r := record{math.MaxInt64 - 1, [][]float64{{1}, {2, 3}}, map[string]any{"n": int64(3)}, time.Unix(9, 0).UTC(), &record{Exact: 1}}
		for _, ref := range []team.Ref[record]{echo.Call(tm, team.Value(r)), team.Put(tm, r)} {
			for worker, got := range must(ref.FetchAll(ctx)) {
				if !reflect.DeepEqual(got, r) {
					t.Errorf("worker %d has %+v, want %+v", worker, got, r)
				}
			}
		}
		equal(t, "minus zero", must(bits.Call(tm, team.Value(math.Copysign(0, -1))).FetchAll(ctx)),
			each(f.workers, func(int) uint64 { return 1 << 63 }))

		xs := []int{10}
		bumped := bump.Call(tm, team.Value(xs))
		xs[0] = 99
		for worker, got := range must(bumped.FetchAll(ctx)) {
			equal(t, "each worker's own copy", got, []int{11 + worker})
		}

		large := strings.Repeat("fanfold", 300_000)
		equal(t, "a large value", must(team.Put(tm, large).FetchAll(ctx)), each(f.workers, func(int) string { return large }))
	})
}

func testNoCopy(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		xs := []int{10}
		r := team.Put(tm, []int{0})
		r.SetOn(0, xs)
		if got := must(bump.Call(tm, r).Fetch(ctx, 0)); &got[0] != &xs[0] || xs[0] != 11 {
			t.Errorf("worker 0 worked on a copy: got %v, and gave %v", got, xs)
		}
	})
}

func testConcurrentControllers(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		var all sync.WaitGroup
		for n := range 4 {
			all.Go(func() {
				b := team.Alloc[int32](tm, n+1)
				for round := range 5 {
					row := each(n+1, func(i int) int32 { return int32(i + round) })
					team.Upload(b, 0, row)
					team.Broadcast(tm, b, 0)
					equal(t, "broadcast", must(team.Download(ctx, b, f.last())), row)
				}
			})
		}
		all.Wait()
	})
}

// gate holds worker 0, which is always in the controller's process.
var (
	gate   chan struct{}
	atGate = team.Register0("atGate", func(ctx context.Context, w *team.Worker) (nothing, error) {
		if w.ID() == 0 {
			select {
			case <-gate:
			case <-ctx.Done():
			}
		}
		return nothing{}, nil
	})
)

// The other workers wait for worker 0 in a collective while the controller overfills the queue.
func testBoundedQueue(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		gate = make(chan struct{})
		b, x := team.Alloc[int32](tm, 1), team.Put(tm, 0)
		atGate.Call(tm)
		team.Broadcast(tm, b, 0)
		const rounds = 1000
		for round := range rounds {
			if round == 250 { // the queue is nearly full
				time.AfterFunc(20*time.Millisecond, func() { close(gate) })
			}
			x.Replace(add.Call(tm, x, team.Value(1)))
		}
		select {
		case <-gate:
		default:
			t.Errorf("%d commands were queued for a worker that took none", 2*rounds)
		}
		equal(t, "counts", must(x.FetchAll(ctx)), each(f.workers, func(int) int { return rounds }))
	})
}

// A model hides its buffers as users' types do.
type model struct {
	weights ints
	layers  []map[string]*ints
	Extra   any
	self    *model
	ctx     context.Context
}

type biases ints

var (
	same = team.Register1("same", func(_ context.Context, _ *team.Worker, b ints) (ints, error) { return b, nil })
	tail = team.Register1("tail", func(_ context.Context, _ *team.Worker, b ints) (ints, error) { return b.Slice(b.Len()-1, b.Len()) })

	newModel = team.Register1("newModel", func(ctx context.Context, w *team.Worker, weights ints) (*model, error) {
		layer := must(device.Alloc[int32](w.Device(), 10))
		m := &model{weights: weights, layers: []map[string]*ints{{"a": &layer, "b": nil, "c": {}}}, ctx: ctx}
		m.self, m.Extra = m, [1]device.Buffer[byte]{must(device.Alloc[byte](w.Device(), 2))}
		return m, nil
	})
	// regrow gives the model new weights, and returns its old ones.
	regrow = team.Register1("regrow", func(_ context.Context, w *team.Worker, m *model) (old ints, err error) {
		old = m.weights
		m.weights, err = device.Alloc[int32](w.Device(), 1000)
		return old, err
	})
	sameModel = team.Register1("sameModel", func(_ context.Context, _ *team.Worker, m *model) (*model, error) { return m, nil })
	rename    = team.Register1("rename", func(_ context.Context, _ *team.Worker, b ints) (biases, error) { return biases(b), nil })
	discard   = team.Register1("discard", func(_ context.Context, _ *team.Worker, b ints) (nothing, error) { return nothing{}, b.Free() })
	anything  = team.Register0("anything", func(_ context.Context, w *team.Worker) (any, error) { return device.Alloc[int32](w.Device(), 5) })
)

func testMemory(t *testing.T, f form) {
	f.run(t, func(ctx context.Context, tm *team.Team) {
		holds := func(when string, bytes int64) {
			t.Helper()
			equal(t, "bytes "+when, must(usage.Call(tm).FetchAll(ctx)), each(f.workers, func(int) int64 { return bytes }))
		}
		a := team.Alloc[int32](tm, 100)
		holds("after Alloc", 400)
		a.Replace(team.Alloc[int32](tm, 50))
		holds("after Replace", 200)
		a.Replace(same.Call(tm, a))
		team.Upload(a, f.last(), each(50, func(i int) int32 { return int32(i) }))
		end := tail.Call(tm, a)
		a.Free()
		holds("while a slice is held", 200)
		equal(t, "the slice", must(team.Download(ctx, end, f.last())), []int32{49})

		m := newModel.Call(tm, end)
		end.Free()
		holds("in a model", 200+40+2)
		old := regrow.Call(tm, m)
		holds("after it has changed", 200+40+2+4000)
		old.Free()
		holds("without its old weights", 40+2+4000)
		m.Free()
		holds("without the model", 0)

		boxed := anything.Call(tm)
		holds("in an interface", 20)
		boxed.Set("text")
		holds("after Set", 0)

		// Buffers that get into a value through one register belong to all that share the value.
		m = newModel.Call(tm, team.Alloc[int32](tm, 0))
		alias := sameModel.Call(tm, m)
		regrow.Call(tm, alias).Free()
		alias.Free()
		holds("after a change through another register", 40+2+4000)
		m.Free()
		holds("without either", 0)

		a = team.Alloc[int32](tm, 7)
		named := rename.Call(tm, a)
		a.Free()
		holds("under a type of another name", 28)
		named.Free()
		holds("without that", 0)

		freedEarly := team.Alloc[int32](tm, 3)
		discard.Call(tm, freedEarly)
		freedEarly.Free()
		equal(t, "an empty buffer", must(team.Download(ctx, team.Alloc[int32](tm, 0), f.last())), nil)
	})
}
