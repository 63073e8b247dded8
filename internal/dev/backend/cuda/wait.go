package cuda

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

const (
	// spinFor covers a short kernel or copy, where sleeping would add more than the work takes.
	spinFor = 100 * time.Microsecond
	// Later pauses are a fraction of the time waited so far, which bounds the delay that they add.
	pauseDivisor = 16
	longestPause = time.Millisecond
	// checkEvery is how often a wait for a driver call checks whether to give up.
	checkEvery = 10 * time.Millisecond
)

// A graceTimer times one wait from the moment that nobody wants its result any more.
type graceTimer struct {
	ctx         context.Context
	interrupted *atomic.Bool // nil unless the wait is a queue's
	endedAt     time.Time
}

// expired returns an error if the GPU is lost. It marks it lost once the grace period has passed.
func (timer *graceTimer) expired(h *hardware) error {
	if err := h.health.Err(); err != nil {
		return err
	}
	var reason string
	switch {
	case timer.ctx.Err() != nil:
		// The context's error is only quoted: as a cause it would make other runs look cancelled.
		reason = "a wait ended (" + timer.ctx.Err().Error() + ")"
	case timer.interrupted != nil && timer.interrupted.Load():
		reason = "its stream was closed"
	case timer.interrupted == nil && h.hasCancelledWork():
		// The caller may be the lane that queued that work, and so never reach its own Sync.
		reason = "the context of its work ended"
	default:
		timer.endedAt = time.Time{}
		return nil
	}
	if timer.endedAt.IsZero() {
		timer.endedAt = time.Now()
	}
	if grace := backend.Grace(); time.Since(timer.endedAt) >= grace {
		return h.health.Lose(fmt.Errorf("the GPU was still busy %v after %s", grace, reason))
	}
	return nil
}

// poll waits until done says so. If it fails the GPU is lost, since work may still be running.
func (h *hardware) poll(timer *graceTimer, done func() (bool, error)) error {
	for start := time.Now(); ; {
		if err := h.health.Err(); err != nil {
			return err
		}
		if ok, err := done(); err != nil {
			return h.health.Lose(err)
		} else if ok {
			return nil
		}
		if waited := time.Since(start); waited > spinFor {
			if err := timer.expired(h); err != nil {
				return err
			}
			pause(min(waited/pauseDivisor, longestPause))
		}
	}
}

// detached makes a driver call that may wait for the whole GPU, and leaves it behind if the GPU is lost.
func detached[T any](h *hardware, timer *graceTimer, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if err := h.health.Err(); err != nil {
		return none, err
	}
	returned := make(chan result, 1)
	go func() {
		value, err := call()
		returned <- result{value, h.check(err)}
	}()
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for {
		select {
		case r := <-returned:
			return r.value, r.err
		case <-tick.C:
			if err := timer.expired(h); err != nil {
				return none, err
			}
		}
	}
}

// cleanUp is withinGrace for a call that needs the context to stay open.
func (h *hardware) cleanUp(call func() error) error {
	if err := h.health.Err(); err != nil {
		return err
	}
	h.Retain()
	return h.withinGrace(func() error { return errors.Join(h.check(call()), h.Release()) })
}

// withinGrace makes a call that releases something. The driver may hold it behind anyone's long
// kernel, which is no reason to lose the GPU, so after the grace it is left to finish alone.
func (h *hardware) withinGrace(call func() error) error {
	grace := backend.Grace()
	if h.overdue.Load() > 0 {
		grace = 0 // or closing a device would wait once for each of its buffers
	}
	returned := make(chan error)
	left := make(chan struct{})
	go func() {
		select {
		case returned <- h.check(call()):
		case <-left:
			h.overdue.Add(-1)
		}
	}()
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for start := time.Now(); time.Since(start) < grace && h.health.Err() == nil; {
		select {
		case err := <-returned:
			return err
		case <-tick.C:
		}
	}
	h.overdue.Add(1)
	close(left)
	return nil
}
