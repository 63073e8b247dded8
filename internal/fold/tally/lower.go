package tally

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/exact"
	"github.com/fanfold/fanfold/internal/lanes"
)

// LeastPlanes is the number of digit planes that one float64 can span. A tally that has no room for
// them gets none.
const LeastPlanes = 3

var errNotLowerable = fmt.Errorf("%w: only a sum of float32 or float64 has digits and a rest", dev.ErrInvalid)

// Lowerable reports whether a tally of this kind has digit planes and a rest plane.
func Lowerable(op elem.Op, dtype elem.Type) bool {
	return op == elem.Sum && (dtype == elem.Float32 || dtype == elem.Float64)
}

// Lowered reports whether the tally is a float sum that a kernel has served since the last reset.
func (t *Tally) Lowered() bool { return t.digits != nil && t.served.Load() }

// MostPlanes returns the number of digit planes that the limit allows a tally of n elements.
func (c Config) MostPlanes(n int) int {
	if n == 0 {
		return exact.Planes
	}
	if fit := c.DigitBytes / 8 / n; fit >= LeastPlanes {
		return min(fit, exact.Planes)
	}
	return 0
}

// Serve claims the tally for the lane's run and batch, as Partial does, and allocates no bins.
func (t *Tally) Serve(l *lanes.Lane) error {
	_, err := t.serve(l, &t.binless)
	return err
}

func (t *Tally) serve(l *lanes.Lane, p *plane) (*seat, error) {
	s, err := t.takeSeat(l, p)
	if err == nil && !t.served.Load() { // a store would take the cache line from the other lanes
		t.served.Store(true)
	}
	return s, err
}

// Digits is Partial for one int64 digit plane, whose digits the batch must keep within the bound of
// exact.CarryBit. A plane that would pass the limit, or that the device has no memory for, is not
// granted to the lane until the next reset, and the result counts as inexact.
func (t *Tally) Digits(l *lanes.Lane, plane int) (b dev.Region, granted bool, err error) {
	switch {
	case t.digits == nil:
		return b, false, errNotLowerable
	case plane < 0 || plane >= len(t.digits):
		return b, false, fmt.Errorf("%w: there is no digit plane %d", dev.ErrInvalid, plane)
	}
	s, err := t.serve(l, &t.digits[plane])
	if err != nil || s.partial == nil {
		return b, false, err
	}
	return s.buffer(), true, nil
}

// Rest is Partial for the float64 plane that takes the terms which have no digits.
func (t *Tally) Rest(l *lanes.Lane) (dev.Region, error) {
	if t.rest == nil {
		return dev.Region{}, errNotLowerable
	}
	s, err := t.serve(l, t.rest)
	if err != nil {
		return dev.Region{}, err
	}
	return s.buffer(), nil
}

// Asked returns a bit for each digit plane that was ever asked for, granted or not.
func (t *Tally) Asked() uint64 { return t.asked.Load() }

// grant finds a partial for a seat at a digit plane, or leaves it without for lack of memory.
func (t *Tally) grant(s *seat) error {
	t.asked.Or(s.plane.bit)
	wanted, most := t.granted|s.plane.bit, t.config.MostPlanes(t.Len())
	if bits.OnesCount64(wanted) > most {
		t.refused = true
		return nil
	}
	if err := t.evict(wanted, most-bits.OnesCount64(wanted)); err != nil {
		return err
	}
	err := t.findDigits(s)
	if errors.Is(err, backend.ErrOutOfMemory) {
		if err = t.evict(wanted, 0); err == nil {
			err = t.findDigits(s)
		}
	}
	switch {
	case errors.Is(err, backend.ErrOutOfMemory):
		t.refused = true
	case err != nil:
		return err
	default:
		t.granted = wanted
	}
	return nil
}

// findDigits leaves the device room for a partial of the rest, which a refused plane's terms need.
func (t *Tally) findDigits(s *seat) error {
	d := s.lane.Device()
	if missing := s.plane.siteOf(d).missing(1, s.isolated); missing > 0 {
		free, _, err := d.Memory()
		if err != nil {
			return err
		}
		if missing += t.rest.siteOf(d).missing(1, s.isolated); int64(s.plane.bytes) > free/int64(missing) {
			return backend.ErrOutOfMemory
		}
	}
	return s.findPartial()
}

// evict frees the digit planes that earlier results left behind, all but spare of them.
func (t *Tally) evict(wanted uint64, spare int) (err error) {
	for _, p := range t.stocked {
		if p.kind != carrying || p.bit&wanted != 0 || len(p.sites) == 0 {
			continue
		}
		if spare--; spare < 0 {
			err = errors.Join(err, p.dropSites(everySite))
		}
	}
	return err
}
