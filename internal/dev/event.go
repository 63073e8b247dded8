package dev

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// An Event marks a position in a stream.
type Event struct {
	resource
	mark backend.Event
}

// NewEvent makes an event that streams of d can record.
func (d *Device) NewEvent() (*Event, error) {
	if err := d.retain(); err != nil {
		return nil, d.fail("make an event", err)
	}
	mark, err := d.hardware.NewEvent()
	if err != nil {
		return nil, d.fail("make an event", errors.Join(err, d.hardware.Release()))
	}
	e := &Event{mark: mark}
	if err := d.adopt(&e.resource, mark.Close); err != nil {
		return nil, d.fail("make an event", err)
	}
	return e, nil
}

// Close releases the event; waits that are queued still work.
func (e *Event) Close() error {
	_, err := e.abandon()
	return e.device.fail("close an event", err)
}

// Record moves e to the present end of the stream. Any goroutine may call it at any time.
func (s *Stream) Record(e *Event) error {
	return s.device.fail("record an event", s.withEvent(context.Background(), e, func() error {
		if e.device.logical != s.device.logical {
			return wrongDevice("event", e.device)
		}
		return s.queue.Record(e.mark)
	}))
}

// Wait holds back later work until e has been reached. A stream that cannot queue a wait for
// another driver's event blocks the caller instead. Any goroutine may call it at any time.
func (s *Stream) Wait(ctx context.Context, e *Event) error {
	var block bool
	err := s.withEvent(ctx, e, func() error {
		if !e.device.info.Asynchronous { // it was reached when it was recorded
			return nil
		}
		if s.device.Driver != e.device.Driver {
			block = e.hold() // and wait below, outside the lock that the stream's Close needs
			return nil
		}
		defer s.queued.Add(1)
		return s.queue.Wait(e.mark)
	})
	if block {
		err = errors.Join(err, e.mark.Sync(ctx), e.drop())
	}
	return s.device.fail("wait for an event", err)
}

func (s *Stream) withEvent(ctx context.Context, e *Event, f func() error) error {
	if e == nil || e.device == nil {
		return fmt.Errorf("%w: no event", ErrInvalid)
	}
	if err := s.device.admit(ctx, OpEvent, 0); err != nil {
		return err
	}
	if err := e.device.Err(); err != nil {
		return err
	}
	s.alive.RLock()
	defer s.alive.RUnlock()
	if s.closed.Load() {
		return errStreamClosed
	}
	if !e.hold() {
		return fmt.Errorf("event %w", ErrClosed)
	}
	return errors.Join(f(), e.drop())
}

// Mark returns an event at the present end of the stream, or nil if it has no work to wait for, as
// after Close. Any goroutine may call it at any time. An idle stream costs no driver call.
func (s *Stream) Mark() (*Event, error) {
	if s.queued.Load() == s.drained.Load() && !s.alwaysSync.Load() {
		return nil, s.device.Err()
	}
	e, err := s.device.NewEvent()
	if err != nil {
		return nil, err
	}
	if err = s.Record(e); err == nil {
		return e, nil
	}
	if errors.Is(err, errStreamClosed) {
		s.awaitClose()
		err = nil
	}
	return nil, errors.Join(err, e.Close())
}

// Await blocks until e has been reached. Unlike other waits it simply ends with ctx, however long
// the GPU then stays busy, because the work is not the caller's.
func (e *Event) Await(ctx context.Context) error {
	if !e.hold() {
		return e.device.fail("wait for an event", fmt.Errorf("event %w", ErrClosed))
	}
	return e.device.fail("wait for earlier work", errors.Join(e.mark.Await(ctx), e.drop()))
}

// awaitClose returns once a Close in progress has drained the stream.
func (s *Stream) awaitClose() {
	if s.closed.Load() {
		_ = s.Close() // a second Close only waits for the first
	}
}
