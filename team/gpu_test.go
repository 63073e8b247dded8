package team_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/fanfold/fanfold/collective"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/internal/testenv/gputest"
	"github.com/fanfold/fanfold/internal/testenv/nccltest"
	"github.com/fanfold/fanfold/internal/testenv/standin"
	"github.com/fanfold/fanfold/team"
)

func TestGPUDataStaysOnTheDevices(t *testing.T) {
	driver := gputest.Standin(t)
	gputest.Require(t, 3)
	form{devices: "cuda:0,cuda:1,cuda:2"}.run(t, func(ctx context.Context, tm *team.Team) {
		a, b := spread(tm, [][]int32{{1}, {2}, {4}}), team.Alloc[int32](tm, 1)
		must(0, tm.Sync(ctx))
		before := driver.Traffic()
		team.AllReduce(tm, collective.Sum, a, a)
		team.SendNext(tm, b, a)
		must(0, tm.Sync(ctx))
		if after := driver.Traffic(); after.Uploaded != before.Uploaded || after.Downloaded != before.Downloaded {
			t.Errorf("collectives went through the host: %+v, then %+v", before, after)
		}
		equal(t, "the sum", must(team.Download(ctx, b, 2)), []int32{7})
	}, team.Groups(3), team.Reproducible())
	if live := driver.Live(); live != (standin.Live{}) {
		t.Errorf("the team left %+v", live)
	}
}

var deviceName = team.Register0("deviceName", func(_ context.Context, w *team.Worker) (string, error) { return w.Device().String(), nil })

func TestGPUsAreTheDefault(t *testing.T) {
	gputest.Standin(t)
	gputest.Require(t, 4)
	form{devices: "auto"}.run(t, func(ctx context.Context, tm *team.Team) {
		equal(t, "devices", must(deviceName.Call(tm).FetchAll(ctx)), []string{"cuda:0", "cuda:1", "cuda:2", "cuda:3"})
	})
}

var lose = team.Register1("lose", func(_ context.Context, w *team.Worker, worker int) (nothing, error) {
	if w.ID() == worker {
		bridge.Device(w.Device()).Lose(errors.New("it fell off the bus"))
	}
	return nothing{}, nil
})

func TestLostDeviceNamesItsWorker(t *testing.T) {
	form{devices: "cpu@3"}.fails(t, device.ErrLost, "worker 1 (cpu#1)", func(_ context.Context, tm *team.Team) {
		b := team.Alloc[int32](tm, 1)
		lose.Call(tm, team.Value(1))
		team.AllReduce(tm, collective.Sum, b, b)
	})
}

func reduceTwice(_ context.Context, tm *team.Team) {
	b := team.Alloc[int32](tm, 100)
	team.AllReduce(tm, collective.Sum, b, b)
	team.AllReduce(tm, collective.Sum, b, b)
}

// The last rank's GPU fails inside a collective, after all ranks have entered it.
func testCopyFails(t *testing.T, f form, entryPoint string) {
	t.Run(entryPoint, func(t *testing.T) {
		if f.world.Rank() == f.last() {
			standin.Control(t).Fail(entryPoint, 1, 1)
		}
		f.fails(t, nil, fmt.Sprintf("worker %d (cuda:0): AllReduce", f.last()), reduceTwice)
	})
}

// The other ranks' kernels wait for the one whose NCCL fails.
func testNCCLFails(t *testing.T, f form) {
	if f.world.Rank() == f.last() {
		nccltest.Standin(t).SetFault(nccltest.FailNow)
	}
	f.fails(t, nil, fmt.Sprintf("worker %d (cuda:%[1]d): AllReduce", f.last()), reduceTwice)
}
