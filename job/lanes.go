package job

import (
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/lanes"
	"github.com/fanfold/fanfold/internal/rlimit"
	"github.com/fanfold/fanfold/internal/units"
	"github.com/fanfold/fanfold/pool"
)

// affordableLanes is how many lanes can each keep room for one item.
func (p *plan) affordableLanes() int { return bufferBytes / max(1, p.itemBytes()) }

// affordableDevices leaves out the logical devices that could not have a lane. Each piece of hardware keeps its first.
func (p *plan) affordableDevices(ds []device.Device, warn func(string)) []device.Device {
	kept := ds
	for most := len(ds) - 1; len(kept) > p.affordableLanes() && most > 0; most-- {
		kept = slices.DeleteFunc(slices.Clone(kept), func(d device.Device) bool { return dev.Of(d).Index >= most })
	}
	if len(kept) < len(ds) {
		warn(fmt.Sprintf("using %d of the %d devices: each needs room for an item of %s, and all share %s",
			len(kept), len(ds), units.Bytes(p.itemBytes()), units.Bytes(bufferBytes)))
	}
	return kept
}

// layOutLanes fixes the number of lanes on each device. Large items mean fewer lanes, and so does a limit
// on threads, at which Go's runtime would end the process.
func (p *plan) layOutLanes(ds []device.Device, s Settings, warn func(string)) (opts []pool.Option, total int, err error) {
	if s.Lanes*len(ds) > maxAllLanes {
		return nil, 0, p.errorf(p.lines["lanes"], "lanes: %d on each of %d devices is more than the limit of %d in all", s.Lanes, len(ds), maxAllLanes)
	}
	wanted, err := lanes.Plan(ds, lanes.Config{Inline: s.Sync, Count: s.Lanes})
	if err != nil {
		return nil, 0, err
	}
	counts := map[dev.Handle]int{}
	for _, l := range wanted.Lanes {
		counts[l.Handle()]++
	}
	affordable := min(len(wanted.Lanes), p.affordableLanes())
	if threads, limit := rlimit.Threads(affordable); threads < affordable && !s.Sync {
		if threads < len(ds) {
			return nil, 0, fmt.Errorf("%s leaves room for %s, and there are %d devices: raise it, or use fewer", limit, units.Plural(threads, "lane"), len(ds))
		}
		warn(fmt.Sprintf("%s leaves room for only %d of the %d lanes", limit, threads, affordable))
		affordable = threads
	}
	for _, d := range ds {
		n := max(1, counts[d]*affordable/len(wanted.Lanes))
		opts, total = append(opts, pool.LanesOn(d, n)), total+n
	}
	return opts, total, nil
}
