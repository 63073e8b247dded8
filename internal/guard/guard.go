// Package guard keeps a user's function from crashing or hanging its caller. It turns a panic or
// runtime.Goexit into an error, and recognises the calls that would wait for themselves.
package guard

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/fanfold/fanfold/internal/sentinel"
)

// ErrGoexit is the cause of a Crash that did not panic.
var ErrGoexit = errors.New("runtime.Goexit was called")

func init() { sentinel.Register(ErrGoexit) }

// OwnsProcess is set at the start of the fanfold command, which may be ended as a last resort.
var OwnsProcess bool

// A Crash is a function that did not return.
type Crash struct {
	// Cause wraps the panic's value if that is an error.
	Cause error
	Stack []byte
}

func (c *Crash) Error() string { return fmt.Sprintf("%v\n\n%s", c.Cause, c.Stack) }
func (c *Crash) Unwrap() error { return c.Cause }

// Exiting reports whether the goroutine is ending, which nothing can stop.
func (c *Crash) Exiting() bool { return c.Cause == ErrGoexit } //nolint:errorlint // a panic that wraps it is not an exit

// Caught describes what recover returned in a function that did not return. It must be called
// from the deferred function, while the stack is still that of the crash.
func Caught(recovered any) *Crash {
	crash := &Crash{Cause: ErrGoexit, Stack: debug.Stack()}
	if err, ok := recovered.(error); ok {
		crash.Cause = fmt.Errorf("panic: %w", err)
	} else if recovered != nil {
		crash.Cause = fmt.Errorf("panic: %v", recovered)
	}
	return crash
}

// Join is errors.Join, except that a Crash stays one.
func Join(err, other error) error {
	if crash, ok := err.(*Crash); ok { //nolint:errorlint // a wrapped crash is some other goroutine's
		return &Crash{Cause: errors.Join(crash.Cause, other), Stack: crash.Stack}
	}
	return errors.Join(err, other)
}

// Then calls f and passes its error or Crash to next, on the same goroutine and thread. After a
// Goexit, next runs while the goroutine unwinds, and Then does not return.
func Then(f func() error, next func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = Caught(recover())
		}
		next(err)
	}()
	err = f()
	returned = true
}

// Here calls f and returns its error or panic. A Goexit ends the caller.
func Here(f func() error) (err error) {
	Then(f, func(outcome error) { err = outcome })
	return err
}

// Aside calls f on a new goroutine and waits for it, so that a Goexit is an error too.
func Aside(f func() error) error {
	done := make(chan error, 1)
	go Then(f, func(outcome error) { done <- outcome })
	return <-done
}
