package scheduler

import "github.com/fanfold/fanfold/device"

// Adaptive shares work among the devices with nothing to tune.
func Adaptive(ds []device.Device) WorkScheduler {
	return newBuiltin("Adaptive", ds, nil, func() Policy { return &adaptive{} })
}

type adaptive struct{ static }

func (p *adaptive) Assign(r Request) (Assignment, error) {
	pick, lanes := -1, 0
	for i, d := range r.Devices {
		lanes += d.Lanes
		if d.Idle > 0 && pick < 0 {
			pick = i
		}
	}
	if pick < 0 {
		return Assignment{}, errAllRetired
	}
	size := min(1+r.Offset/lanes, 1<<16)
	if r.Total >= 0 {
		size = min(size, 1+max(0, r.Total-r.Offset)/(2*lanes))
	}
	return Assignment{Device: pick, Size: size}, nil
}
