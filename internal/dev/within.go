package dev

import (
	"context"
	"fmt"
	"time"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// Within calls f, which loads, pins or allocates on d. Those take no context, and the driver may
// hold them behind a stuck kernel. If f is still running a grace after ctx has ended, the GPU is
// lost, which ends them.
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
			// The context's error is only quoted: as a cause it would make other runs look cancelled.
			d.Lose(fmt.Errorf("the GPU was still busy %v after a wait ended (%s)", backend.Grace(), ctx.Err().Error()))
		}
	})()
	return f()
}

// AllocWithin allocates zeroed bytes in the way of Within.
func (d *Device) AllocWithin(ctx context.Context, bytes int) (Region, error) {
	return Within(ctx, d, func() (Region, error) { return d.Alloc(bytes) })
}
