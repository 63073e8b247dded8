package team

import (
	"context"
	"fmt"

	"github.com/fanfold/fanfold/internal/dev"
)

// A communicator connects a worker with the others that one partition groups it with.
type communicator interface {
	// do takes part in a collective. After a failure, the member at fault gets the cause and the
	// others errPeerFailed, so that it is reported once.
	do(ctx context.Context, c *command, p bufferPair) error
	// abstain is called in place of do, so that the other members do not wait for this one.
	abstain()
	transport() string
	close() error
}

// A bufferPair is one member's buffers. One that the collective does not use is the zero Region.
type bufferPair struct{ dst, src dev.Region }

// A lengthPair is the lengths of a bufferPair, in elements.
type lengthPair struct{ dst, src int }

func (p bufferPair) lengths(c *command) lengthPair {
	return lengthPair{p.dst.Len() / c.Width, p.src.Len() / c.Width}
}

// buffersFor returns a worker's buffers for a collective, after the checks that it can make alone.
func (w *Worker) buffersFor(c *command) (p bufferPair, err error) {
	s := w.layout.place(c.Partition, w.id)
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
		return p, fmt.Errorf("%w: the destination overlaps the source", dev.ErrInvalid)
	}
	return p, nil
}

func (w *Worker) ownBuffer(id registerID) (dev.Region, error) {
	r := w.registers.region(id)
	if err := r.Check(); err != nil {
		return r, err
	}
	if dev.Compare(r.Device(), w.lane.Device()) != 0 {
		return r, fmt.Errorf("%w: the buffer is on %v", dev.ErrWrongDevice, r.Device())
	}
	return r, nil
}

// checkLengths fails on every member or on none. The first member whose lengths do not fit gets the
// reason, and the others errPeerFailed.
func checkLengths(c *command, all []lengthPair, rank int) error {
	var total lengthPair
	for _, e := range all {
		total = lengthPair{total.dst + e.dst, total.src + e.src}
	}
	for i, e := range all {
		want := neededLengths(c, all, i, total)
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
			return errPeerFailed
		}
		return fmt.Errorf("%w: %s", dev.ErrLength, problem)
	}
	return nil
}

// neededLengths returns the lengths that member i must have, going by the root's or its sender's.
func neededLengths(c *command, all []lengthPair, i int, total lengthPair) lengthPair {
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
		want = lengthPair{n / len(all), n}
	case c.Kind == kindAllGather:
		want = lengthPair{n * len(all), n}
	default:
		want = lengthPair{n, n}
	}
	return want
}
