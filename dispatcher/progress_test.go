package dispatcher_test

import (
	"context"
	"errors"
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
