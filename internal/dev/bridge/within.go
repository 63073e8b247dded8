package bridge

import (
	"context"
	"fmt"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
)

// Within calls f, which loads, pins or allocates on d. Those take no context, and the driver may
// hold them behind a stuck kernel. If f is still running a grace after ctx has ended, the GPU is
// lost, which ends them.
func Within[T any](ctx context.Context, d device.Device, f func() (T, error)) (T, error) {
	if d.Kind() == device.CPU {
		return f()
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(Grace()):
			// The context's error is only quoted: as a cause it would make other runs look cancelled.
			Lose(d, fmt.Errorf("the GPU was still busy %v after a wait ended (%s)", Grace(), ctx.Err().Error()))
		}
	})()
	return f()
}

// Alloc allocates zeroed bytes in the way of Within.
func Alloc(ctx context.Context, d device.Device, bytes int) (dev.Region, error) {
	return Within(ctx, d, func() (dev.Region, error) { return Core(d).Alloc(bytes) })
}
