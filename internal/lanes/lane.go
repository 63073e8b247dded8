// Package lanes is the machinery behind pool.Lane: the life of a lane from setup to teardown, and
// the begin and end of each batch on it. Whoever opens a Set supplies the loop that its lanes run.
package lanes

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/guard"
)

// A Lane is one worker of a device.
type Lane struct {
	set      *Set
	siblings *deviceLanes
	device   *dev.Device
	handle   dev.Handle
	index    int // on its device
	id       int // in its set
	locked   bool
	core     int // the core to pin to, or -1

	stream  *dev.Stream
	arena   *dev.Arena
	values  []hookValue
	release func() // undoes Enter

	marker       *guard.Marker // nil if inline; apart from the lane, since the goroutines of its batches keep it
	run          *Run
	participants []Participant

	_ [64]byte // lanes are written on every batch, each from its own core
}

type hookValue struct {
	hook  *Hook
	value any
}

// Device returns the device that the lane is bound to.
func (l *Lane) Device() *dev.Device { return l.device }

// Handle returns that device as Plan was given it.
func (l *Lane) Handle() dev.Handle { return l.handle }

// Stream returns the lane's own stream.
func (l *Lane) Stream() *dev.Stream { return l.stream }

// Arena returns the lane's scratch memory.
func (l *Lane) Arena() *dev.Arena { return l.arena }

// Index returns the lane's position on its device.
func (l *Lane) Index() int { return l.index }

// ID returns the lane's position in its Set.
func (l *Lane) ID() int { return l.id }

// Peers returns the number of lanes that the lane's device has in its Set.
func (l *Lane) Peers() int { return l.siblings.count }

// Locked reports whether the lane must stay on one thread.
func (l *Lane) Locked() bool { return l.locked }

func (l *Lane) String() string { return fmt.Sprintf("%v lane %d", l.handle, l.index) }

// Value returns what a hook's Setup made for this lane or its device.
func (l *Lane) Value(h *Hook) (any, bool) {
	for i := range l.values {
		if l.values[i].hook == h {
			return l.values[i].value, true
		}
	}
	return nil, false
}

// Run returns the run of the current batch, or nil between batches.
func (l *Lane) Run() *Run { return l.run }

// Enlist has p committed or aborted when the current attempt ends.
func (l *Lane) Enlist(p Participant) { l.participants = append(l.participants, p) }

// Begin starts an attempt, which Commit or Abort must end.
func (l *Lane) Begin(ctx context.Context, r *Run) {
	l.run = r
	if l.marker != nil {
		l.marker.Mark()
	}
	l.stream.Watch(ctx)
}

// Commit ends an attempt that succeeded and whose stream has drained. After an error, some of
// its effects may have counted.
func (l *Lane) Commit(ctx context.Context) error {
	var err error
	if len(l.participants) > 0 {
		l.stream.Watch(ctx)
		for _, p := range l.participants {
			err = errors.Join(err, p.Commit(l))
		}
		err = errors.Join(err, l.stream.Sync(ctx))
	}
	l.End()
	return err
}

// Abort ends an attempt that failed. It waits for what the attempt queued, so that a retry never
// overlaps it, and returns the error of that wait.
func (l *Lane) Abort(ctx context.Context) error {
	err := l.stream.Sync(ctx)
	for _, p := range l.participants {
		p.Abort(l)
	}
	l.End()
	return err
}

// HasParticipants reports whether the current attempt has anything to commit or abort.
func (l *Lane) HasParticipants() bool { return len(l.participants) > 0 }

// End is the last step of Commit and Abort, and all of Commit if there are no participants.
func (l *Lane) End() {
	if len(l.participants) > 0 {
		clear(l.participants)
		l.participants = l.participants[:0]
	}
	l.arena.Release()
	l.run = nil
}
