package pool_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fanfold/fanfold/pool"
)

func TestALockedLaneKeepsItsThreadEvenAfterAGoexit(t *testing.T) {
	sameThread := func(_ *pool.Lane, first int) error {
		time.Sleep(time.Millisecond)
		if now := unix.Gettid(); now != first {
			return fmt.Errorf("moved from thread %d to %d", first, now)
		}
		return nil
	}
	thread := pool.PerLane(func(*pool.Lane) (int, error) { return unix.Gettid(), nil }, sameThread)
	p := start(t, open(t, "cpu"), pool.Lanes(4), pool.LockThreads(), thread)
	for range 5 {
		_ = p.Each(t.Context(), func(context.Context, *pool.Lane) error { runtime.Goexit(); return nil })
		must(t, p.Each(t.Context(), func(_ context.Context, l *pool.Lane) error { return sameThread(l, thread.Get(l)) }))
	}
}

func TestPinnedLanesHaveACoreEach(t *testing.T) {
	var allowed unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	masks := make([]unix.CPUSet, allowed.Count())
	p := start(t, open(t, "cpu"), pool.Lanes(len(masks)), pool.PinCores())
	must(t, p.Each(t.Context(), func(_ context.Context, l *pool.Lane) error { return unix.SchedGetaffinity(0, &masks[l.Index()]) }))
	seen := map[unix.CPUSet]bool{}
	for _, mask := range masks {
		if mask.Count() != 1 || seen[mask] {
			t.Errorf("a lane may run on %v", mask)
		}
		seen[mask] = true
	}
}
