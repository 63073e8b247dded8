package dispatcher_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

var mishaps = map[string]func() error{
	"error":  func() error { return errBoom },
	"panic":  func() error { panic(errBoom) },
	"Goexit": func() error { runtime.Goexit(); return nil },
}

// A minefield is a dispatcher with one user function that goes wrong once, at item 5.
type minefield struct {
	at     string
	mishap func() error
	armed  atomic.Bool
}

func (m *minefield) step(at string, item int) error {
	if at == m.at && item >= 5 && m.armed.CompareAndSwap(true, false) {
		return m.mishap()
	}
	return nil
}

func (m *minefield) dispatcher(t *testing.T, ds []device.Device, mode dispatcher.Option) *spanDispatcher {
	stage := func(name string) dispatcher.Func[span, span] {
		return func(_ context.Context, b *batch, in span) (span, error) {
			if b.Offset != 5 {
				return in, nil
			}
			return in, m.step(name, b.Offset)
		}
	}
	s := &custom{
		devices: ds,
		assign: func(r scheduler.Request) (scheduler.Assignment, error) {
			return scheduler.Assignment{Size: 1}, m.step("schedule", r.Offset)
		},
		dispatched: func(scheduler.Dispatch) { _ = m.step("dispatched", 5) },
		completed:  func(scheduler.Completion) { _ = m.step("completed", 5) },
	}
	d, err := dispatcher.NewStaged(s, stage("pre"), stage("work"), stage("post"), mode,
		dispatcher.Observe(observerFunc(func(e dispatcher.Event) { _ = m.step("observe", e.Offset) })))
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	dispatcher.Audit(t, d)
	return d
}

func (m *minefield) fold(ctx context.Context, d *spanDispatcher) error {
	g := &counter{end: 1000, before: func(_ context.Context, offset int) error { return m.step("generate", offset) }}
	_, err := dispatcher.Fold(ctx, d, g, 0, func(_ int, s span) (int, error) { return 0, m.step("reduce", s.Lo) })
	return err
}

func TestAnyUserFunctionMayFailPanicOrExit(t *testing.T) {
	for _, at := range []string{"schedule", "dispatched", "completed", "generate", "pre", "work", "post", "reduce", "observe"} {
		callback := at == "dispatched" || at == "completed"
		for how, mishap := range mishaps {
			if how == "error" && (callback || at == "observe") {
				continue
			}
			t.Run(at+"/"+how, func(t *testing.T) {
				eachMode(t, func(t *testing.T, mode dispatcher.Option) {
					inSync := strings.HasSuffix(t.Name(), "/sync")
					if inSync && at == "dispatched" {
						return
					}
					ds, m := open(t, "cpu"), &minefield{at: at, mishap: mishap}
					d := m.dispatcher(t, ds, mode)
					m.armed.Store(true)
					err := guard.Aside(func() error { return m.fold(t.Context(), d) })
					defer mustWork(t, d, 20)

					failures := dispatcher.Failures(err)
					if inSync && how == "Goexit" {
						if failures != nil || !errors.Is(err, guard.ErrGoexit) {
							t.Fatalf("the caller went on, with %v", err)
						}
						return
					}
					if len(failures) != 1 {
						t.Fatalf("got %v, want one failure", err)
					}
					f, wantStage := failures[0], at
					if callback {
						wantStage = "schedule"
					}
					if f.Stage.String() != wantStage || errors.Is(err, errBoom) == (how == "Goexit") || errors.Is(err, context.Canceled) {
						t.Errorf("got %v", err)
					}
					if strings.Contains(string(f.Stack), "minefield") == (how == "error") {
						t.Errorf("the stack is %q", f.Stack)
					}
					if want := at + " failed on cpu, items [5, 6)"; wantStage != "schedule" && at != "observe" && !strings.Contains(err.Error(), want) {
						t.Errorf("got %v, want %q", err, want)
					}
				})
			})
		}
	}
}

