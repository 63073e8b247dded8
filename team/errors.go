package team

import (
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/sentinel"
)

// Errors to test for with [errors.Is].
var (
	// ErrFreed means that a reference was used after Free.
	ErrFreed = errors.New("the reference was freed")
	// ErrForeign means that a reference belongs to another team, or is the zero Ref.
	ErrForeign = errors.New("the reference is not of this team")
	// ErrCannotTravel means that a value cannot be sent between the controller and a worker.
	ErrCannotTravel = errors.New("cannot travel between processes")
	// ErrEnded means that a team was used after its controller had returned.
	ErrEnded = errors.New("the team has ended")
)

func init() { sentinel.Register(ErrFreed, ErrForeign, ErrCannotTravel, ErrEnded) }

var errZeroRef = fmt.Errorf("%w: it is the zero Ref; get one from Call, Put or Alloc", ErrForeign)

// errPeerFailed is the outcome of a command that another worker's failure cut short.
var errPeerFailed = errors.New("another worker has failed")

// A WorkerError is a failure of one worker.
type WorkerError struct {
	Worker int
	// Device names the worker's device.
	Device string
	// Step is the registered name of the function that failed, or the name of the command.
	Step string
	// Err is the cause. From another rank only its text arrives, and which error
	// variables of fanfold and of package context it wraps.
	Err error
}

func (e *WorkerError) Error() string {
	return fmt.Sprintf("worker %d (%s): %s: %v", e.Worker, e.Device, e.Step, e.Err)
}

// Unwrap returns the cause.
func (e *WorkerError) Unwrap() error { return e.Err }
