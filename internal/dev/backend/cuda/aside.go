package cuda

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/native/cuda"
)

// checkEvery is how often a wait for a driver call checks whether to give up.
const checkEvery = 10 * time.Millisecond

// aside makes a call on another goroutine, which it leaves behind once giveUp returns an error.
func aside(call, giveUp func() error) error {
	returned := make(chan error, 1)
	go func() { returned <- call() }()
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for {
		select {
		case err := <-returned:
			return err
		case <-tick.C:
			if err := giveUp(); err != nil {
				return err
			}
		}
	}
}

// valueAside is aside for a call with a result.
func valueAside[T any](call func() (T, error), giveUp func() error) (none T, err error) {
	var value T
	if err := aside(func() (err error) { value, err = call(); return err }, giveUp); err != nil {
		return none, err
	}
	return value, nil
}

// await makes a call aside, and leaves it behind if the GPU is lost.
func (h *hardware) await(timer *graceTimer, call func() error) error {
	if err := h.health.Err(); err != nil {
		return err
	}
	return h.check(aside(call, func() error { return timer.expired(h) }))
}

// patiently is await for a call that has no context.
func (h *hardware) patiently(call func() error) error {
	return h.await(&graceTimer{ctx: context.Background()}, call)
}

// briefly makes a query aside, one at a time, and answers NotReady for a driver that does not.
func (h *hardware) briefly(query func() error) error {
	select {
	case h.querying <- struct{}{}:
	case <-time.After(checkEvery):
		return cuda.NotReady
	}
	return aside(func() error {
		defer func() { <-h.querying }()
		return query()
	}, func() error { return cuda.NotReady })
}

// awaitQuery returns once no query that was left behind can use a stream or an event.
func (h *hardware) awaitQuery() {
	h.querying <- struct{}{}
	<-h.querying
}

// answers reports whether the driver takes calls.
func (h *hardware) answers() bool {
	return h.briefly(func() error {
		_, _ = h.context.StreamDone(h.zeroing) // a refusal is an answer too
		return nil
	}) == nil
}

func (h *hardware) blocking(call func() error) error {
	defer cuda.MayBlock(h.context.Handle)()
	return call()
}

// detached is await for a call that may wait for the whole GPU.
func detached[T any](h *hardware, timer *graceTimer, call func() (T, error)) (none T, err error) {
	var value T
	err = h.await(timer, func() error {
		return h.blocking(func() (err error) { value, err = call(); return err })
	})
	if err != nil {
		return none, err
	}
	return value, nil
}

// stranded reports whether a call may be waiting for a lost GPU, and so may never let go of the driver.
func stranded() bool {
	if !cuda.Blocked() {
		return false
	}
	for _, gpu := range opened.Range {
		if h := gpu.(*hardware); h.health.Err() != nil && h.context.Blocks() {
			return true
		}
	}
	return false
}

// unlessStranded makes calls that belong to no open GPU.
func unlessStranded[T any](call func() (T, error)) (T, error) {
	lastFree := time.Now()
	return valueAside(call, func() error {
		if !stranded() {
			lastFree = time.Now()
		} else if time.Since(lastFree) >= backend.Grace() {
			return fmt.Errorf("%w: a call that waits for a lost GPU holds up the driver", backend.ErrLost)
		}
		return nil
	})
}

// lostOrLate gives up once the GPU is lost or the grace has passed.
func (h *hardware) lostOrLate() (giveUp func() error) {
	start := time.Now()
	return func() error {
		if time.Since(start) >= backend.Grace() {
			return cuda.NotReady
		}
		return h.health.Err()
	}
}

// cleanUp is withinGrace for a call that needs the context to stay open.
func (h *hardware) cleanUp(call func() error) error {
	if err := h.health.Err(); err != nil {
		return err
	}
	h.Retain()
	return h.withinGrace(func() error { return errors.Join(h.check(call()), h.Release()) })
}

// withinGrace makes a call that releases something. The driver may hold it behind anyone's long
// kernel, which is no reason to lose the GPU, so after the grace it is left to finish alone.
func (h *hardware) withinGrace(call func() error) error {
	grace := backend.Grace()
	if h.overdue.Load() > 0 {
		grace = 0 // or closing a device would wait once for each of its buffers
	}
	returned := make(chan error)
	left := make(chan struct{})
	go func() {
		select {
		case returned <- h.check(h.blocking(call)):
		case <-left:
			h.overdue.Add(-1)
		}
	}()
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for start := time.Now(); time.Since(start) < grace && h.health.Err() == nil; {
		select {
		case err := <-returned:
			return err
		case <-tick.C:
		}
	}
	h.overdue.Add(1)
	close(left)
	return nil
}
