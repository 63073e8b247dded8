package guard

import (
	"context"
	"errors"

	"github.com/fanfold/fanfold/internal/dev/backend"
)

// Echoes reports whether err only repeats that ctx has ended, and so is no failure of its own.
func Echoes(ctx context.Context, err error) bool {
	if ctx.Err() == nil || errors.Is(err, backend.ErrLost) {
		return false
	}
	if _, crashed := errors.AsType[*Crash](err); crashed {
		return false
	}
	return errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))
}
