package collective

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/internal/fold/fused"
)

type role string

const (
	source      role = "source"
	destination role = "destination"
)

// A checker turns the buffers of one call into regions. It keeps the first fault that it finds,
// after which its results mean nothing.
type checker[T any] struct {
	group *Group
	err   error
}

func (c *checker[T]) fault(r role, m *member, err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s of %v: %w", r, m, err)
	}
}

// takeRegions returns n zero regions, which last until the next call on the group.
func (g *Group) takeRegions(n int) []dev.Region {
	start := len(g.regions)
	g.regions = append(g.regions, make([]dev.Region, n)...)
	return slices.Clip(g.regions[start:])
}

// each takes a buffer for every member.
func (c *checker[T]) each(r role, buffers []device.Buffer[T]) []dev.Region {
	members := c.group.members
	regions := c.group.takeRegions(len(members))
	if c.err == nil && len(buffers) != len(members) {
		c.err = fmt.Errorf("%w: %d %ss for %d members", device.ErrLength, len(buffers), r, len(members))
	}
	for i := 0; c.err == nil && i < len(members); i++ {
		regions[i] = bridge.Region(buffers[i])
		if err := regions[i].Check(); err != nil {
			c.fault(r, members[i], err)
		} else if d := regions[i].Device(); d != members[i].device && dev.Compare(d, members[i].device) != 0 {
			c.fault(r, members[i], fmt.Errorf("%w: it is on %v", device.ErrWrongDevice, d))
		}
	}
	return regions
}

// one takes a buffer on any member, and finds that member.
func (c *checker[T]) one(r role, b device.Buffer[T]) (dev.Region, *member) {
	region, holder := bridge.Region(b), c.group.members[0]
	if c.err != nil {
		return region, holder
	}
	if region.Device() == nil {
		c.err = fmt.Errorf("%s: %w", r, region.Check())
	} else if rank, found := c.group.rankOf(region.Device()); !found {
		c.err = fmt.Errorf("%s: %w: %v is not a member", r, device.ErrWrongDevice, region.Device())
	} else {
		holder = c.group.members[rank]
		c.fault(r, holder, region.Check())
	}
	return region, holder
}

// length requires each region to have so many bytes.
func (c *checker[T]) length(r role, bytes int, regions ...dev.Region) {
	for _, region := range regions {
		if size := elem.Stride[T](); c.err == nil && region.Len() != bytes {
			c.fault(r, c.group.holder(region),
				fmt.Errorf("%w: it has %d elements, not %d", device.ErrLength, region.Len()/size, bytes/size))
		}
	}
}

// block requires sources of one length that divides among the members, and returns the bytes of a share.
func (c *checker[T]) block(srcs []dev.Region) int {
	c.length(source, srcs[0].Len(), srcs...)
	if n := srcs[0].Len() / elem.Stride[T](); n%len(srcs) != 0 {
		c.fault(source, c.group.members[0],
			fmt.Errorf("%w: its %d elements do not divide among %d members", device.ErrLength, n, len(srcs)))
	}
	return srcs[0].Len() / len(srcs)
}

// An access is a job's use of a range of one member's addresses.
type access struct {
	rank   int
	lo, hi uintptr
	role   role
}

// checkJobs refuses stale sources, and a destination that overlaps anything but a source of its own
// job that is exactly the same bytes.
func (g *Group) checkJobs(p plan) error {
	jobs := p.jobs
	if p.footprint != nil {
		jobs = p.footprint
	}
	if len(jobs) == 1 && passesQuickCheck(jobs[0]) {
		return nil
	}
	accesses, err := g.accessesOf(jobs)
	if err != nil {
		return err
	}
	slices.SortFunc(accesses, func(a, b access) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.lo, b.lo)) })
	var read, written uintptr // the furthest ends so far, on one member
	for i, a := range accesses {
		if i > 0 && a.rank != accesses[i-1].rank {
			read, written = 0, 0
		}
		switch {
		case a.role == destination && a.lo < written:
			return fmt.Errorf("%w: two destinations of %v overlap", device.ErrInvalid, g.members[a.rank])
		case a.role == destination && a.lo < read, a.lo < written:
			return fmt.Errorf("%w: a source and a destination of %v overlap, and are not placed for working in place",
				device.ErrInvalid, g.members[a.rank])
		case a.role == destination:
			written = a.hi
		default:
			read = max(read, a.hi)
		}
	}
	return nil
}

// passesQuickCheck compares all pairs of a small job, which is faster than sorting. It assumes that the
// destinations are on distinct members, as they are in a collective of one job.
func passesQuickCheck(j fused.Job) bool {
	const mostPairs = 512
	if len(j.Srcs)*len(j.Dsts) > mostPairs {
		return false
	}
	for i := range j.Srcs {
		src := &j.Srcs[i]
		if src.Stale() {
			return false
		}
		for d := range j.Dsts {
			if src.Overlaps(j.Dsts[d]) && !src.Same(j.Dsts[d]) {
				return false
			}
		}
	}
	return true
}

func (g *Group) accessesOf(jobs []fused.Job) ([]access, error) {
	accesses := g.accesses[:0]
	add := func(r role, region dev.Region) error {
		m := g.holder(region)
		address, err := region.Address()
		if err == nil && r == source && region.Stale() {
			err = ErrStale
		}
		if err != nil {
			return fmt.Errorf("%s of %v: %w", r, m, err)
		}
		accesses = append(accesses, access{m.rank, address, address + uintptr(region.Len()), r})
		return nil
	}
	for _, j := range jobs {
		if j.Bytes() == 0 {
			continue
		}
		for _, src := range j.Srcs {
			if err := add(source, src); err != nil {
				return nil, err
			}
			if slices.ContainsFunc(j.Dsts, src.Same) {
				accesses = accesses[:len(accesses)-1] // the destination stands for both
			}
		}
		for _, dst := range j.Dsts {
			if err := add(destination, dst); err != nil {
				return nil, err
			}
		}
	}
	g.accesses = accesses
	return accesses, nil
}
