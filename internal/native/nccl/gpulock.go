package nccl

import (
	"context"
	"slices"
	"sync"
)

// gpuLocks holds a chan struct{} of capacity one for each GPU's ordinal.
var gpuLocks sync.Map

// lockGPUs lets one communicator at a time use a GPU. Two whose kernels reached two GPUs in
// opposite orders could each wait for the other for ever.
func lockGPUs(ctx context.Context, members []Member) (unlock func(), err error) {
	ordinals := make([]int, len(members))
	for i, m := range members {
		ordinals[i] = m.Stream.Device().Ordinal
	}
	slices.Sort(ordinals)
	var held []chan struct{}
	unlock = func() {
		for _, lock := range held {
			<-lock
		}
	}
	for _, ordinal := range slices.Compact(ordinals) {
		entry, _ := gpuLocks.LoadOrStore(ordinal, make(chan struct{}, 1))
		select {
		case entry.(chan struct{}) <- struct{}{}:
			held = append(held, entry.(chan struct{}))
		case <-ctx.Done():
			unlock()
			return nil, context.Cause(ctx)
		}
	}
	return unlock, nil
}
