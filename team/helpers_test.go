package team_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/device"
	"github.com/fanfold/fanfold/internal/dev/bridge"
	"github.com/fanfold/fanfold/team"
)

// A form is one way to run a team. Under a launcher every rank runs each test, and the controller's
// checks are made on rank 0.
type form struct {
	world     *cluster.Comm // nil in one process
	devices   string
	workers   int
	transport string
}

func (f form) controls() bool { return f.world == nil || f.world.Rank() == 0 }

func (f form) last() int { return f.workers - 1 }

// groups is the most interesting number of groups that the workers can make.
func (f form) groups() int {
	if f.workers%2 == 0 {
		return 2
	}
	return f.workers
}

func (f form) try(ctx context.Context, controller func(context.Context, *team.Team) error, opts ...team.Option) error {
	return team.Run(ctx, f.world, controller, append([]team.Option{team.Devices(f.devices)}, opts...)...)
}

// run expects the team to succeed.
func (f form) run(t *testing.T, controller func(context.Context, *team.Team), opts ...team.Option) {
	t.Helper()
	if err := f.try(t.Context(), func(ctx context.Context, tm *team.Team) error { controller(ctx, tm); return nil }, opts...); err != nil {
		t.Error(err)
	}
}

// fails expects Run to fail on every rank with the text, and for the controller with the cause too.
func (f form) fails(t *testing.T, cause error, text string, controller func(context.Context, *team.Team), opts ...team.Option) {
	t.Helper()
	_ = f.failure(t, cause, text, controller, opts...)
}

// failure is like fails, and returns the error.
func (f form) failure(t *testing.T, cause error, text string, controller func(context.Context, *team.Team), opts ...team.Option) error {
	t.Helper()
	err := f.try(t.Context(), func(ctx context.Context, tm *team.Team) error { controller(ctx, tm); return nil }, opts...)
	if !f.controls() {
		cause = nil
	}
	wantError(t, err, cause, text)
	return err
}

func wantError(t *testing.T, err, cause error, text string) {
	t.Helper()
	if err == nil || cause != nil && !errors.Is(err, cause) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v\nwant one that wraps %v and says %q", err, cause, text)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %.2000s, want %.2000s", what, fmt.Sprint(got[:min(len(got), 16)]), fmt.Sprint(want[:min(len(want), 16)]))
	}
}

// each returns f of every number below n.
func each[T any](n int, f func(i int) T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = f(i)
	}
	return all
}

type (
	ints    = device.Buffer[int32]
	nothing = struct{}
)

var (
	id   = team.Register0("id", func(_ context.Context, w *team.Worker) (int, error) { return w.ID(), nil })
	add  = team.Register2("add", func(_ context.Context, _ *team.Worker, a, b int) (int, error) { return a + b, nil })
	idle = team.Register0("idle", func(context.Context, *team.Worker) (nothing, error) { return nothing{}, nil })

	// sized allocates lengths[id] elements.
	sized = team.Register1("sized", func(_ context.Context, w *team.Worker, lengths []int) (ints, error) {
		return device.Alloc[int32](w.Device(), lengths[w.ID()])
	})
	usage = team.Register0("usage", func(_ context.Context, w *team.Worker) (int64, error) {
		now, _ := bridge.Device(w.Device()).Usage()
		return now, nil
	})
)

// spread gives each worker its row in a new buffer.
func spread(tm *team.Team, rows [][]int32) team.Ref[ints] {
	b := sized.Call(tm, team.Value(each(len(rows), func(i int) int { return len(rows[i]) })))
	for worker, row := range rows {
		team.Upload(b, worker, row)
	}
	return b
}
