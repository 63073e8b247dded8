package dispatcher_test

import (
	"context"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/pool"
	"github.com/fanfold/fanfold/scheduler"
)

func TestEveryItemOnceAndInOrder(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.RoundRobin(open(t, "cpu@3"), 3), func(_ context.Context, b *batch, in span) (span, error) {
			if b.Offset != in.Lo || b.Len != in.Len() || b.Attempt != 1 {
				t.Errorf("batch %+v for %v", *b, in)
			}
			time.Sleep(time.Duration(7 - in.Lo%7))
			return in, nil
		}, mode)
		for _, n := range []int{0, 1, 2, 3, 4, 500} {
			for _, run := range calls {
				for _, g := range bothGenerators(n) {
					got, err := run(t.Context(), d, g)
					must(t, err)
					mustTile(t, got, n)
				}
			}
		}
	})
}

func TestStagesRunInTurnOnOneLane(t *testing.T) {
	type trail struct {
		lane  *pool.Lane
		steps string
	}
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d, err := dispatcher.NewStaged(scheduler.RoundRobin(open(t, "cpu@2"), 1),
			func(_ context.Context, b *batch, in []string) (trail, error) {
				return trail{b.Lane(), in[0] + " pre"}, nil
			},
			func(_ context.Context, _ *batch, in trail) (*trail, error) {
				return &trail{in.lane, in.steps + " work"}, nil
			},
			func(_ context.Context, b *batch, in *trail) (string, error) {
				if in.lane != b.Lane() {
					t.Error("post ran on another lane than pre")
				}
				return in.steps + " post on " + b.Lane().Device().String(), nil
			}, mode)
		must(t, err)
		defer d.Close()
		got, err := d.Run(t.Context(), generator.Slice([]string{"a", "b"}))
		must(t, err)
		if want := []string{"a pre work post on cpu#0", "b pre work post on cpu#1"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestLastBatchMayComeWithEOF(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 8), echo, mode)
		got, err := d.Run(t.Context(), generator.Func(func(context.Context, int) (span, int, error) {
			return span{Hi: 5}, 5, io.EOF
		}))
		must(t, err)
		mustTile(t, got, 5)
	})
}

func TestWindowBoundsGeneration(t *testing.T) {
	const window = 6
	for _, stalled := range []string{"first batch", "consumer"} {
		for _, name := range []string{"Stream", "Unordered", "Fold"} {
			if name == "Unordered" && stalled == "first batch" {
				continue
			}
			bubble(t, name+"/"+stalled, func(t *testing.T) {
				release := make(chan struct{})
				stall := func(who string) {
					if who == stalled {
						<-release
					}
				}
				d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
					if in.Lo == 0 {
						stall("first batch")
					}
					return in, nil
				}, withLanes(3), dispatcher.Window(window))
				g, delivered := &counter{end: 100}, make(chan int)
				go func() {
					n := 0
					count := func(int, span) (int, error) { stall("consumer"); n++; return n, nil }
					switch name {
					case "Fold":
						_, _ = dispatcher.Fold(t.Context(), d, g, 0, count)
					case "Stream":
						d.Stream(t.Context(), g)(func(span, error) bool { _, _ = count(0, span{}); return true })
					default:
						d.Unordered(t.Context(), g)(func(span, error) bool { _, _ = count(0, span{}); return true })
					}
					delivered <- n
				}()
				synctest.Wait()
				if g.next != window {
					t.Errorf("generated %d batches while stalled, want %d", g.next, window)
				}
				close(release)
				if n := <-delivered; n != 100 {
					t.Errorf("delivered %d results, want 100", n)
				}
			})
		}
	}
}

func TestUnorderedOvertakesAStalledBatch(t *testing.T) {
	eachAsyncMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			if in.Lo == 0 {
				time.Sleep(time.Hour)
			}
			return in, nil
		}, mode, dispatcher.Window(4))
		got, err := drain(d.Unordered(t.Context(), generator.Range(0, 200)))
		must(t, err)
		if len(got) != 200 || got[199].Lo != 0 {
			t.Errorf("got %d results, the last being %v", len(got), got[len(got)-1])
		}
	})
}

// Each item is sent only once the result of the one before it has been read.
func TestResultsAreDeliveredWhileTheGeneratorBlocks(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.RoundRobin(open(t, "cpu@2"), 4), func(_ context.Context, _ *batch, in []int) (int, error) {
			time.Sleep(time.Second)
			return in[0] + 1, nil
		}, mode)
		feed, last := make(chan int, 1), 0
		feed <- 0
		for n, err := range d.Stream(t.Context(), generator.Chan(feed)) {
			must(t, err)
			if last = n; n < 50 {
				feed <- n
			} else {
				close(feed)
			}
		}
		if last != 50 {
			t.Errorf("counted to %d, want 50", last)
		}
	})
}

func TestLeavingAStreamEndsItsBatches(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		var running atomic.Int32
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, _ *batch, in span) (span, error) {
			running.Add(1)
			defer running.Add(-1)
			time.Sleep(time.Second)
			return in, nil
		}, mode)
		leaveBy := func(leave func() bool) {
			defer func() { _ = recover() }()
			for s := range d.Stream(t.Context(), &counter{end: -1}) {
				if s.Lo == 10 && leave() {
					break
				}
			}
		}
		for _, leave := range []func() bool{func() bool { return true }, func() bool { panic(errBoom) }} {
			leaveBy(leave)
			if n := running.Load(); n != 0 {
				t.Errorf("%d batches outlived the loop", n)
			}
			mustWork(t, d, 5)
		}
	})
}

