package tally

import (
	"context"
	"errors"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/fold/fused"
)

// A site is what a plane has on one device.
type site struct {
	device   *dev.Device
	partials []*partial // by lane index
	attempts int        // how many of them have an attempt; their fields are not ours to read in a run
	short    bool       // a partial for each lane did not fit, so none is added again

	// Finish has a stream of its own, because lanes may be closed by then.
	stream   *dev.Stream
	launcher *fused.Launcher
}

// A partial belongs to one batch at a time, and between runs to whoever holds the tally's mutex.
type partial struct {
	total dev.Region
	// attempt is where an isolated attempt accumulates, until it is committed to total.
	attempt dev.Region
	used    bool // whether total holds anything
}

// provide readies a partial for each of a device's lanes or, if that would take over half of its
// free memory, one for them to share. It is all or nothing, because a lane that has begun to use a
// partial without a lock cannot be made to share it.
//
// held is what the tally's other planes have on the device. It is taken off the free memory, so that
// the half is one for all planes, and because the host counts pages as free until they are written.
func (s *site) provide(ctx context.Context, lanes, bytes int, held int64, isolated bool) (shared bool, err error) {
	missing := s.missing(lanes, isolated)
	if missing == 0 {
		return false, nil
	}
	if !s.short && lanes > 1 {
		free, _, err := s.device.Memory()
		if err != nil {
			return false, err
		}
		if int64(bytes) <= (free-held)/2/int64(missing) {
			if err := s.grow(ctx, lanes, bytes, isolated); !errors.Is(err, backend.ErrOutOfMemory) {
				return false, err
			}
		}
		s.short = true
	}
	return lanes > 1, s.grow(ctx, 1, bytes, isolated)
}

func (s *site) buffers() int { return len(s.partials) + s.attempts }

// missing counts the buffers that grow would allocate.
func (s *site) missing(lanes int, isolated bool) int {
	n := max(lanes-len(s.partials), 0)
	if isolated {
		n += max(lanes-s.attempts, 0)
	}
	return n
}

func (s *site) grow(ctx context.Context, lanes, bytes int, isolated bool) error {
	fresh := make([]dev.Region, s.missing(lanes, isolated))
	for i := range fresh {
		var err error
		if fresh[i], err = s.device.AllocWithin(ctx, bytes); err != nil {
			return errors.Join(err, free(fresh...))
		}
	}
	for i := range lanes {
		if i == len(s.partials) {
			s.partials, fresh = append(s.partials, &partial{total: fresh[0]}), fresh[1:]
		}
		if isolated && i == s.attempts {
			s.partials[i].attempt, fresh = fresh[0], fresh[1:]
			s.attempts++
		}
	}
	return nil
}

// openStream has the stream watch ctx until drain.
func (s *site) openStream(ctx context.Context) (err error) {
	if s.stream == nil {
		if s.stream, err = s.device.NewStream(); err != nil {
			return err
		}
		s.launcher = fused.NewLauncher(s.stream)
	}
	s.stream.Watch(ctx)
	return nil
}

func (s *site) free() (err error) {
	if s.stream != nil {
		err = errors.Join(s.stream.Close(), s.launcher.Free())
	}
	for _, p := range s.partials {
		err = errors.Join(err, free(p.total, p.attempt))
	}
	return err
}

// free skips the regions that were never allocated.
func free(regions ...dev.Region) (err error) {
	for _, r := range regions {
		if r.Device() != nil {
			err = errors.Join(err, r.Free())
		}
	}
	return err
}
