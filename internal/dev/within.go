package dev

import (
	"context"
	"fmt"
	"time"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// Within calls f, which loads, pins or allocates on d. Those calls take no context, and the driver may
// block them behind a stuck kernel. If f is still running backend.Grace after ctx has ended, Within
// marks the GPU lost, which makes them return.
func Within[T any](ctx context.Context, d *Device, f func() (T, error)) (T, error) {
	if !d.Info().Asynchronous {
		return f()
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(backend.Grace()):
			// The context's cause is only quoted: wrapped, it would make other runs look cancelled.
			d.Lose(fmt.Errorf("the GPU was still busy %v after a wait ended (%s)", backend.Grace(), context.Cause(ctx).Error()))
		}
	})()
	return f()
}

// AllocWithin allocates zeroed bytes under the deadline of Within.
func (d *Device) AllocWithin(ctx context.Context, bytes int) (Region, error) {
	return Within(ctx, d, func() (Region, error) { return d.Alloc(bytes) })
}
