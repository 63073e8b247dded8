package team

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
)

// These tests stop goroutines at points that a controller cannot choose.

func TestFreeOvertakesAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := Run(t.Context(), nil, func(ctx context.Context, tm *Team) error {
			number, buffer := Put(tm, 7), Alloc[int32](tm, 1)
			errs := make(chan error, 2)
			tm.submitLock <- struct{}{}
			go func() { _, err := number.Fetch(ctx, 0); errs <- err }()
			go func() { _, err := Download(ctx, buffer, 0); errs <- err }()
			synctest.Wait()
			for _, name := range []*registerName{number.name, buffer.name} {
				id, _ := name.consume(tm)
				tm.deliver(&command{Kind: kindFree, Target: allWorkers, Dst: id}, false)
			}
			<-tm.submitLock
			for range 2 {
				if err := <-errs; !errors.Is(err, ErrFreed) {
					t.Errorf("got %v, want ErrFreed", err)
				}
			}
			return nil
		}, Devices("cpu"))
		if err != nil {
			t.Error(err)
		}
	})
}

// A worker that leaves goes on to free its buffers, so no collective may run on them from then on.
func TestNobodyLeavesARunningCollective(t *testing.T) {
	devices, err := device.Open("cpu@2")
	if err != nil {
		t.Fatal(err)
	}
	defer device.CloseAll(devices)
	group, err := collective.NewGroup(devices)
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	c := &command{Kind: kindBroadcast, Width: 1}

	synctest.Test(t, func(t *testing.T) {
		r := &rendezvous{group: group}
		ctx, cancel := context.WithCancel(t.Context())
		left := make(chan error, 1)
		go func() { left <- laneComm{r, 0}.do(ctx, c, bufferPair{}) }()
		synctest.Wait()
		m, _ := laneComm{r, 1}.arrive(c, bufferPair{})
		cancel()
		synctest.Wait()
		if len(left) > 0 {
			t.Error("a member left while the last to arrive was running the collective")
		}
		close(m.done)
		<-left

		if err := (laneComm{r, 0}).do(ctx, c, bufferPair{}); !errors.Is(err, errPeerFailed) {
			t.Errorf("the member that was cancelled got %v", err)
		}
		if err := (laneComm{r, 1}).do(ctx, c, bufferPair{}); !errors.Is(err, errPeerFailed) {
			t.Errorf("the collective ran after a member had left: %v", err)
		}
	})
}
