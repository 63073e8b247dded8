package selftest

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
)

func TestALateCheckNeitherPassesNorSkips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, err := range []error{nil, lack{errors.New("no compiler")}} {
			s := &suite{Sizes: Full}
			c := s.attempt(t.Context(), "late", "cpu", func(f *fixture) { <-f.ctx.Done(); f.err = err })
			if c.Status != Failed || !strings.Contains(c.Detail, "no answer in 2m") || s.stuck != nil {
				t.Errorf("after %v: %+v, and stuck: %v", err, c, s.stuck)
			}
		}
	})
}
