package pool_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/pool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

var errBoom = errors.New("boom")

var mishaps = map[string]func() error{
	"boom":   func() error { return errBoom },
	"panic":  func() error { panic(errBoom) },
	"Goexit": func() error { runtime.Goexit(); return nil },
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, spec string) []device.Device {
	t.Helper()
	ds, err := device.Open(spec)
	must(t, err)
	t.Cleanup(func() { must(t, device.CloseAll(ds)) })
	return ds
}

func start(t testing.TB, ds []device.Device, opts ...pool.Option) *pool.Pool {
	t.Helper()
	p, err := pool.New(ds, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return p
}

func TestLaneCounts(t *testing.T) {
	if got, want := len(start(t, open(t, "cpu")).Lanes()), runtime.GOMAXPROCS(0); got != want {
		t.Errorf("%d lanes on %d cores", got, want)
	}
	ds := open(t, "cpu@2")
	got := fmt.Sprint(start(t, ds, pool.LanesOn(ds[1], 1), pool.Lanes(2)).Lanes())
	if want := "[cpu#0 lane 0 cpu#0 lane 1 cpu#1 lane 0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, bad := range []pool.Option{nil, pool.Lanes(0), pool.Lanes(1 << 40), pool.LanesOn(ds[1], 1), pool.PerLane[int](nil, nil)} {
		if _, err := pool.New(ds[:1], bad); err == nil {
			t.Errorf("option %v was accepted", bad)
		}
	}
}

// A ledger makes states that record their setups and teardowns, one of which may go wrong.
type ledger struct {
	mu      sync.Mutex
	entries []string
	failAt  string
	mishap  func() error
}

func (g *ledger) note(step, name string, l *pool.Lane) error {
	entry := fmt.Sprint(step, " ", name, " ", l)
	if entry == g.failAt && step == "setup" {
		return g.mishap()
	}
	g.mu.Lock()
	g.entries = append(g.entries, entry)
	g.mu.Unlock()
	if entry == g.failAt {
		return g.mishap()
	}
	return nil
}

func (g *ledger) states() []pool.Option {
	hooks := func(name string) (func(*pool.Lane) (int, error), func(*pool.Lane, int) error) {
		return func(l *pool.Lane) (int, error) { return 0, g.note("setup", name, l) },
			func(l *pool.Lane, _ int) error { return g.note("teardown", name, l) }
	}
	return []pool.Option{pool.Lanes(2), pool.PerLane(hooks("a")), pool.PerDevice(hooks("shared")), pool.PerLane(hooks("b"))}
}

// check wants every setup torn down once, and on each device the shared state outermost.
func (g *ledger) check(t *testing.T) {
	t.Helper()
	for i, entry := range g.entries {
		step, what, _ := strings.Cut(entry, " ")
		name, lane, _ := strings.Cut(what, " ")
		before, after := g.entries[:i], g.entries[i+1:]
		shared := "shared " + strings.Fields(lane)[0] + " lane 0"
		if step == "setup" && !slices.Contains(after, "teardown "+what) || step == "teardown" && !slices.Contains(before, "setup "+what) ||
			slices.Contains(after, entry) || slices.Contains(after, "setup "+shared) || slices.Contains(before, "teardown "+shared) ||
			entry == "teardown a "+lane && name == "a" && slices.Contains(after, "teardown b "+lane) {
			t.Fatalf("%q is out of place in %q", entry, g.entries)
		}
	}
}

func TestAFailedHookNamesItsLaneAndTheRestIsTornDown(t *testing.T) {
	for _, at := range []string{
		"setup shared cpu#1 lane 0", "setup a cpu#0 lane 0", "setup b cpu#1 lane 1",
		"teardown shared cpu#1 lane 0", "teardown b cpu#0 lane 0", "teardown a cpu#1 lane 1",
	} {
		for how, mishap := range mishaps {
			for _, inline := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					g, ds := &ledger{failAt: at, mishap: mishap}, open(t, "cpu@2")
					config := lanes.Configure(g.states())
					config.Inline = inline
					set, err := lanes.Plan(ds, config)
					must(t, err)
					go func() { // a Goexit ends an inline caller
						if inline {
							err = set.StartInline()
						} else {
							err = set.Start((*lanes.Lane).Exit)
						}
						if err == nil {
							err = set.Close()
						}
					}()
					synctest.Wait()
					words := strings.SplitN(at, " ", 3)
					if (!inline || how != "Goexit") && (err == nil || !strings.HasPrefix(err.Error(), words[0]+" of "+words[2]) || !strings.Contains(err.Error(), how)) {
						t.Errorf("%s by %s: got %v", at, how, err)
					}
					g.check(t)
					if n := len(bridge.Device(ds[0]).Streams()) + len(bridge.Device(ds[1]).Streams()); n != 0 {
						t.Errorf("%s by %s: %d streams are left", at, how, n)
					}
				})
			}
		}
	}
}

