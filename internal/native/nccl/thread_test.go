package nccl_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/native/nccl"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
)

// A pair is a communicator of two ranks, neither on GPU 0.
type pair struct {
	*nccl.Comm
	buffers [2]device.Buffer[byte]
}

func joinPair(ctx context.Context, t *testing.T) (p pair, err error) {
	library := nccltest.Require(t)
	id, err := library.NewID()
	must(t, err)
	var members []nccl.Member
	for rank, spec := range []string{"cuda:1", "cuda:2"} {
		members = append(members, nccl.Member{Rank: rank, Stream: bridge.Stream(streamOn(t, spec))})
		p.buffers[rank], err = device.Alloc[byte](bridge.PublicDevice(members[rank].Stream.Device()), 4)
		must(t, err)
	}
	p.Comm, err = library.Join(ctx, id, 2, members...)
	return p, err
}

func (p pair) send(ctx context.Context) error {
	return p.Run(ctx, func(b *nccl.Batch) {
		b.Send(0, 1, bridge.Region(p.buffers[0]))
		b.Recv(1, 0, bridge.Region(p.buffers[1]))
	})
}

func TestGPUEachCommunicatorHasAThreadWithAContext(t *testing.T) {
	controls := nccltest.Standin(t)
	strays := controls.Strays()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	closed, err := joinPair(t.Context(), t)
	must(t, err)
	aborted, err := joinPair(t.Context(), t)
	must(t, err)
	elsewhere := make(chan error)
	go func() { elsewhere <- errors.Join(closed.send(t.Context()), aborted.send(t.Context()), closed.Close()) }()
	must(t, <-elsewhere)
	controls.SetFault(nccltest.FailNow)
	if aborted.send(t.Context()) == nil {
		t.Error("the fault went unnoticed")
	}
	if n := controls.Strays() - strays; n != 0 {
		t.Errorf("%d calls would have made a context on GPU 0", n)
	}
}

func TestGPUBlockedCallsEndWithTheirContext(t *testing.T) {
	controls := nccltest.Standin(t)
	t.Cleanup(func() { // the GPU stays lost for later tests until the threads that were left behind let go
		for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(time.Millisecond) {
			if ds, err := device.Open("cuda:1,cuda:2"); err == nil {
				must(t, device.CloseAll(ds))
				return
			}
		}
		t.Error("a thread still holds its GPU")
	})
	p, err := joinPair(t.Context(), t)
	must(t, err)
	defer backend.SetGrace(50 * time.Millisecond)()
	controls.SetFault(nccltest.Block)
	defer controls.SetFault(nccltest.None)

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	unjoined, err := joinPair(ctx, t)
	if lost := unjoined.buffers[0].Device().Err(); !errors.Is(err, context.DeadlineExceeded) || lost != nil {
		t.Errorf("Join gave %v, and its GPU %v", err, lost)
	}

	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	err = p.Run(ctx, func(b *nccl.Batch) {
		b.Broadcast(0, 0, bridge.Region(p.buffers[0]), bridge.Region(p.buffers[0]))
		cancel()
	})
	// The launch may yet happen, so the buffers must never be reused.
	if !errors.Is(err, context.Canceled) || !errors.Is(p.buffers[0].Device().Err(), device.ErrLost) {
		t.Errorf("Run gave %v, and its GPU %v", err, p.buffers[0].Device().Err())
	}
	must(t, p.Close())
}

func TestGPUSlowReleaseLosesNoGPU(t *testing.T) {
	controls := nccltest.Standin(t)
	closed, err := joinPair(t.Context(), t)
	must(t, err)
	aborted, err := joinPair(t.Context(), t)
	must(t, err)
	defer backend.SetGrace(300 * time.Millisecond)()
	controls.SetFault(nccltest.SlowRelease)
	defer controls.SetFault(nccltest.None)

	must(t, closed.Close())
	freed := aborted.buffers[0]
	must(t, freed.Free())
	if err := aborted.send(t.Context()); !errors.Is(err, device.ErrFreed) {
		t.Errorf("got %v", err)
	}
	must(t, errors.Join(aborted.buffers[0].Device().Err(), aborted.buffers[1].Device().Err()))
}
