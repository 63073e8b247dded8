package tally

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/fold/fused"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A seat is one lane's access to its partial of one plane. Only that lane writes to it.
type seat struct {
	tally    *Tally
	plane    *plane
	lane     *lanes.Lane
	partial  *partial // nil if the plane has no bins, or was refused to this lane
	isolated bool
	shared   bool

	taken    bool  // by the current attempt
	turn     *turn // held by the current attempt, if shared
	launcher *fused.Launcher

	_ [64]byte // keeps the seats of different cores off one cache line
}

var (
	errNoBatch = fmt.Errorf("%w: a partial exists only for a lane that is running a batch", dev.ErrInvalid)
	errAborted = errors.New("it had taken a partial")
)

// Partial returns the buffer that the lane's current batch accumulates into.
func (t *Tally) Partial(l *lanes.Lane) (dev.Region, error) {
	s, err := t.takeSeat(l, &t.plain)
	if err != nil {
		return dev.Region{}, err
	}
	return s.buffer(), nil
}

// takeSeat returns the lane's seat at p, ready for the current attempt.
func (t *Tally) takeSeat(l *lanes.Lane, p *plane) (*seat, error) {
	s, err := t.seatOf(l, p)
	if err == nil && !s.taken {
		err = s.take()
	}
	return s, err
}

func (t *Tally) seatOf(l *lanes.Lane, p *plane) (*seat, error) {
	if l == nil || l.Run() == nil {
		return nil, errNoBatch
	}
	if t.run.Load() == l.Run() {
		if s := p.findSeat(l); s != nil {
			return s, nil
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.claim(l.Run()); err != nil {
		return nil, err
	}
	if s := p.findSeat(l); s != nil {
		return s, nil
	}
	if !slices.Contains(t.stocked, p) {
		t.stocked = append(t.stocked, p)
	}
	s := &seat{tally: t, plane: p, lane: l, isolated: l.Run().Isolated()}
	var err error
	switch p.kind {
	case merging:
		err = s.findPartial()
	case carrying:
		err = t.grant(s)
	case binless:
	}
	if err != nil {
		return nil, fmt.Errorf("make a partial: %w", err)
	}
	p.addSeat(s)
	return s, nil
}

func (s *seat) findPartial() error {
	site := s.plane.siteOf(s.lane.Device())
	site.short = site.short || s.tally.config.PerDevice
	held := s.tally.heldBeside(s.plane, site.device)
	shared, err := site.provide(s.stream().Watched(), s.lane.Peers(), s.plane.bytes, held, s.isolated)
	if err != nil {
		return err
	}
	if s.shared, s.partial = shared, site.partials[0]; !shared {
		s.partial = site.partials[s.lane.Index()]
	}
	return nil
}

// heldBeside returns the bytes that the planes other than own have on d.
func (t *Tally) heldBeside(own *plane, d *dev.Device) (bytes int64) {
	for _, p := range t.stocked {
		for _, s := range p.sites {
			if p != own && s.device == d {
				bytes += int64(s.buffers()) * int64(p.bytes)
			}
		}
	}
	return bytes
}

func (s *seat) stream() *dev.Stream { return s.lane.Stream() }

func (s *seat) accumulator() dev.Region {
	if s.isolated {
		return s.partial.attempt
	}
	return s.partial.total
}

// buffer returns a slice, which the caller cannot free.
func (s *seat) buffer() dev.Region {
	return s.accumulator().Slice(0, s.plane.bytes)
}

func (s *seat) take() (err error) {
	if s.shared {
		if s.turn, err = takeTurn(s.stream().Watched(), s.lane); err != nil {
			return err
		}
	}
	if err := s.prepare(); err != nil {
		s.leave()
		return err
	}
	s.taken = true
	s.lane.Enlist(s)
	return nil
}

func (s *seat) prepare() error {
	switch {
	case s.partial == nil, s.partial.used && !s.isolated:
		return nil
	case s.partial.used && s.plane.kind == carrying:
		return s.stream().Copy(s.partial.attempt, s.partial.total)
	}
	// The kernel of the merge is loaded now: a failure here costs an attempt, and there the run.
	if s.isolated && s.plane.kind == merging && s.stream().Device().Info().Asynchronous {
		if s.launcher == nil {
			s.launcher = fused.NewLauncher(s.lane.Stream())
		}
		if err := s.launcher.Load(s.plane.pass); err != nil {
			return err
		}
	}
	err := s.stream().Fill(s.accumulator(), s.plane.identity)
	if err == nil && !s.isolated {
		s.partial.used = true
	}
	return err
}

func (s *seat) leave() {
	s.taken = false
	if s.turn != nil {
		s.turn.release()
		s.turn = nil
	}
}

// Commit makes an attempt count.
func (s *seat) Commit(*lanes.Lane) error {
	defer s.leave()
	if !s.isolated || s.partial == nil {
		return nil
	}
	err := s.merge()
	if s.shared { // the next lane has another stream
		err = errors.Join(err, s.stream().Sync(s.stream().Watched()))
	}
	if err != nil {
		s.tally.fail("a batch could not be merged", err)
	}
	return err
}

func (s *seat) merge() error {
	p := s.partial
	if !p.used || s.plane.kind == carrying {
		p.total, p.attempt, p.used = p.attempt, p.total, true
		return nil
	}
	if s.launcher != nil {
		both := [...]dev.Region{p.total, p.attempt}
		return s.launcher.Launch(s.plane.pass, fused.Job{Dsts: both[:1], Srcs: both[:]})
	}
	total, err := p.total.Host()
	attempt, attemptErr := p.attempt.Host()
	if err := errors.Join(err, attemptErr); err != nil {
		return err
	}
	both := [...][]byte{total, attempt}
	s.plane.pass.Run(fused.HostJob{Dsts: both[:1], Srcs: both[:]}, 0, len(total))
	return nil
}

// Abort forgets an isolated attempt. Any other may have half counted.
func (s *seat) Abort(*lanes.Lane) {
	defer s.leave()
	if !s.isolated {
		s.tally.fail("a batch failed", errAborted)
	}
}
