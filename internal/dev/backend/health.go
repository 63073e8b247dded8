package backend

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrLost is wrapped by every error of hardware that has failed for good.
var ErrLost = errors.New("device lost")

// Health records the loss of hardware. The zero value is healthy.
type Health struct{ loss atomic.Pointer[error] }

// Err returns nil until the hardware is lost.
func (h *Health) Err() error {
	if loss := h.loss.Load(); loss != nil {
		return *loss
	}
	return nil
}

// Lose records a loss and returns the first one recorded.
func (h *Health) Lose(cause error) error {
	loss := cause
	switch {
	case cause == nil:
		loss = ErrLost
	case !errors.Is(cause, ErrLost):
		loss = fmt.Errorf("%w: %w", ErrLost, cause)
	}
	h.loss.CompareAndSwap(nil, &loss)
	return h.Err()
}

// DefaultGrace is the grace period: how long queued work may still take after the context of a wait
// for it has ended. Hardware that is busy for longer is lost.
const DefaultGrace = 5 * time.Second

var graceOverride atomic.Int64

// Grace returns the grace in force.
func Grace() time.Duration {
	if d := graceOverride.Load(); d > 0 {
		return time.Duration(d)
	}
	return DefaultGrace
}

// SetGrace changes the grace of the whole process until restore is called.
func SetGrace(d time.Duration) (restore func()) {
	old := graceOverride.Swap(int64(d))
	return func() { graceOverride.Store(old) }
}