func TestAnIteratorIsReleasedWhenTheRunFails(t *testing.T) {
	eachMode(t, func(t *testing.T, mode dispatcher.Option) {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 2), func(context.Context, *batch, []int) (int, error) { return 0, errBoom }, mode)
		released := false
		mustMatch(t, d.Each(t.Context(), generator.Seq(func(yield func(int) bool) {
			for yield(1) {
			}
			released = true
		})), errBoom)
		if !released {
			t.Error("the iterator is still running")
		}
	})
}

func TestSyncStaysOnTheCallersGoroutine(t *testing.T) {
	ds, self, before := open(t, "cpu@2"), guard.Goroutine(), runtime.NumGoroutine()
	check := func() {
		if guard.Goroutine() != self || runtime.NumGoroutine() > before {
			t.Errorf("on goroutine %d of %d, want %d of %d", guard.Goroutine(), runtime.NumGoroutine(), self, before)
		}
	}
	hook := func(*pool.Lane) error { check(); return nil }
	d := build(t, scheduler.RoundRobin(ds, 2), func(_ context.Context, _ *batch, in span) (span, error) {
		check()
		return in, nil
	}, dispatcher.Sync(), dispatcher.Pool(pool.Hooks(hook, hook)))
	g := &counter{end: 9, before: func(context.Context, int) error { check(); return nil }}
	n, err := dispatcher.Fold(t.Context(), d, g, 0, func(n int, s span) (int, error) { check(); return n + s.Len(), nil })
	if err != nil || n != 9 {
		t.Errorf("got %d, %v", n, err)
	}
	must(t, d.Close())
}

func TestMemoryLimitBoundsItemsInFlight(t *testing.T) {
	for _, items := range []int{1, 3, 100} {
		synctest.Test(t, func(t *testing.T) {
			d := build(t, scheduler.Simple(open(t, "cpu")[0], 1000), echo, withLanes(2), dispatcher.MemoryLimit(items*8+7, 8))
			g, delivered := &counter{end: 500}, 0
			for s, err := range d.Stream(t.Context(), g) {
				must(t, err)
				synctest.Wait()
				if g.next-delivered > items {
					t.Fatalf("%d items in flight, want at most %d", g.next-delivered, items)
				}
				delivered = s.Hi
			}
			if delivered != 500 {
				t.Errorf("delivered %d items", delivered)
			}
		})
	}
}

func TestNoAllocationPerBatch(t *testing.T) {
	for name, mode := range map[string]dispatcher.Option{"async": withLanes(2), "sync": dispatcher.Sync()} {
		d := build(t, scheduler.Simple(open(t, "cpu")[0], 1), func(_ context.Context, b *batch, in span) (span, error) {
			_, err := pool.Scratch[float64](b.Lane(), 100)
			return in, err
		}, mode)
		const batches = 20_000
		allocs := testing.AllocsPerRun(2, func() {
			for _, g := range bothGenerators(batches) {
				_, err := d.Run(t.Context(), g)
				must(t, err)
			}
			_, err := dispatcher.Fold(t.Context(), d, generator.Range(0, batches), 0, func(int, span) (int, error) { return 0, nil })
			must(t, err)
		})
		if allocs > batches/100 {
			t.Errorf("%s: %v allocations in three runs of %d batches", name, allocs, batches)
		}
	}
}

func TestNewRefusesBadArguments(t *testing.T) {
	cpu := open(t, "cpu")
	good := scheduler.Simple(cpu[0], 1)
	for want, c := range map[string]struct {
		s    scheduler.WorkScheduler
		opts options
	}{
		"scheduler is nil":     {},
		"no devices":           {s: &custom{}},
		"listed twice":         {s: &custom{devices: append(cpu, cpu...)}},
		"batch":                {s: scheduler.Simple(cpu[0], 0)},
		"option is nil":        {good, options{nil}},
		"window":               {good, options{dispatcher.Window(0)}},
		"cannot hold one item": {good, options{dispatcher.MemoryLimit(7, 8)}},
		"at least 1 byte":      {good, options{dispatcher.MemoryLimit(7, 0)}},
		"retries":              {good, options{dispatcher.Retry(-1, 0)}},
		"timeout":              {good, options{dispatcher.BatchTimeout(0)}},
		"observer is nil":      {good, options{dispatcher.Observe(nil)}},
		"lanes, not 0":         {good, options{withLanes(0)}},
		"cannot be locked":     {good, options{dispatcher.Sync(), dispatcher.Pool(pool.LockThreads())}},
	} {
		if _, err := dispatcher.New(c.s, echo, c.opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	if _, err := dispatcher.New[span, span](good, nil); err == nil {
		t.Error("a nil work function was accepted")
	}
	if _, err := build(t, good, echo).Run(t.Context(), nil); err == nil {
		t.Error("a nil generator was accepted")
	}
}