func TestReduceFunctionMayFailPanicOrExit(t *testing.T) {
	d := build(t, scheduler.Simple(open(t, "cpu")[0], 3), echo)
	for how, mishap := range mishaps {
		_, err := dispatcher.Reduce(t.Context(), d, generator.Range(0, 10), func([]span) (int, error) { return 0, mishap() })
		if err == nil || !strings.HasPrefix(err.Error(), "reduce failed, items [0, 10)") {
			t.Errorf("%s: got %v", how, err)
		}
	}
}

func TestSeveralFailuresAreAllReportedAndEchoesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var together sync.WaitGroup
		together.Add(5)
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(ctx context.Context, _ *batch, in span) (span, error) {
			together.Done()
			together.Wait()
			switch in.Lo {
			case 0:
				<-ctx.Done()
				return in, fmt.Errorf("interrupted: %w", ctx.Err())
			case 2:
				<-ctx.Done()
				return in, context.Cause(ctx)
			}
			return in, fmt.Errorf("item %d", in.Lo)
		}, withLanes(5))
		got, err := d.Run(t.Context(), generator.Range(0, 5))
		want := "work failed on cpu, items [1, 2): item 1\nwork failed on cpu, items [3, 4): item 3\nwork failed on cpu, items [4, 5): item 4"
		if got != nil || err == nil || err.Error() != want {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestAWorkFunctionsOwnCancellationIsAFailure(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 9), func(context.Context, *batch, span) (span, error) {
			return span{}, context.Canceled
		}, mode)
		if err := d.Each(t.Context(), generator.Range(0, 9)); len(dispatcher.Failures(err)) != 1 {
			t.Errorf("got %v", err)
		}
	})
}

func TestStreamYieldsWhatPrecedesAFailure(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			if in.Lo == 7 {
				time.Sleep(time.Second)
				return in, errBoom
			}
			return in, nil
		}, mode)
		got, err := drain(d.Stream(t.Context(), generator.Range(0, 100)))
		mustMatch(t, err, errBoom)
		mustTile(t, got, 7)
	})
}

func TestAGeneratorThatBreaksItsContractIsAnError(t *testing.T) {
	giving := func(n int, err error) generator.WorkGenerator[span] {
		return generator.Func(func(context.Context, int) (span, int, error) { return span{}, n, err })
	}
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 4), echo, mode)
		for want, g := range map[string]generator.WorkGenerator[span]{
			"returned 0 items":           giving(0, nil),
			"returned -1 items":          giving(-1, io.EOF),
			"returned 5 items":           giving(5, nil),
			"read: EOF":                  giving(0, fmt.Errorf("read: %w", io.EOF)),
			"ended after 6 of the 7":     &announcing{counter{end: 6}, 7},
			"more items than it announc": &announcing{counter{end: 8}, 7},
		} {
			if err := d.Each(t.Context(), g); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		must(t, d.Each(t.Context(), &announcing{counter{end: 7}, 7}))
	})
}

type announcing struct {
	counter
	total int
}

func (a *announcing) Remaining() int { return a.total }

func TestScratchIsReleasedHoweverABatchEnds(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		for how, mishap := range mishaps {
			var kept device.Buffer[int]
			d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, b *batch, in span) (_ span, err error) {
				if kept, err = pool.Scratch[int](b.Lane(), 10); err != nil {
					t.Error(err)
				}
				return in, mishap()
			}, mode)
			_ = d.Each(t.Context(), generator.Range(0, 1))
			if _, err := kept.Host(); !errors.Is(err, device.ErrFreed) {
				t.Errorf("%s: scratch after its batch: %v", how, err)
			}
		}
	})
}

func TestIsRecoverableNeedsEveryFailureToBe(t *testing.T) {
	soft := dispatcher.Recoverable(errBoom)
	for _, c := range []struct {
		err  error
		want bool
	}{
		{nil, false}, {errBoom, false}, {soft, true}, {dispatcher.Recoverable(nil), false},
		{fmt.Errorf("step: %w", soft), true}, {errors.Join(soft, soft), true}, {errors.Join(soft, errBoom), false},
		{&dispatcher.BatchError{Err: soft}, true}, {&dispatcher.BatchError{Err: soft, Stack: []byte("panic")}, false},
	} {
		if got := dispatcher.IsRecoverable(c.err); got != c.want {
			t.Errorf("IsRecoverable(%v) = %v", c.err, got)
		}
	}
}
