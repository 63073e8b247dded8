package spread

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/devhook"
	"github.com/fanfold/fanfold/internal/ranklink"
	"github.com/fanfold/fanfold/internal/tally"
)

// A fuser is the link over which a group combines partials, and the device at this rank's end.
type fuser struct {
	link   *ranklink.Link
	stream *device.Stream
	host   []device.Device // opened for a link through MPI
}

// Fuse is a collective that combines the partials of t on every rank into every rank's dst, and
// resets t. If invalid is not nil on some rank, it fails on all.
func (g *Group) Fuse(ctx context.Context, t *tally.Tally, dst []byte, invalid error) error {
	patient, leave, err := g.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	shape := []int{0, 0, 0}
	if invalid == nil {
		shape = []int{int(t.Op()), int(t.Type()), t.Len()}
		if size := t.Type().Size(); len(dst) != t.Len()*size {
			invalid = fmt.Errorf("%w: the reducer has %d elements and the destination %d", device.ErrLength, t.Len(), len(dst)/size)
		} else if ctx.Err() != nil {
			invalid = cancellation(ctx)
		}
	}
	unlinked := g.link == nil || g.stream.Device().Err() != nil
	least, most, err := g.begin(patient, invalid, append([]int{int(fuse), flag(unlinked)}, shape...)...)
	switch {
	case err != nil:
		return err
	case least[0] != most[0]:
		return errCallsDiffer
	case !slices.Equal(least[2:], most[2:]):
		return fmt.Errorf("%w: their reducers differ in operator, type or length", cluster.ErrMismatch)
	case most[1] != 0:
		if err := g.connect(patient); err != nil {
			return err
		}
	}

	sum, err := device.Alloc[byte](g.stream.Device(), len(dst))
	if err == nil {
		defer sum.Free() //nolint:errcheck // the result does not depend on it
		err = t.FinishOn(ctx, sum)
	}
	if _, _, err := g.begin(patient, err); err != nil {
		return err
	}
	err = g.link.AllReduce(patient, t.Op(), t.Type(), devhook.Region(sum), devhook.Region(sum))
	if err == nil {
		g.stream.Watch(patient)
		err = errors.Join(device.Download(g.stream, dst, sum), g.stream.Sync(patient))
	}
	if _, _, err = g.begin(patient, err); err != nil {
		_ = g.close() // err is the cause; the next call makes a new link
	}
	return err
}

// Transport returns "nccl" or "mpi" once Fuse has succeeded.
func (g *Group) Transport() string { return g.link.Transport() }

// connect links the ranks' first GPUs if NCCL can join them, and otherwise their hosts.
func (g *Group) connect(ctx context.Context) (err error) {
	_ = g.close() // its device may be lost
	if g.host, err = device.Open("cpu"); err != nil {
		return err
	}
	end := g.host[0]
	if i := slices.IndexFunc(g.devices, func(d device.Device) bool { return d.Kind() == device.CUDA && d.Err() == nil }); i >= 0 {
		end = g.devices[i]
	}
	link, err := ranklink.Open(ctx, g.comm, end, ranklink.Options{})
	if err == nil && link.Transport() != "nccl" {
		_ = link.Close() // it was never used
		end = g.host[0]
		link, err = ranklink.Open(ctx, g.comm, end, ranklink.Options{})
	}
	if err == nil {
		g.link = link
		g.stream, err = end.NewStream()
		_, _, err = g.begin(ctx, err)
	}
	if err != nil {
		_ = g.close() // err is the cause
	}
	return err
}

func (f *fuser) close() (err error) {
	if f.link != nil {
		err = f.link.Close()
	}
	if f.stream != nil && f.stream.Device().Err() == nil {
		err = errors.Join(err, f.stream.Close())
	}
	err = errors.Join(err, device.CloseAll(f.host))
	*f = fuser{}
	return err
}
