package tally

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A turn is the right to use the shared partials of one device in one run. One turn covers every
// tally, so batches that take two partials in opposite orders cannot deadlock.
type turn struct {
	token  chan struct{}
	holder atomic.Pointer[lanes.Lane]
	depth  int // the partials that the holder has taken
}

type turnKey struct {
	run    *lanes.Run
	device *dev.Device
}

var turns = struct {
	sync.Mutex
	of map[turnKey]*turn
}{of: map[turnKey]*turn{}}

func turnOf(l *lanes.Lane) *turn {
	key := turnKey{l.Run(), l.Device()}
	turns.Lock()
	defer turns.Unlock()
	if turns.of[key] == nil {
		turns.of[key] = &turn{token: make(chan struct{}, 1)}
		l.Run().OnEnd(func(error) {
			turns.Lock()
			defer turns.Unlock()
			delete(turns.of, key)
		})
	}
	return turns.of[key]
}

func takeTurn(ctx context.Context, l *lanes.Lane) (*turn, error) {
	t := turnOf(l)
	if t.holder.Load() != l {
		select {
		case t.token <- struct{}{}:
			t.holder.Store(l)
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for the partial of %v: %w", l.Device(), ctx.Err())
		}
	}
	t.depth++
	return t, nil
}

func (t *turn) release() {
	if t.depth--; t.depth == 0 {
		t.holder.Store(nil)
		<-t.token
	}
}
