// Package tally is collective.Reducer in bytes, for packages that choose the element type at run
// time or want the result left on a device. That type documents the behaviour, and a pointer to
// it converts to a *Tally.
//
// A tally is planes of bins. Most have one, of their own type. For kernels, a sum of float32s or
// float64s is lowered to the digit planes and the rest plane of package exact.
package tally

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/fold/vec"
	"github.com/fanfold/fanfold/internal/lanes"
)

// The errors that package collective exports.
var (
	ErrBusy       = errors.New("the reducer is serving a run")
	ErrIncomplete = errors.New("the reducer's partials are incomplete")
)

var errClosed = fmt.Errorf("reducer %w", dev.ErrClosed)

// Config holds the options of a Tally.
type Config struct {
	// PerDevice has the lanes of a device take turns at one partial, even if memory is not short.
	PerDevice bool
	// DigitBytes is the most that the digit planes may take for one partial.
	DigitBytes int
}

// A Tally is the partial results of n elements, on the devices whose lanes have asked for one.
type Tally struct {
	config Config
	onEnd  func(error) // endRun, bound once

	plain   plane   // of the tally's own type
	binless plane   // seats the lanes that Serve was called for
	rest    *plane  // plain, if that is of float64; nil unless the tally is a float sum
	digits  []plane // nil unless the tally is a float sum

	// A batch's steady path only reads these, and the planes' seats.
	run    atomic.Pointer[lanes.Run] // changes under mu
	served atomic.Bool               // whether a kernel has contributed since the last reset
	asked  atomic.Uint64

	mu         sync.Mutex
	stocked    []*plane // those that may have sites
	granted    uint64   // the digit planes that count against the limit, until the next reset
	refused    bool     // whether a lane went without a digit plane since the last reset
	wasInexact bool     // refused, for the last result
	failure    error
	closed     bool
}

// New returns an empty tally. It allocates nothing on any device yet.
func New(op elem.Op, dtype elem.Type, n int, config Config) (*Tally, error) {
	switch {
	case !vec.HasOp(op) || !vec.HasType(dtype):
		return nil, fmt.Errorf("%w: a reducer cannot take the %v of %v", dev.ErrInvalid, op, dtype)
	case op == elem.Mean:
		return nil, fmt.Errorf("%w: a mean of partials would depend on the number of lanes; sum, then divide by the items",
			dev.ErrInvalid)
	case n < 0 || n > math.MaxInt/16:
		return nil, fmt.Errorf("%w: a reducer of %d elements", dev.ErrLength, n)
	}
	t := &Tally{config: config}
	t.onEnd = t.endRun
	t.plain.init(op, dtype, n)
	t.binless.kind = binless
	t.stocked = []*plane{&t.plain}
	if !Lowerable(op, dtype) {
		return t, nil
	}
	if t.rest = &t.plain; dtype != elem.Float64 {
		t.rest = new(plane)
		t.rest.init(elem.Sum, elem.Float64, n)
		t.stocked = append(t.stocked, t.rest)
	}
	t.digits = make([]plane, exact.Planes)
	for i := range t.digits {
		p := &t.digits[i]
		p.init(elem.Sum, elem.Int64, n)
		p.kind, p.bit = carrying, 1<<i
	}
	return t, nil
}

// Op returns the operator.
func (t *Tally) Op() elem.Op { return t.plain.pass.Op }

// Type returns the element type.
func (t *Tally) Type() elem.Type { return t.plain.pass.Type }

// Len returns the number of elements.
func (t *Tally) Len() int { return t.plain.bytes / t.Type().Size() }

// claim makes run the one that is served, unless there is another.
func (t *Tally) claim(run *lanes.Run) error {
	switch current := t.run.Load(); {
	case t.closed:
		return errClosed
	case current == run:
		return nil
	case current != nil:
		return fmt.Errorf("%w; concurrent runs need a reducer each", ErrBusy)
	case t.failure != nil:
		return t.failure
	}
	t.run.Store(run)
	run.OnEnd(t.onEnd)
	return nil
}

func (t *Tally) endRun(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.failure = incomplete("a run failed", err)
	}
	t.run.Store(nil)
	if t.closed {
		_ = t.dropSites(everySite) // Close has returned, so nobody is left to tell
	}
}

// incomplete only quotes the cause. Wrapping it would make a later run that meets this error look
// as recoverable, or as cancelled, as the first.
func incomplete(what string, cause error) error {
	return fmt.Errorf("%w until Reset, because %s: %s", ErrIncomplete, what, cause.Error())
}

func (t *Tally) fail(what string, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil {
		t.failure = incomplete(what, cause)
	}
}

func (t *Tally) idle() error {
	switch {
	case t.closed:
		return errClosed
	case t.run.Load() != nil:
		return ErrBusy
	}
	return nil
}

// Reset discards what has been accumulated, and any failure.
func (t *Tally) Reset() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.idle(); err != nil {
		return err
	}
	return t.reset()
}

// reset touches no device memory: each lane fills its own partial when it next takes it.
func (t *Tally) reset() error {
	t.failure, t.granted, t.refused = nil, 0, false
	t.served.Store(false)
	for _, p := range t.stocked {
		p.reset()
	}
	return t.dropSites(func(s *site) bool { return s.device.Err() != nil })
}

// Close frees the partials, at the end of the run if there is one.
func (t *Tally) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	if t.run.Load() != nil {
		return nil
	}
	return t.dropSites(everySite)
}

func everySite(*site) bool { return true }

func (t *Tally) dropSites(unwanted func(*site) bool) (err error) {
	for _, p := range t.stocked {
		err = errors.Join(err, p.dropSites(unwanted))
	}
	return err
}
