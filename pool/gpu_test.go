package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/pool"
)

func TestGPULostAfterACancellationIsReported(t *testing.T) {
	defer backend.SetGrace(20 * time.Millisecond)()
	driver := gputest.Standin(t)
	p, err := pool.New(gputest.Devices(t, "cuda:0"), pool.Lanes(1))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = p.Each(ctx, func(ctx context.Context, l *pool.Lane) error {
		buffer, err := pool.Scratch[byte](l, 1)
		driver.Hang(0)
		err = errors.Join(err, device.Fill(l.Stream(), buffer, 1))
		cancel()
		return errors.Join(err, ctx.Err())
	})
	if !errors.Is(err, context.Canceled) || !errors.Is(err, device.ErrLost) {
		t.Errorf("got %v", err)
	}
}
