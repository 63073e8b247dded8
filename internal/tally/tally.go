// Package tally is collective.Reducer in bytes, for packages that choose the element type at run
// time or want the result left on a device. That type documents the behaviour, and a pointer to
// it converts to a *Tally.
package tally

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/fused"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/vec"
)

// The errors that package collective exports.
var (
	ErrBusy       = errors.New("the reducer is serving a run")
	ErrIncomplete = errors.New("the reducer's partials are incomplete")
)

var errClosed = fmt.Errorf("reducer %w", device.ErrClosed)

// Config holds the options of a Tally.
type Config struct {
	// PerDevice has the lanes of a device take turns at one partial, even if memory is not short.
	PerDevice bool
}

// A Tally is the partial results of n elements, on the devices whose lanes have asked for one.
type Tally struct {
	pass     fused.Pass
	bytes    int
	identity []byte
	config   Config
	onEnd    func(error) // endRun, bound once

	// Partial's steady path only reads these two. They change under mu.
	run   atomic.Pointer[lanes.Run]
	seats atomic.Pointer[[]*seat] // by lane ID; replaced, never modified

	mu      sync.Mutex
	sites   []*site // in device order
	failure error
	closed  bool
}

// New returns an empty tally. It allocates nothing on any device yet.
func New(op vec.Op, dtype vec.DType, n int, config Config) (*Tally, error) {
	switch {
	case !op.Valid() || !dtype.Valid():
		return nil, fmt.Errorf("%w: a reducer cannot take the %v of %v", device.ErrInvalid, op, dtype)
	case op == vec.Mean:
		return nil, fmt.Errorf("%w: a mean of partials would depend on the number of lanes; sum, then divide by the items",
			device.ErrInvalid)
	case n < 0 || n > math.MaxInt/16:
		return nil, fmt.Errorf("%w: a reducer of %d elements", device.ErrLength, n)
	}
	t := &Tally{pass: fused.Pass{Op: op, Type: dtype}, bytes: n * dtype.Size(), config: config}
	t.identity = identityBytes(op, dtype)
	t.onEnd = t.endRun
	t.seats.Store(new([]*seat))
	return t, nil
}

// Op returns the operator.
func (t *Tally) Op() vec.Op { return t.pass.Op }

// Type returns the element type.
func (t *Tally) Type() vec.DType { return t.pass.Type }

// Len returns the number of elements.
func (t *Tally) Len() int { return t.bytes / t.pass.Type.Size() }

func identityBytes(op vec.Op, dtype vec.DType) []byte {
	switch bits := vec.Identity(op, dtype); dtype.Size() {
	case 1:
		return []byte{byte(bits)}
	case 2:
		return vec.Bytes([]uint16{uint16(bits)})
	case 4:
		return vec.Bytes([]uint32{uint32(bits)})
	default:
		return vec.Bytes([]uint64{bits})
	}
}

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
	t.failure = nil
	for _, s := range t.sites {
		for _, p := range s.partials {
			p.used = false
		}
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
	t.sites = slices.DeleteFunc(t.sites, func(s *site) bool {
		if !unwanted(s) {
			return false
		}
		err = errors.Join(err, s.free())
		t.seats.Store(new([]*seat))
		return true
	})
	return err
}
