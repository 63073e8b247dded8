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
			tm.turn <- struct{}{}
			go func() { _, err := number.Fetch(ctx, 0); errs <- err }()
			go func() { _, err := Download(ctx, buffer, 0); errs <- err }()
			synctest.Wait()
			for _, name := range []*registerName{number.name, buffer.name} {
				id, _ := name.giveUp(tm)
				tm.deliver(&command{Kind: kindFree, Target: allWorkers, Dst: id}, false)
			}
			<-tm.turn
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
		r := &room{group: group}
		ctx, cancel := context.WithCancel(t.Context())
		left := make(chan error, 1)
		go func() { left <- laneCircle{r, 0}.do(ctx, c, part{}) }()
		synctest.Wait()
		m, _ := laneCircle{r, 1}.arrive(c, part{})
		cancel()
		synctest.Wait()
		if len(left) > 0 {
			t.Error("a member left while the last to arrive was running the collective")
		}
		close(m.done)
		<-left

		if err := (laneCircle{r, 0}).do(ctx, c, part{}); !errors.Is(err, errReleased) {
			t.Errorf("the member that was cancelled got %v", err)
		}
		if err := (laneCircle{r, 1}).do(ctx, c, part{}); !errors.Is(err, errReleased) {
			t.Errorf("the collective ran after a member had left: %v", err)
		}
	})
}
