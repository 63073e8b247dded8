package dispatcher

import (
	"slices"

	"github.com/fanfold/fanfold/internal/guard"
)

// Recoverable marks err as one that trying again may cure, by [Retry] or by the caller, say with
// a smaller time step. It returns nil for nil.
func Recoverable(err error) error {
	if err == nil {
		return nil
	}
	return &recoverable{err}
}

type recoverable struct{ error }

func (r *recoverable) Unwrap() error { return r.error }

// IsRecoverable reports whether every failure in err was marked [Recoverable] or missed its
// [BatchTimeout]. One other error, panic or cancellation makes it false, and so does nil.
func IsRecoverable(err error) bool {
	switch e := err.(type) { //nolint:errorlint // errors.As finds any, and this needs all
	case *recoverable:
		return true
	case *guard.Crash:
		return false
	case *sealed:
		return IsRecoverable(e.error)
	case *BatchError:
		return e.Stack == nil && IsRecoverable(e.Err)
	case interface{ Unwrap() error }:
		return IsRecoverable(e.Unwrap())
	case interface{ Unwrap() []error }:
		all := e.Unwrap()
		return len(all) > 0 && !slices.ContainsFunc(all, func(err error) bool { return !IsRecoverable(err) })
	}
	return false
}
