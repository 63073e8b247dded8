// Package grace keeps ranks talking for a while after a caller's context has ended. MPI cannot
// recall a collective, so only ranks that stop together leave their communicator usable.
package grace

import (
	"context"
	"fmt"
	"time"
)

// Period is the wait for other ranks that the documentation promises.
const Period = 10 * time.Second

// Extend returns a context for messages, which has the values of ctx and ends a period after it.
// The caller must cancel it.
func Extend(ctx context.Context, period time.Duration) (context.Context, context.CancelCauseFunc) {
	extended, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(period):
			cancel(fmt.Errorf("%w, and the other ranks did not answer within %v", context.Cause(ctx), period))
		case <-extended.Done():
		}
	})
	return extended, func(cause error) { stop(); cancel(cause) }
}
