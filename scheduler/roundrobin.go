package scheduler

import "github.com/fanfold/fanfold/device"

// RoundRobin deals batches of a fixed size to the devices in turn, however busy they are, starting
// each run at the first. The turns of a retired device are shared among the others.
func RoundRobin(ds []device.Device, batch int) WorkScheduler {
	return newBuiltin("RoundRobin", ds, checkBatch(batch), func() Policy { return &roundRobin{batch: batch} })
}

type roundRobin struct {
	static
	batch int
}

func (p *roundRobin) Assign(r Request) (Assignment, error) {
	turn := r.Batch % len(r.Devices)
	if r.Devices[turn].Retired {
		if turn = substitute(r.Devices, r.Batch/len(r.Devices)+turn); turn < 0 {
			return Assignment{}, errAllRetired
		}
	}
	return Assignment{Device: turn, Size: p.batch, Placement: Queued}, nil
}

// substitute counts k devices on among those in service, wrapping around. It is -1 if none is.
func substitute(ds []DeviceState, k int) int {
	live := 0
	for _, d := range ds {
		if !d.Retired {
			live++
		}
	}
	for i, d := range ds {
		if !d.Retired {
			if k%live == 0 {
				return i
			}
			k--
		}
	}
	return -1
}
