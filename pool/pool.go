package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/sentinel"
)

var (
	// ErrClosed is the error of a call that Close interrupted or preceded.
	ErrClosed = errors.New("pool is closed")

	errNested = errors.New("pool: called from one of its own lanes, which would wait for itself")
)

func init() { sentinel.Register(ErrClosed) }

// A Pool is a set of lanes that run one function together. It is safe for concurrent use.
type Pool struct {
	set        *lanes.Set
	inboxes    []chan *call
	goroutines []int64
	turn       chan struct{} // held by the running call
	closed     context.Context
	interrupt  context.CancelFunc
	close      func() error
}

// New starts lanes on the devices and waits for their setup. If one fails, New tears the others
// down and returns an error that names the device. The devices stay the caller's to close.
func New(devices []device.Device, opts ...Option) (*Pool, error) {
	set, err := lanes.Plan(devices, lanes.Configure(opts))
	if err != nil {
		return nil, fmt.Errorf("pool: %w", err)
	}
	p := &Pool{set: set, goroutines: make([]int64, len(set.Lanes)), turn: make(chan struct{}, 1)}
	for range set.Lanes {
		p.inboxes = append(p.inboxes, make(chan *call, 1))
	}
	var serving sync.WaitGroup
	serving.Add(len(set.Lanes))
	if err := set.Start(func(l *lanes.Lane) {
		p.goroutines[l.ID()] = guard.Goroutine()
		serving.Done()
		p.serve(l)
	}); err != nil {
		return nil, fmt.Errorf("pool: %w", err)
	}
	serving.Wait()
	p.closed, p.interrupt = context.WithCancel(context.Background())
	p.close = sync.OnceValue(func() error {
		p.turn <- struct{}{}
		for _, inbox := range p.inboxes {
			close(inbox)
		}
		return set.Close()
	})
	return p, nil
}

// Lanes lists the lanes, device by device.
func (p *Pool) Lanes() []*Lane {
	all := make([]*Lane, len(p.set.Lanes))
	for i, l := range p.set.Lanes {
		all[i] = public(l)
	}
	return all
}

// Each calls f on every lane at once, and blocks until all have returned and their streams have
// drained. The first error, panic or runtime.Goexit cancels the others' context; every failure
// is returned, naming its lane. Concurrent calls take turns.
func (p *Pool) Each(ctx context.Context, f func(ctx context.Context, l *Lane) error) error {
	if outer, ok := ctx.Value(p).(*call); ok && !outer.ended.Load() || p.onOwnLane() {
		return errNested
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-p.closed.Done():
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if p.closed.Err() != nil {
		return ErrClosed
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c := &call{f: f, errs: make([]error, len(p.inboxes)), losses: make([]error, len(p.inboxes))}
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(ctx, p, c))
	defer c.cancel(nil)
	defer context.AfterFunc(p.closed, func() { c.cancel(ErrClosed) })()
	c.running.Add(len(p.inboxes))
	for _, inbox := range p.inboxes {
		inbox <- c
	}
	c.running.Wait()
	c.ended.Store(true)
	for _, l := range p.set.Lanes {
		l.Disown()
	}
	err := c.outcome()
	c.run.End(err)
	return err
}

// Close cancels a running Each, waits for it, and tears the lanes down. It returns the errors of
// the teardown hooks, on later calls too.
func (p *Pool) Close() error {
	if p.onOwnLane() {
		return errNested
	}
	p.interrupt()
	return p.close()
}

// onOwnLane reports whether the caller is a lane, or a goroutine that the running call started.
func (p *Pool) onOwnLane() bool {
	origin := p.set.CallerOrigin()
	return origin == lanes.OriginRunning || slices.Contains(p.goroutines, guard.Goroutine()) ||
		origin == lanes.OriginUnknown && len(p.turn) > 0 && slices.Contains(p.goroutines, guard.Parent())
}

// serve runs calls until the pool closes. After a Goexit it goes on while the goroutine unwinds,
// which keeps the lane on its thread.
func (p *Pool) serve(l *lanes.Lane) {
	for c := range p.inboxes[l.ID()] {
		l.Begin(c.ctx, &c.run)
		guard.Then(func() error { return c.attempt(l) }, func(err error) {
			c.finish(l, err)
			if crash, ok := err.(*guard.Crash); ok && crash.Exiting() { //nolint:errorlint // only this goroutine's own crash
				p.serve(l)
			}
		})
	}
	l.Exit()
}
