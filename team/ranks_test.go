package team_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/dev/backend"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
	"github.com/fanfold/fanfold/team"
)

func registerExtra[T any]() {
	team.Register0("extra", func(context.Context, *team.Worker) (v T, err error) { return v, nil })
}

func testRanksDisagree(t *testing.T, f form) {
	for _, c := range []struct {
		onRoot, elsewhere func()
		text              string
	}{
		{registerExtra[int], func() {}, `"extra" is registered on rank 0 but not`},
		{func() {}, registerExtra[int], `"extra" is registered on this rank but not`},
		{registerExtra[int], registerExtra[string], "(string, error), but on rank 0"},
	} {
		if f.controls() {
			c.onRoot()
		} else {
			c.elsewhere()
		}
		f.fails(t, nil, c.text, nil)
		team.Unregister("extra")
	}
	f.fails(t, nil, "options differ", nil, team.Groups(f.world.Rank()+1))
}

func testContextEndsOnOneRank(t *testing.T, f form) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if f.world.Rank() == f.last() {
		time.AfterFunc(10*time.Millisecond, cancel)
	}
	err := f.try(ctx, func(ctx context.Context, tm *team.Team) error { occupy(tm); return tm.Sync(ctx) })
	wantError(t, err, nil, fmt.Sprintf("worker %d (cpu): Run: context canceled", f.last()))
}

var (
	die = team.Register0("die", func(_ context.Context, w *team.Worker) (nothing, error) {
		if w.ID() == 1 {
			return nothing{}, must(os.FindProcess(os.Getpid())).Kill()
		}
		return nothing{}, nil
	})
	freeze = team.Register0("freeze", func(_ context.Context, w *team.Worker) (nothing, error) {
		if w.ID() == 1 {
			time.Sleep(time.Hour)
		}
		return nothing{}, nil
	})
)

// The launch itself fails the test if any rank is left running.
func TestJobEnds(t *testing.T) {
	t.Parallel()
	mpitest.Program(func() {
		defer backend.SetGrace(50 * time.Millisecond)()
		cluster.Main(context.Background(), func(ctx context.Context, world *cluster.Comm) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return team.Run(ctx, world, func(ctx context.Context, tm *team.Team) error {
				b := team.Alloc[int32](tm, 1)
				switch os.Getenv("ENDING") {
				case "worker killed":
					die.Call(tm)
				case "controller killed":
					occupy(tm)
					return must(os.FindProcess(os.Getpid())).Kill()
				case "worker frozen":
					must(0, tm.Sync(ctx))
					freeze.Call(tm)
					time.AfterFunc(300*time.Millisecond, cancel)
				}
				team.Broadcast(tm, b, 0)
				return tm.Sync(ctx)
			}, team.Devices("cpu"))
		})
		fmt.Println("finished")
	})
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		for ending, text := range map[string]string{"worker killed": "", "controller killed": "", "worker frozen": "context canceled"} {
			t.Run(ending, func(t *testing.T) {
				t.Parallel()
				if r := l.Launch(t, 3, "ENDING="+ending); r.Code == 0 || !strings.Contains(r.Output, text) || strings.Contains(r.Output, "finished") {
					t.Errorf("the job ended with code %d:\n%s", r.Code, r.Output)
				}
			})
		}
	})
}
