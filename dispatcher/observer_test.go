package dispatcher_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/fanfold/fanfold/dispatcher"
	"github.com/fanfold/fanfold/generator"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/lanes/poolbridge"
)

type eventSink func(dispatcher.Event)

func (f eventSink) Observe(e dispatcher.Event) { f(e) }

func TestAnObserversPanicHidesNothingFromTheNext(t *testing.T) {
	all := []dispatcher.EventKind{dispatcher.RunStarted, dispatcher.BatchEnded, dispatcher.RunEnded}
	for _, fatal := range all[1:] {
		synctest.Test(t, func(t *testing.T) {
			var seen []dispatcher.EventKind
			d := observed(t, stageLasting(0), dispatcher.Observe(eventSink(func(e dispatcher.Event) {
				if e.Kind == fatal {
					panic("boom")
				}
			})), dispatcher.Observe(eventSink(func(e dispatcher.Event) { seen = append(seen, e.Kind) })))
			if err := d.Each(t.Context(), generator.Range(0, 1)); err == nil || !slices.Equal(seen, all) {
				t.Errorf("a panic on event %d: got %v after events %v", fatal, err, seen)
			}
		})
	}
}

func TestLeavingAStreamIsObservedAsACancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var final error
		d := observed(t, stageLasting(0), dispatcher.OnProgress(0, func(p dispatcher.Progress) { final = p.Err }))
		for range d.Stream(t.Context(), generator.Range(0, 1e6)) {
			break
		}
		if !errors.Is(final, context.Canceled) {
			t.Errorf("got %v", final)
		}
	})
}

type refusedCommit struct{}

func (refusedCommit) Commit(*lanes.Lane) error { return errors.New("refused") }
func (refusedCommit) Abort(*lanes.Lane)        {}

func TestAFailedCommitIsObservedAsTheBatchsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got error
		d := observed(t, func(_ context.Context, b *dispatcher.Batch, s generator.Span) (generator.Span, error) {
			poolbridge.Lane(b.Lane()).Enlist(refusedCommit{})
			return s, nil
		}, dispatcher.Observe(eventSink(func(e dispatcher.Event) {
			if e.Kind == dispatcher.BatchEnded {
				got = e.Err
			}
		})))
		_ = d.Each(t.Context(), generator.Range(0, 1))
		if failure, ok := errors.AsType[*dispatcher.BatchError](got); !ok || failure.Stage != dispatcher.StageReduce {
			t.Errorf("got %v", got)
		}
	})
}