func TestStateIsMadeOncePerLaneOrDevice(t *testing.T) {
	var made atomic.Int32
	model := pool.PerDevice(func(l *pool.Lane) (string, error) { made.Add(1); return l.Device().String(), nil }, nil)
	name := pool.PerLane(func(l *pool.Lane) (string, error) { return fmt.Sprint(model.Get(l), " lane ", l.Index()), nil }, nil)
	p := start(t, open(t, "cpu@2"), pool.Lanes(3), name, model, model)
	must(t, p.Each(t.Context(), func(_ context.Context, l *pool.Lane) error {
		if got := name.Get(l); got != l.String() {
			return fmt.Errorf("got the state of %s", got)
		}
		return nil
	}))
	if made.Load() != 2 {
		t.Errorf("the model was made %d times for 2 devices", made.Load())
	}
	err := start(t, open(t, "cpu")).Each(t.Context(), func(_ context.Context, l *pool.Lane) error { name.Get(l); return nil })
	if err == nil || !strings.Contains(err.Error(), "pool.State[string] is not set up on cpu") {
		t.Errorf("got %v", err)
	}
}

func TestEachReportsTheCauseAndStaysUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, open(t, "cpu"), pool.Lanes(3))
		for how, mishap := range mishaps {
			err := p.Each(t.Context(), func(ctx context.Context, l *pool.Lane) error {
				if l.Index() == 1 {
					return mishap()
				}
				<-ctx.Done()
				return ctx.Err()
			})
			if err == nil || strings.Count(err.Error(), "cpu lane") != 1 || !strings.HasPrefix(err.Error(), "cpu lane 1") || !strings.Contains(err.Error(), how) {
				t.Errorf("got %v", err)
			}
		}
		nothing := func(context.Context, *pool.Lane) error { return nil }
		if p.Each(t.Context(), func(context.Context, *pool.Lane) error { return p.Each(context.Background(), nothing) }) == nil {
			t.Error("a nested Each succeeded")
		}
		must(t, p.Each(t.Context(), nothing))

		ended := make(chan error)
		for range 2 {
			go func() {
				ended <- p.Each(t.Context(), func(ctx context.Context, _ *pool.Lane) error { <-ctx.Done(); return ctx.Err() })
			}()
		}
		synctest.Wait()
		must(t, p.Close())
		for _, err := range []error{<-ended, <-ended, p.Each(t.Context(), nothing)} {
			if !errors.Is(err, pool.ErrClosed) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestOnlyTheGoroutinesOfTheRunningCallAreNested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, err := pool.New(open(t, "cpu"), pool.Lanes(1))
		must(t, err)
		defer p.Close()
		nothing := func(context.Context, *pool.Lane) error { return nil }
		start, earlier := make(chan struct{}), make(chan error)
		must(t, p.Each(t.Context(), func(ctx context.Context, _ *pool.Lane) error {
			go func() { <-start; earlier <- p.Each(context.WithoutCancel(ctx), nothing) }()
			return nil
		}))
		must(t, p.Each(t.Context(), func(context.Context, *pool.Lane) error {
			close(start)
			synctest.Wait()
			nested := make(chan error)
			go func() { nested <- p.Each(context.Background(), nothing) }()
			if <-nested == nil {
				t.Error("a nested Each succeeded")
			}
			return nil
		}))
		must(t, <-earlier)
	})
}

func TestAGoroutineStaysNestedUntilEveryLaneHasFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, err := pool.New(open(t, "cpu"), pool.Lanes(2))
		must(t, err)
		defer p.Close()
		nested := make(chan error)
		must(t, p.Each(t.Context(), func(_ context.Context, l *pool.Lane) error {
			if l.Index() == 0 {
				go func() {
					time.Sleep(time.Second) // until its lane has finished
					nested <- p.Each(context.Background(), func(context.Context, *pool.Lane) error { return nil })
				}()
			} else if <-nested == nil {
				t.Error("a nested Each succeeded")
			}
			return nil
		}))
	})
}
