package generator

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
)

// filled is a batch that was read on another goroutine, and what ended the source, if anything.
type filled[T any] struct {
	batch []T
	err   error
}

// detach runs the caller's source on a goroutine of its own, so that Next can return when its
// context ends though the source blocks. It then calls done, with a panic or Goexit as an error.
func detach(source string, run func() error, done func(error)) {
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = abnormalEnd(source, recover())
			}
			done(err)
		}()
		err = run()
		returned = true
	}()
}

func abnormalEnd(source string, panicked any) error {
	switch v := panicked.(type) {
	case nil:
		return fmt.Errorf("generator: the %s called runtime.Goexit", source)
	case error:
		return fmt.Errorf("generator: the %s panicked: %w\n%s", source, notEOF(v), debug.Stack())
	default:
		return fmt.Errorf("generator: the %s panicked: %v\n%s", source, v, debug.Stack())
	}
}

// notEOF keeps a failure that wraps io.EOF from passing for the end of the input.
func notEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New(err.Error())
	}
	return err
}
