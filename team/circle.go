package team

import (
	"context"
	"fmt"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
)

// A circle is a worker's connection to those that it does the collectives of one span with.
type circle interface {
	// do takes part in a collective. Of the members that a failure stops, the one that it is due to
	// gets it, and the others errReleased.
	do(ctx context.Context, c *command, p part) error
	// excuse tells the members, if they would otherwise wait, that this one stays away.
	excuse()
	transport() string
	close() error
}

// A part is one member's buffers. One that the collective does not use is the zero Region.
type part struct{ dst, src dev.Region }

// An extent is the lengths of a part, in elements.
type extent struct{ dst, src int }

func (p part) extent(c *command) extent { return extent{p.dst.Len() / c.Width, p.src.Len() / c.Width} }

// partIn returns a worker's buffers for a collective, after the checks that it can make alone.
func (w *Worker) partIn(c *command) (p part, err error) {
	s := w.layout.seat(c.Span, w.id)
	usesDst, usesSrc := true, true
	switch c.Kind {
	case kindReduce, kindGather:
		usesDst = s.rank == c.Root
	case kindScatter:
		usesSrc = s.rank == c.Root
	case kindSendNext:
		usesDst, usesSrc = s.rank > 0, s.rank < s.size-1
	}
	if usesSrc {
		if p.src, err = w.ownBuffer(c.Src); err != nil {
			return p, fmt.Errorf("source: %w", err)
		}
	}
	if usesDst {
		if p.dst, err = w.ownBuffer(c.Dst); err != nil {
			return p, fmt.Errorf("destination: %w", err)
		}
	}
	inPlace := p.dst.Same(p.src) && (c.Kind == kindAllReduce || c.Kind == kindReduce || c.Kind == kindBroadcast)
	if p.dst.Overlaps(p.src) && !inPlace {
		return p, fmt.Errorf("%w: the destination overlaps the source", device.ErrInvalid)
	}
	return p, nil
}

func (w *Worker) ownBuffer(id registerID) (dev.Region, error) {
	r := w.registers.region(id)
	if err := r.Check(); err != nil {
		return r, err
	}
	if dev.Compare(r.Device(), bridge.Device(w.Device())) != 0 {
		return r, fmt.Errorf("%w: the buffer is on %v", device.ErrWrongDevice, r.Device())
	}
	return r, nil
}

// checkExtents gives the member of the given rank its share of a verdict that all members reach
// alike: nil, errReleased, or for the first member whose lengths do not fit, why not.
func checkExtents(c *command, all []extent, rank int) error {
	var total extent
	for _, e := range all {
		total = extent{total.dst + e.dst, total.src + e.src}
	}
	for i, e := range all {
		want := wanted(c, all, i, total)
		var problem string
		switch {
		case e.src != want.src:
			problem = fmt.Sprintf("the source has %d elements, and needs %d", e.src, want.src)
		case (c.Kind == kindReduceScatter || c.Kind == kindAllToAll) && e.src%len(all) != 0:
			problem = fmt.Sprintf("the source has %d elements, which make no %d equal blocks", e.src, len(all))
		case e.dst != want.dst:
			problem = fmt.Sprintf("the destination has %d elements, and needs %d", e.dst, want.dst)
		default:
			continue
		}
		if i != rank {
			return errReleased
		}
		return fmt.Errorf("%w: %s", device.ErrLength, problem)
	}
	return nil
}

// wanted returns the lengths that member i must have, going by the root's or its sender's.
func wanted(c *command, all []extent, i int, total extent) extent {
	n, want := all[c.Root].src, all[i]
	switch {
	case c.Kind == kindGather && i == c.Root:
		want.dst = total.src
	case c.Kind == kindScatter && i == c.Root:
		want.src = total.dst
	case c.Kind == kindSendNext && i > 0:
		want.dst = all[i-1].src
	case c.Kind == kindGather || c.Kind == kindScatter || c.Kind == kindSendNext:
	case c.Kind == kindReduce && i != c.Root:
		want.src = n
	case c.Kind == kindReduceScatter:
		want = extent{n / len(all), n}
	case c.Kind == kindAllGather:
		want = extent{n * len(all), n}
	default:
		want = extent{n, n}
	}
	return want
}
