package team_test

import (
	"context"
	"testing"

	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/team"
)

func TestBadRegistrations(t *testing.T) {
	f := func(context.Context, *team.Worker) (int, error) { return 0, nil }
	wantError(t, guard.Here(func() error { team.Register0("id", f); return nil }), nil, `"id" is registered twice`)
	wantError(t, guard.Here(func() error { team.Register0("", f); return nil }), nil, "both a name and a function")
	wantError(t, guard.Here(func() error { team.Register0[int]("none", nil); return nil }), nil, "both a name and a function")

	defer team.Unregister("late")
	form{devices: "cpu"}.fails(t, nil, "not registered before Run", func(_ context.Context, tm *team.Team) {
		team.Register0("late", f).Call(tm)
	})
}
