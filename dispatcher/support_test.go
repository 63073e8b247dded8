package dispatcher_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

type (
	span           = generator.Span
	batch          = dispatcher.Batch
	spanDispatcher = dispatcher.WorkDispatcher[span, span]
	options        = []dispatcher.Option
)

var errBoom = errors.New("boom")

func open(t testing.TB, spec string) []device.Device {
	t.Helper()
	ds, err := device.Open(spec)
	must(t, err)
	t.Cleanup(func() { must(t, device.CloseAll(ds)) })
	return ds
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustMatch(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func build[I, O any](t testing.TB, s scheduler.WorkScheduler, work dispatcher.Func[I, O], opts ...dispatcher.Option) *dispatcher.WorkDispatcher[I, O] {
	t.Helper()
	d, err := dispatcher.New(s, work, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	if _, timed := t.(*testing.B); !timed {
		dispatcher.Audit(t, d)
	}
	if _, off := s.(withoutFastPath); off {
		dispatcher.DisableFastPath(d)
	}
	return d
}

// withoutFastPath has build switch the fast path off.
type withoutFastPath struct{ scheduler.WorkScheduler }

func withLanes(n int) dispatcher.Option { return dispatcher.Pool(pool.Lanes(n)) }

func echo(_ context.Context, _ *batch, in span) (span, error) { return in, nil }

// bubble runs a subtest on virtual time, where a hang is an immediate failure.
func bubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// eachMode runs f with each way of having lanes.
func eachMode(t *testing.T, f func(t *testing.T, mode dispatcher.Option)) {
	t.Helper()
	eachAsyncMode(t, f)
	bubble(t, "sync", func(t *testing.T) { f(t, dispatcher.Sync()) })
}

func eachAsyncMode(t *testing.T, f func(t *testing.T, mode dispatcher.Option)) {
	t.Helper()
	bubble(t, "async", func(t *testing.T) { f(t, dispatcher.Pool(pool.Lanes(2))) })
	bubble(t, "locked", func(t *testing.T) { f(t, dispatcher.Pool(pool.Lanes(2), pool.LockThreads())) })
}

// counter is a user's generator of the spans of [0, end), or of no end if that is negative.
type counter struct {
	next, end int
	before    func(ctx context.Context, offset int) error
}

func (c *counter) Next(ctx context.Context, n int) (span, int, error) {
	if c.before != nil {
		if err := c.before(ctx, c.next); err != nil {
			return span{}, 0, err
		}
	}
	if c.end >= 0 {
		n = min(n, c.end-c.next)
	}
	if n == 0 {
		return span{}, 0, io.EOF
	}
	c.next += n
	return span{Lo: c.next - n, Hi: c.next}, n, nil
}

type splittingCounter struct{ counter }

func (*splittingCounter) Split(s span, at int) (head, tail span) {
	return span{Lo: s.Lo, Hi: s.Lo + at}, span{Lo: s.Lo + at, Hi: s.Hi}
}

func bothGenerators(n int) []generator.WorkGenerator[span] {
	return []generator.WorkGenerator[span]{generator.Range(0, n), &splittingCounter{counter{end: n}}}
}

// mustTile checks that the spans are [0, n) in order, with nothing missing or repeated.
func mustTile(t interface{ Fatalf(string, ...any) }, spans []span, n int) {
	next := 0
	for _, s := range spans {
		if s.Lo != next || s.Hi <= s.Lo {
			t.Fatalf("span %v follows item %d in %v", s, next, spans)
		}
		next = s.Hi
	}
	if next != n {
		t.Fatalf("results end at item %d, want %d", next, n)
	}
}

// mustWork checks that a dispatcher is still usable.
func mustWork(t *testing.T, d *spanDispatcher, n int) {
	t.Helper()
	for _, g := range bothGenerators(n) {
		got, err := d.Run(t.Context(), g)
		must(t, err)
		mustTile(t, got, n)
	}
}

// A call gets a run's results through one entry point, in item order.
type call func(ctx context.Context, d *spanDispatcher, g generator.WorkGenerator[span]) ([]span, error)

var callNames = []string{"Run", "Stream", "Unordered", "Reduce", "Fold"}

var calls = map[string]call{
	"Run": func(ctx context.Context, d *spanDispatcher, g generator.WorkGenerator[span]) ([]span, error) {
		return d.Run(ctx, g)
	},
	"Stream": func(ctx context.Context, d *spanDispatcher, g generator.WorkGenerator[span]) ([]span, error) {
		return drain(d.Stream(ctx, g))
	},
	"Unordered": func(ctx context.Context, d *spanDispatcher, g generator.WorkGenerator[span]) ([]span, error) {
		all, err := drain(d.Unordered(ctx, g))
		slices.SortFunc(all, func(a, b span) int { return a.Lo - b.Lo })
		return all, err
	},
	"Reduce": func(ctx context.Context, d *spanDispatcher, g generator.WorkGenerator[span]) ([]span, error) {
		return dispatcher.Reduce(ctx, d, g, func(all []span) ([]span, error) { return all, nil })
	},
	"Fold": func(ctx context.Context, d *spanDispatcher, g generator.WorkGenerator[span]) ([]span, error) {
		return dispatcher.Fold(ctx, d, g, nil, func(all []span, s span) ([]span, error) { return append(all, s), nil })
	},
}

func drain(results func(func(span, error) bool)) (all []span, err error) {
	for s, failure := range results {
		if err = failure; err == nil {
			all = append(all, s)
		}
	}
	return all, err
}

// custom is a user's scheduler.
type custom struct {
	devices    []device.Device
	assign     func(scheduler.Request) (scheduler.Assignment, error)
	dispatched func(scheduler.Dispatch)
	completed  func(scheduler.Completion)
}

func (c *custom) Devices() []device.Device    { return c.devices }
func (c *custom) NewPolicy() scheduler.Policy { return c }

func (c *custom) Assign(r scheduler.Request) (scheduler.Assignment, error) {
	if c.assign != nil {
		return c.assign(r)
	}
	return scheduler.Assignment{Size: 1, Device: slices.IndexFunc(r.Devices, func(s scheduler.DeviceState) bool { return s.Idle > 0 })}, nil
}

func (c *custom) Dispatched(d scheduler.Dispatch) {
	if c.dispatched != nil {
		c.dispatched(d)
	}
}

func (c *custom) Completed(done scheduler.Completion) {
	if c.completed != nil {
		c.completed(done)
	}
}

type observerFunc func(dispatcher.Event)

func (f observerFunc) Observe(e dispatcher.Event) { f(e) }
