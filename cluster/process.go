package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/native/mpi"
	"github.com/fanfold/fanfold/internal/ranks/liveness"
)

// process is the state that MPI allows only once in a process.
var process struct {
	sync.Mutex
	lib       atomic.Pointer[mpi.Library]
	world     atomic.Pointer[Comm]
	initErr   error
	timeout   time.Duration // for a silent rank
	finalized atomic.Bool
	unsettled atomic.Bool // MPI_Finalize failed or did not return
}

var started = time.Now()

// Wtime returns the seconds of wall-clock time since this process started. It never runs backwards.
// As with MPI_Wtime, only differences on one rank have meaning.
func Wtime() float64 { return time.Since(started).Seconds() }

// Init returns the communicator of all ranks, the same one on every call. Most programs use [Main] instead.
//
// Under a launcher it loads and initialises MPI, which blocks until all ranks have started, or
// attaches to the MPI that a host program has initialised. It fails if the library cannot be loaded,
// or does not report the ranks that the launcher started. With no launcher it returns rank 0 of 1.
func Init() (*Comm, error) {
	process.Lock()
	defer process.Unlock()
	if process.finalized.Load() {
		return nil, failure("Init", mpi.ErrFinalized)
	}
	if process.world.Load() == nil && process.initErr == nil {
		world, err := openWorld()
		process.world.Store(world)
		process.initErr = failure("Init", err)
	}
	return process.world.Load(), process.initErr
}

func openWorld() (*Comm, error) {
	launch, err := mpi.Detect()
	if err != nil {
		return nil, err
	}
	if launch == nil {
		return Self(), nil
	}
	if process.timeout, err = liveness.Timeout(); err != nil {
		return nil, err
	}
	lib, err := library(launch)
	if err != nil {
		return nil, err
	}
	world, err := borrow(lib, lib.Value(mpi.CommWorld))
	if err != nil {
		return nil, err
	}
	if err := launch.Verify(lib, world.rank, world.size); err != nil {
		return nil, err
	}
	// A host may finalize MPI at any time, or allow no calls beside its own.
	if world.size > 1 && !lib.Hosted {
		liveness.Start(liveness.Config{Library: lib, Rank: world.rank, Size: world.size,
			Checked: func() bool { return !world.unchecked.Load() }, Abort: func(err error) { Abort(1, err) }}, process.timeout)
	}
	return world, nil
}

func library(launch *mpi.Launch) (*mpi.Library, error) {
	if lib := process.lib.Load(); lib != nil {
		return lib, nil
	}
	lib, err := mpi.Open(launch)
	if err != nil {
		return nil, err
	}
	process.lib.Store(lib)
	return lib, nil
}

func borrow(lib *mpi.Library, handle mpi.Handle) (*Comm, error) {
	if c, ok := wrapped.Load(handle); ok {
		return c.(*Comm), nil
	}
	return wrap(lib, handle, true)
}

// FromHandle returns the communicator for a C MPI_Comm (not a Fortran handle) of a host program
// that has initialised MPI. It needs no Init, and does not communicate. The handle stays the host's,
// with its error handler and its messages: use [Comm.Dup] for a communicator apart from the host's
// traffic, and Close the result of FromHandle before the host frees the handle.
func FromHandle(handle uintptr) (*Comm, error) {
	process.Lock()
	defer process.Unlock()
	lib, err := library(nil)
	if err != nil {
		return nil, failure("FromHandle", err)
	}
	if lib.Family == mpi.MPICH {
		handle = uintptr(uint32(handle)) // a C int may arrive sign-extended
	}
	if handle == 0 || handle == lib.Value(mpi.CommNull) {
		return nil, errors.New("cluster: FromHandle: the handle is null")
	}
	c, err := borrow(lib, handle)
	return c, failure("FromHandle", err)
}

// Finalize ends this process's use of MPI, for good. It is a collective on the world: it waits for
// every rank, and fails if another is in a different collective there. After a failure, call [Abort].
// If checking has always been off on the world it waits inside MPI, where the context has no effect.
//
// If a host program initialised MPI, Finalize waits for no rank and leaves MPI running. With no MPI
// it does nothing.
func Finalize(ctx context.Context) error {
	process.Lock()
	defer process.Unlock()
	lib := process.lib.Load()
	if lib == nil || process.finalized.Load() {
		return nil
	}
	// MPI_Finalize would spin while it waits, and could not tell that a rank will never come.
	if world := process.world.Load(); world != nil && !lib.Hosted {
		if err := world.collective(ctx, signature{kind: kindFinalize}, nil, nil); err != nil {
			return err
		}
	}
	if stuckCalls.Load() > 0 {
		return errors.New("cluster: Finalize: a cancelled collective is still blocked inside MPI")
	}
	var limit time.Duration
	if together, err := liveness.Leave(ctx); err != nil {
		return failure("Finalize", err)
	} else if together {
		limit = process.timeout
	}
	liveness.Stop()
	process.finalized.Store(true)
	err := lib.Finalize(limit)
	process.unsettled.Store(err != nil)
	return failure("Finalize", err)
}
