package tally

import (
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/devcore"
	"github.com/fanfold/fanfold/internal/devhook"
	"github.com/fanfold/fanfold/internal/fused"
	"github.com/fanfold/fanfold/internal/lanes"
)

// A seat is one lane's access to its partial. Only that lane writes to it.
type seat struct {
	tally    *Tally
	lane     *lanes.Lane
	partial  *partial
	isolated bool
	shared   bool

	taken    bool  // by the current attempt
	turn     *turn // held by the current attempt, if shared
	launcher *fused.Launcher

	_ [64]byte // keeps the seats of different cores off one cache line
}

var (
	errNoBatch = fmt.Errorf("%w: a partial exists only for a lane that is running a batch", device.ErrInvalid)
	errAborted = errors.New("it had taken a partial")
)

// Partial returns the buffer that the lane's current batch accumulates into.
func (t *Tally) Partial(l *lanes.Lane) (device.Buffer[byte], error) {
	s, err := t.seatOf(l)
	if err == nil && !s.taken {
		err = s.take()
	}
	if err != nil {
		return device.Buffer[byte]{}, err
	}
	// A slice cannot be freed by the caller.
	return devhook.Typed[byte](s.accumulator().Slice(0, t.bytes)), nil
}

func (t *Tally) seatOf(l *lanes.Lane) (*seat, error) {
	if l == nil || l.Run() == nil {
		return nil, errNoBatch
	}
	if t.run.Load() == l.Run() {
		if s := t.findSeat(l); s != nil {
			return s, nil
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.claim(l.Run()); err != nil {
		return nil, err
	}
	if s := t.findSeat(l); s != nil {
		return s, nil
	}
	return t.addSeat(l)
}

func (t *Tally) findSeat(l *lanes.Lane) *seat {
	if seats := *t.seats.Load(); l.ID() < len(seats) {
		if s := seats[l.ID()]; s != nil && s.lane == l && s.isolated == l.Run().Isolated() {
			return s
		}
	}
	return nil
}

func (t *Tally) addSeat(l *lanes.Lane) (*seat, error) {
	s := &seat{tally: t, lane: l, isolated: l.Run().Isolated()}
	site := t.siteOf(l.Device())
	site.short = site.short || t.config.PerDevice
	var err error
	if s.shared, err = site.provide(s.stream().Watched(), l.Peers(), t.bytes, s.isolated); err != nil {
		return nil, fmt.Errorf("make a partial: %w", err)
	}
	if s.partial = site.partials[0]; !s.shared {
		s.partial = site.partials[l.Index()]
	}
	old := *t.seats.Load()
	seats := make([]*seat, max(len(old), l.ID()+1))
	copy(seats, old)
	seats[l.ID()] = s
	t.seats.Store(&seats)
	return s, nil
}

func (s *seat) stream() *devcore.Stream { return (*devcore.Stream)(s.lane.Stream()) }

func (s *seat) accumulator() devcore.Region {
	if s.isolated {
		return s.partial.attempt
	}
	return s.partial.total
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
	if !s.isolated && s.partial.used {
		return nil
	}
	// The kernel of the merge is loaded now: a failure here costs an attempt, and there the run.
	if s.isolated && s.stream().Device().GPU {
		if s.launcher == nil {
			s.launcher = fused.NewLauncher(s.lane.Stream())
		}
		if err := s.launcher.Load(s.tally.pass); err != nil {
			return err
		}
	}
	err := s.stream().Fill(s.accumulator(), s.tally.identity)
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
	if !s.isolated {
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
	if !p.used {
		p.total, p.attempt, p.used = p.attempt, p.total, true
		return nil
	}
	if s.launcher != nil {
		both := [...]devcore.Region{p.total, p.attempt}
		return s.launcher.Launch(s.tally.pass, fused.Job{Dsts: both[:1], Srcs: both[:]})
	}
	total, err := p.total.Host()
	attempt, attemptErr := p.attempt.Host()
	if err := errors.Join(err, attemptErr); err != nil {
		return err
	}
	both := [...][]byte{total, attempt}
	s.tally.pass.Run(fused.HostJob{Dsts: both[:1], Srcs: both[:]}, 0, len(total))
	return nil
}

// Abort forgets an isolated attempt. Any other may have half counted.
func (s *seat) Abort(*lanes.Lane) {
	defer s.leave()
	if !s.isolated {
		s.tally.fail("a batch failed", errAborted)
	}
}
