package devcore

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/backend"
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

// Wait holds back later work until e has been reached. On a CPU stream, which has no queue, it
// blocks the caller instead. Any goroutine may call it at any time.
func (s *Stream) Wait(ctx context.Context, e *Event) error {
	var block bool
	err := s.withEvent(ctx, e, func() error {
		if !e.device.GPU {
			return nil
		}
		if !s.device.GPU {
			block = e.hold() // outside this function, so that Close need not wait for it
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

// WaitFor makes later work on s wait for what is queued on other now. Any goroutine may call it at
// any time. A closed stream has no work to order, so it is no error.
func (s *Stream) WaitFor(ctx context.Context, other *Stream) error {
	if s == other || other.queued.Load() == other.drained.Load() && !other.alwaysSync.Load() {
		return other.device.Err()
	}
	e, err := other.device.NewEvent()
	if err != nil {
		return err
	}
	if err = other.Record(e); err == nil {
		err = s.Wait(ctx, e)
	}
	if errors.Is(err, errStreamClosed) {
		other.awaitClose()
		err = nil
	}
	return errors.Join(err, e.Close())
}

// awaitClose returns once a Close in progress has drained the stream.
func (s *Stream) awaitClose() {
	if s.closed.Load() {
		_ = s.Close() // a second Close only waits for the first
	}
}
