package distribute

import (
	"context"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/ranks/nodeshare"
)

// Devices is a collective that opens this rank's share of the devices that spec names, as for
// [device.Open]. If it fails on one rank, it fails on all.
//
// The ranks of a node get its GPUs by local rank: several each if there are enough, and otherwise
// one that neighbours share. Cores that several ranks may run on are divided among them by lowering
// GOMAXPROCS, for the rest of the process, unless the environment sets that variable. A rank keeps
// all the GPUs and cores that the launcher has given to it alone.
func Devices(ctx context.Context, world *cluster.Comm, spec string) ([]device.Device, error) {
	if world == nil {
		return nil, errNilComm
	}
	if world.Size() == 1 {
		return device.Open(spec)
	}
	if err := nodeshare.DivideCores(ctx, world); err != nil {
		return nil, err
	}
	return nodeshare.Open(ctx, world, spec)
}
