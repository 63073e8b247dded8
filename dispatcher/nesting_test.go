package dispatcher_test

import (
	"context"
	"runtime/pprof"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

// onChild calls f on a new goroutine, and waits for it.
func onChild(f func() error) error {
	done := make(chan error)
	go func() { done <- f() }()
	return <-done
}

func relabelled(f func() error) (err error) {
	pprof.Do(context.Background(), pprof.Labels("task", "mine"), func(context.Context) { err = f() })
	return err
}

// descendants are the ways in which a batch can wait for a call that has neither its context nor its
// goroutine.
var descendants = map[string]func(func() error) error{
	"child":                     onChild,
	"grandchild":                func(f func() error) error { return onChild(func() error { return onChild(f) }) },
	"child with its own labels": func(f func() error) error { return onChild(func() error { return relabelled(f) }) },
	"child of relabelled batch": func(f func() error) error { return relabelled(func() error { return onChild(f) }) },
}

func TestNestingThroughAnotherGoroutineIsAnError(t *testing.T) {
	for how, through := range descendants {
		t.Run(how, func(t *testing.T) {
			eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
				for _, labels := range []options{nil, {dispatcher.ProfileLabels()}} {
					check := func(nested func(*spanDispatcher) error, want error) {
						var d *spanDispatcher
						d, err := dispatcher.NewStaged(scheduler.Simple(open(t, "cpu")[0], 1), echo, echo,
							func(_ context.Context, _ *batch, in span) (span, error) {
								return in, through(func() error { return nested(d) })
							}, append(labels, mode, withLanes(1))...)
						must(t, err)
						dispatcher.Audit(t, d)
						mustMatch(t, d.Each(t.Context(), generator.Range(0, 3)), want)
						must(t, d.Close())
					}
					check((*spanDispatcher).Close, dispatcher.ErrClosed)
					for _, run := range calls {
						for _, g := range bothGenerators(2) {
							check(func(d *spanDispatcher) error { _, err := run(context.Background(), d, g); return err }, dispatcher.ErrNested)
						}
					}
				}
			})
		})
	}
}

func TestAnObserversGoroutineIsNested(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		var d *spanDispatcher
		d = build(t, scheduler.Simple(open(t, "cpu")[0], 1), echo, mode, withLanes(1), dispatcher.Observe(observerFunc(func(e dispatcher.Event) {
			if e.Kind == dispatcher.BatchEnded {
				mustMatch(t, onChild(func() error { return d.Each(context.Background(), generator.Range(0, 1)) }), dispatcher.ErrNested)
			}
		})))
		must(t, d.Each(t.Context(), generator.Range(0, 1)))
	})
}

// A leftover is a goroutine that an earlier batch, or a hook, started on the only lane.
type leftover struct {
	d        *spanDispatcher
	calls    chan func(context.Context) // it passes the context that it was started with
	inABatch atomic.Bool
}

func (l *leftover) start(ctx context.Context) {
	go func() {
		for f := range l.calls {
			f(context.WithoutCancel(ctx))
		}
	}()
}

// eachLeftover calls f on a leftover goroutine, while its lane is in a batch of an hour.
func eachLeftover(t *testing.T, f func(t *testing.T, ctx context.Context, l *leftover)) {
	const starter, long = 1, 2
	for _, from := range []string{"a hook", "an earlier run", "the same run"} {
		t.Run(from, func(t *testing.T) {
			eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
				l := &leftover{calls: make(chan func(context.Context))}
				defer close(l.calls)
				l.d = build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(ctx context.Context, _ *batch, in span) (span, error) {
					switch {
					case in.Lo == starter && from == "an earlier run":
						l.start(ctx)
					case in.Lo == starter && from == "the same run":
						l.start(context.Background())
					case in.Lo == long:
						l.inABatch.Store(true)
						time.Sleep(time.Hour)
						l.inABatch.Store(false)
					}
					return in, nil
				}, mode, withLanes(1), dispatcher.Pool(pool.Hooks(func(*pool.Lane) error {
					if from == "a hook" {
						l.start(context.Background())
					}
					return nil
				}, nil)))
				first := starter
				if from == "an earlier run" {
					must(t, l.d.Each(t.Context(), generator.Range(starter, long)))
					first = long
				}
				go func() { _ = l.d.Each(t.Context(), generator.Range(first, long+1)) }()
				synctest.Wait()
				done := make(chan struct{})
				l.calls <- func(ctx context.Context) { defer close(done); f(t, ctx, l) }
				<-done
			})
		})
	}
}

func TestAGoroutineOfAFinishedBatchMayRun(t *testing.T) {
	eachLeftover(t, func(t *testing.T, ctx context.Context, l *leftover) {
		if got, err := l.d.Run(ctx, generator.Range(0, 1)); err != nil || len(got) != 1 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestCloseFromAGoroutineOfAFinishedBatchWaits(t *testing.T) {
	eachLeftover(t, func(t *testing.T, _ context.Context, l *leftover) {
		if err := l.d.Close(); err != nil || l.inABatch.Load() {
			t.Errorf("Close returned %v; a batch is running: %v", err, l.inABatch.Load())
		}
	})
}

func TestAnUnrelatedRunMayWaitLongForALane(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			time.Sleep(time.Hour)
			return in, nil
		}, mode, withLanes(1))
		for name, run := range calls {
			go func() { _ = d.Each(t.Context(), generator.Range(0, 1)) }()
			synctest.Wait()
			if _, err := run(t.Context(), d, generator.Range(0, 1)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}
