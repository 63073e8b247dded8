package dispatcher_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/guard"
)

func TestProgressGivesRateAndTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		caller := guard.Goroutine()
		d := observed(t, stageLasting(time.Second), dispatcher.Sync(), dispatcher.OnProgress(9*time.Second, func(p dispatcher.Progress) {
			if got = append(got, p.String()); guard.Goroutine() != caller {
				t.Error("called on another goroutine in sync mode")
			}
		}))
		if err := d.Each(t.Context(), generator.Range(0, 50)); err != nil {
			t.Fatal(err)
		}
		want := []string{
			"20/50 items (40%), 2 items/s, 15s left",
			"40/50 items (80%), 2 items/s, 5s left",
			"50/50 items (100%), 2 items/s, ended after 25s",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestProgressOfAFailedRunWithNoTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []dispatcher.Progress
		boom := errors.New("boom")
		d := observed(t, func(_ context.Context, b *dispatcher.Batch, s generator.Span) (generator.Span, error) {
			if b.Offset > 0 {
				return s, boom
			}
			return s, nil
		}, dispatcher.Sync(), dispatcher.OnProgress(0, func(p dispatcher.Progress) { got = append(got, p) }))
		_ = d.Each(t.Context(), generator.Func(generator.Range(0, 50).Next))
		if len(got) != 2 || got[0].Total != -1 || got[0].Left >= 0 || !got[1].Final || got[1].Done != 10 || !errors.Is(got[1].Err, boom) {
			t.Errorf("got %#v", got)
		}
	})
}

func TestProgressCallsNeverOverlapOrGoBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last, inside := map[uint64]dispatcher.Progress{}, false
		d := observed(t, stageLasting(0), dispatcher.OnProgress(0, func(p dispatcher.Progress) {
			if before := last[p.Run]; inside || before.Final || p.Done < before.Done {
				t.Errorf("%v after %v; overlapping: %v", p, before, inside)
			}
			inside = true
			runtime.Gosched()
			last[p.Run], inside = p, false
		}))
		var runs sync.WaitGroup
		for range 4 {
			runs.Go(func() {
				if err := d.Each(t.Context(), generator.Range(0, 1000)); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		finished := 0
		for _, p := range last {
			if p.Final && p.Done == 1000 {
				finished++
			}
		}
		if finished != 4 {
			t.Errorf("last calls = %v", last)
		}
	})
}

func TestProgressGoesOnDuringALongBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		d := observed(t, stageLasting(46*time.Second), dispatcher.OnProgress(20*time.Second, func(p dispatcher.Progress) {
			got = append(got, fmt.Sprint(p.Elapsed, ": ", p))
		}))
		if err := d.Each(t.Context(), generator.Range(0, 30)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		want := []string{
			"20s: 0/30 items (0%), 0 items/s",
			"40s: 0/30 items (0%), 0 items/s",
			"1m0s: 20/30 items (66%), 0.4 items/s, 25s left",
			"1m20s: 20/30 items (66%), 0.4 items/s, 25s left",
		}
		if last := len(got) - 1; last < len(want) || !slices.Equal(got[:len(want)], want) || got[last] != "1m40s: 30/30 items (100%), 0.3 items/s, ended after 1m40s" {
			t.Errorf("got %q", got)
		}
	})
}

func TestProgressRateFallsWhenARunStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rates []float64
		d := observed(t, func(_ context.Context, b *dispatcher.Batch, s generator.Span) (generator.Span, error) {
			if b.Offset == 20 {
				time.Sleep(time.Minute)
			}
			return s, nil
		}, dispatcher.OnProgress(7*time.Second, func(p dispatcher.Progress) { rates = append(rates, p.Rate) }))
		if err := d.Each(t.Context(), generator.Range(0, 30)); err != nil {
			t.Fatal(err)
		}
		if len(rates) < 9 || rates[0] != 5 || rates[8] > 0.5 {
			t.Errorf("got %v", rates)
		}
	})
}

func TestProgressThatCrashesBetweenBatchesFailsTheRun(t *testing.T) {
	boom := errors.New("boom")
	for want, crash := range map[error]func(){boom: func() { panic(boom) }, guard.ErrGoexit: runtime.Goexit} {
		synctest.Test(t, func(t *testing.T) {
			calls, ended := 0, false
			d := observed(t, stageLasting(time.Minute), dispatcher.OnProgress(time.Second, func(p dispatcher.Progress) {
				if calls, ended = calls+1, p.Final; calls == 1 {
					crash()
				}
			}))
			if err := d.Each(t.Context(), generator.Range(0, 100)); !errors.Is(err, want) || !ended {
				t.Errorf("got %v, with a final call: %v", err, ended)
			}
		})
	}
}
