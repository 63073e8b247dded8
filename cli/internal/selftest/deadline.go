package selftest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrStuck is wrapped by the error of a step that was left running. Closing its devices may never return.
var ErrStuck = errors.New("a call into a driver, a library or a kernel does not return")

// Within runs a step with a deadline. It gives up on one that is still running a little after its context
// has ended, so after [ErrStuck] the caller must not touch what the step uses.
func Within(ctx context.Context, deadline time.Duration, step func(context.Context)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, deadline, fmt.Errorf("no answer in %v", deadline))
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		step(ctx)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return context.Cause(ctx)
	case <-time.After(deadline / 8): // longer than the grace after which a wait for a GPU ends by itself
		return fmt.Errorf("%w: %w", context.Cause(ctx), ErrStuck)
	}
}
