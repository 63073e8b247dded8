package trial

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/scheduler"
)

// Adaptive is the scheduler for which a batch size is only an upper bound, which its user applies.
const Adaptive = "adaptive"

// defaultBatch is for the schedulers that need a size when the job gives none.
const defaultBatch = 16384

var schedulers = map[string]func(ds []device.Device, batch int) scheduler.WorkScheduler{
	Adaptive:      func(ds []device.Device, _ int) scheduler.WorkScheduler { return scheduler.Adaptive(ds) },
	"round-robin": scheduler.RoundRobin,
	"simple":      func(ds []device.Device, batch int) scheduler.WorkScheduler { return scheduler.Simple(ds[0], batch) },
	"first-idle": func(ds []device.Device, batch int) scheduler.WorkScheduler {
		quotas := make([]scheduler.Quota, len(ds))
		for i, d := range ds {
			quotas[i] = scheduler.Quota{Device: d, Batch: batch}
			if d.Kind() != device.CPU {
				quotas[i].Priority = 1
			}
		}
		return scheduler.Hybrid(quotas)
	},
}

// Schedulers lists the names that a job file can give.
func Schedulers() []string { return slices.Sorted(maps.Keys(schedulers)) }

// SchedulerName returns name, or if that is empty the scheduler that the batch size implies.
func SchedulerName(name string, batch int) string {
	if batch == 0 {
		return cmp.Or(name, Adaptive)
	}
	return cmp.Or(name, "first-idle")
}

// NewScheduler makes a scheduler whose name is empty or among [Schedulers].
func NewScheduler(name string, ds []device.Device, batch int) scheduler.WorkScheduler {
	return schedulers[SchedulerName(name, batch)](ds, cmp.Or(batch, defaultBatch))
}
