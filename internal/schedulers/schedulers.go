// Package schedulers makes schedulers by the names that job files and benchmarks give them.
package schedulers

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/scheduler"
)

// Adaptive names the scheduler that chooses its own batch sizes. The caller must enforce a limit on them.
const Adaptive = "adaptive"

// defaultBatch is for the schedulers that need a size when the job gives none.
const defaultBatch = 16384

var byName = map[string]func(ds []device.Device, batch int) scheduler.WorkScheduler{
	Adaptive:      func(ds []device.Device, _ int) scheduler.WorkScheduler { return scheduler.Adaptive(ds) },
	"round-robin": scheduler.RoundRobin,
	"simple":      func(ds []device.Device, batch int) scheduler.WorkScheduler { return scheduler.Simple(ds[0], batch) },
	"first-idle": func(ds []device.Device, batch int) scheduler.WorkScheduler {
		quotas := make([]scheduler.Quota, len(ds))
		for i, d := range ds {
			quotas[i] = scheduler.Quota{Device: d, Batch: batch}
			if dev.Of(d).Info().Asynchronous { // fed first, since it works on while the host does
				quotas[i].Priority = 1
			}
		}
		return scheduler.Hybrid(quotas)
	},
}

// Names lists the names that a job file can give.
func Names() []string { return slices.Sorted(maps.Keys(byName)) }

// Resolve returns name, or if that is empty the scheduler that the batch size implies.
func Resolve(name string, batch int) string {
	if batch == 0 {
		return cmp.Or(name, Adaptive)
	}
	return cmp.Or(name, "first-idle")
}

// New makes a scheduler whose name is empty or among [Names].
func New(name string, ds []device.Device, batch int) scheduler.WorkScheduler {
	return byName[Resolve(name, batch)](ds, cmp.Or(batch, defaultBatch))
}
