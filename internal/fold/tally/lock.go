package tally

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A deviceLock guards the shared partials of one device in one run. It is one lock for every tally, so
// that batches which take two partials in opposite orders cannot deadlock, and its holder may take it again.
type deviceLock struct {
	token  chan struct{}
	holder atomic.Pointer[lanes.Lane]
	depth  int // the partials that the holder has taken
}

type lockKey struct {
	run    *lanes.Run
	device *dev.Device
}

var deviceLocks = struct {
	sync.Mutex
	of map[lockKey]*deviceLock
}{of: map[lockKey]*deviceLock{}}

func lockOf(l *lanes.Lane) *deviceLock {
	key := lockKey{l.Run(), l.Device()}
	deviceLocks.Lock()
	defer deviceLocks.Unlock()
	if deviceLocks.of[key] == nil {
		deviceLocks.of[key] = &deviceLock{token: make(chan struct{}, 1)}
		l.Run().OnEnd(func(error) {
			deviceLocks.Lock()
			defer deviceLocks.Unlock()
			delete(deviceLocks.of, key)
		})
	}
	return deviceLocks.of[key]
}

func lockDevice(ctx context.Context, l *lanes.Lane) (*deviceLock, error) {
	d := lockOf(l)
	if d.holder.Load() != l {
		select {
		case d.token <- struct{}{}:
			d.holder.Store(l)
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for the partial of %v: %w", l.Device(), ctx.Err())
		}
	}
	d.depth++
	return d, nil
}

func (d *deviceLock) unlock() {
	if d.depth--; d.depth == 0 {
		d.holder.Store(nil)
		<-d.token
	}
}
