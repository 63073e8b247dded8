package tally

import (
	"context"
	"errors"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/fold/fused"
)

// devicePartials are the partials of one plane on one device.
type devicePartials struct {
	device    *dev.Device
	partials  []*partial // by lane index
	attempts  int        // how many have an attempt buffer; counted here, since only its lane may read a partial in a run
	mustShare bool       // one for each lane did not fit or is not wanted, so no more are added

	// Finish has a stream of its own, because lanes may be closed by then.
	stream   *dev.Stream
	launcher *fused.Launcher
}

// A partial belongs to one batch at a time, and between runs to whoever holds the tally's mutex.
type partial struct {
	total dev.Region
	// attempt is where a batch that may be retried accumulates, until it is committed to total.
	attempt dev.Region
	used    bool // whether total holds anything
}

// ensure readies a partial for each of a device's lanes or, if that would take over half of its
// free memory, one for them to share. It is all or nothing, because a lane that has begun to use a
// partial without a lock cannot be made to share it.
//
// held is what the tally's other planes have on the device. It is taken off the free memory, so that
// all planes together keep to that half, and because the host counts pages as free until they are written.
func (d *devicePartials) ensure(ctx context.Context, lanes, bytes int, held int64, isolated bool) (shared bool, err error) {
	missing := d.missing(lanes, isolated)
	if missing == 0 {
		return false, nil
	}
	if !d.mustShare && lanes > 1 {
		free, _, err := d.device.Memory()
		if err != nil {
			return false, err
		}
		if int64(bytes) <= (free-held)/2/int64(missing) {
			if err := d.grow(ctx, lanes, bytes, isolated); !errors.Is(err, backend.ErrOutOfMemory) {
				return false, err
			}
		}
		d.mustShare = true
	}
	return lanes > 1, d.grow(ctx, 1, bytes, isolated)
}

func (d *devicePartials) buffers() int { return len(d.partials) + d.attempts }

// missing counts the buffers that grow would allocate.
func (d *devicePartials) missing(lanes int, isolated bool) int {
	n := max(lanes-len(d.partials), 0)
	if isolated {
		n += max(lanes-d.attempts, 0)
	}
	return n
}

func (d *devicePartials) grow(ctx context.Context, lanes, bytes int, isolated bool) error {
	fresh := make([]dev.Region, d.missing(lanes, isolated))
	for i := range fresh {
		var err error
		if fresh[i], err = d.device.AllocWithin(ctx, bytes); err != nil {
			return errors.Join(err, free(fresh...))
		}
	}
	for i := range lanes {
		if i == len(d.partials) {
			d.partials, fresh = append(d.partials, &partial{total: fresh[0]}), fresh[1:]
		}
		if isolated && i == d.attempts {
			d.partials[i].attempt, fresh = fresh[0], fresh[1:]
			d.attempts++
		}
	}
	return nil
}

// openStream has the stream watch ctx until sync.
func (d *devicePartials) openStream(ctx context.Context) (err error) {
	if d.stream == nil {
		if d.stream, err = d.device.NewStream(); err != nil {
			return err
		}
		d.launcher = fused.NewLauncher(d.stream)
	}
	d.stream.Watch(ctx)
	return nil
}

func (d *devicePartials) sync(ctx context.Context) error {
	if d.stream == nil {
		return nil
	}
	defer d.stream.Watch(context.Background())
	return d.stream.Sync(ctx)
}

func (d *devicePartials) free() (err error) {
	if d.stream != nil {
		err = errors.Join(d.stream.Close(), d.launcher.Free())
	}
	for _, p := range d.partials {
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
