package team_test

import (
	"context"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/team"
)

func TestNilOptionIsRefused(t *testing.T) {
	err := team.Run(t.Context(), nil, func(context.Context, *team.Team) error { return nil }, team.Devices("cpu"), nil)
	if err == nil || !strings.Contains(err.Error(), "an option is nil") {
		t.Errorf("got %v, want the nil option refused", err)
	}
}
