package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fanfold/fanfold/device"
)

// Partitioned gives the first counts[0] items of every run to ds[0], the next counts[1] to ds[1],
// and so on, in batches of at most batch items. Work never moves, so the state of an item can stay
// on its device from run to run.
//
// A run fails if it needs a retired device, or if the counts do not add up to its total. Only a
// generator that knows its total can be caught with too few items.
func Partitioned(ds []device.Device, counts []int, batch int) WorkScheduler {
	ends, err := partitionEnds(ds, counts)
	devices := slices.Clone(ds)
	return newBuiltin("Partitioned", ds, errors.Join(err, checkBatch(batch)), func() Policy {
		return &partitioned{devices: devices, ends: ends, batch: batch}
	})
}

func partitionEnds(ds []device.Device, counts []int) ([]int, error) {
	if len(counts) != len(ds) {
		return nil, fmt.Errorf("%d counts for %d devices", len(counts), len(ds))
	}
	ends, sum := make([]int, len(counts)), 0
	for i, n := range counts {
		if n < 0 {
			return nil, fmt.Errorf("the count for %v is %d, want at least 0", ds[i], n)
		}
		if sum += n; sum < 0 {
			return nil, errors.New("the sum of the counts overflows an int")
		}
		ends[i] = sum
	}
	return ends, nil
}

type partitioned struct {
	static
	devices []device.Device
	ends    []int // the offset at which each device's items end
	batch   int
}

func (p *partitioned) Assign(r Request) (Assignment, error) {
	sum := p.ends[len(p.ends)-1]
	if r.Total >= 0 && r.Total != sum {
		return Assignment{}, fmt.Errorf("scheduler: Partitioned: the counts add up to %d, but the run has %d items", sum, r.Total)
	}
	if r.Offset >= sum {
		return Assignment{}, fmt.Errorf("scheduler: Partitioned: the counts add up to %d, but the run has more items", sum)
	}
	owner, _ := slices.BinarySearch(p.ends, r.Offset+1)
	if r.Devices[owner].Retired {
		return Assignment{}, fmt.Errorf("scheduler: Partitioned: %v is retired, and items [%d, %d) cannot move",
			p.devices[owner], r.Offset, p.ends[owner])
	}
	span := p.ends[owner] - r.Offset
	return Assignment{Device: owner, Size: min(p.batch, span), Placement: Pinned, Span: span}, nil
}
