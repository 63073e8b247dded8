package cuda

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

const (
	// spinFor covers a short kernel, and the copy of a chunk while another goes the other way.
	spinFor = 250 * time.Microsecond
	// Later pauses are a fraction of the time waited so far, which bounds the delay that they add.
	pauseDivisor = 16
	longestPause = time.Millisecond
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
	reason := timer.reasonToEnd(h)
	if reason == "" {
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

// reasonToEnd returns why the wait is in its grace period, or "". A context's cause is only quoted:
// wrapped, it would make other runs look cancelled.
func (timer *graceTimer) reasonToEnd(h *hardware) string {
	switch {
	case timer.ctx.Err() != nil:
		return fmt.Sprintf("a wait ended (%v)", context.Cause(timer.ctx))
	case timer.interrupted == nil:
		// The caller may be the lane that queued that work, and so never reach its own Sync.
		if cause := h.cancelledWork(); cause != nil {
			return fmt.Sprintf("the context of its work ended (%v)", cause)
		}
	case timer.interrupted.Load():
		return "its stream was closed"
	}
	if stranded() && !h.answers() {
		return "a call that waits for a lost GPU held up the driver"
	}
	return ""
}

// poll waits until done says so. If it fails the GPU is lost, since work may still be running.
func (h *hardware) poll(timer *graceTimer, done func() (bool, error)) error {
	for start := time.Now(); ; {
		if err := h.health.Err(); err != nil {
			return err
		}
		if ok, err := done(); err != nil {
			return h.lose(err)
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
