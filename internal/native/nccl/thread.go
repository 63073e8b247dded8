package nccl

import (
	"runtime"
	"time"

	"github.com/fanfold/fanfold/internal/dev"
	"github.com/fanfold/fanfold/internal/dev/backend"
)

// A thread makes one communicator's calls. NCCL keeps the state of a non-blocking group in the
// storage of the thread that began it, and goes on using it from threads of its own, so that thread
// must neither end nor serve another communicator. It also lets a caller leave a call that blocks.
type thread struct {
	calls   chan func() error
	results chan error
	ended   chan struct{}
	blocked bool           // a call was left behind
	pinner  runtime.Pinner // for the calls to use; it lets go when the thread ends
}

// startThread makes the context of s current on a new thread. NCCL puts back the thread's GPU after
// a call, which on a thread with none would make a context on GPU 0.
func startThread(s *dev.Stream) (*thread, error) {
	// There is room for a call that is left behind, and for the last.
	t := &thread{calls: make(chan func() error, 2), results: make(chan error, 2), ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		runtime.LockOSThread() // for good, so that no goroutine inherits what NCCL leaves
		unbind, err := s.Bind()
		if t.results <- err; err != nil {
			return
		}
		defer unbind() //nolint:errcheck // the thread is ending, and has no caller to tell
		defer t.pinner.Unpin()
		for call := range t.calls {
			t.results <- call()
		}
	}()
	return t, <-t.results
}

// do calls f on the thread. Once cancelled has returned an error for the grace, do leaves f behind
// and returns that error, and only stop may follow.
func (t *thread) do(f, cancelled func() error) error {
	t.calls <- f
	ticker := time.NewTicker(10 * pollInterval)
	defer ticker.Stop()
	for lastLive := time.Now(); ; {
		select {
		case err := <-t.results:
			return err
		case <-ticker.C:
			if why := cancelled(); why == nil {
				lastLive = time.Now()
			} else if time.Since(lastLive) >= backend.Grace() {
				t.blocked = true
				return why
			}
		}
	}
}

// stop makes f the thread's last call, and reports whether it returned within the grace.
func (t *thread) stop(f func() error) (returned bool, err error) {
	t.calls <- f
	close(t.calls)
	if t.blocked {
		return false, nil
	}
	select {
	case <-t.ended:
		return true, <-t.results
	case <-time.After(backend.Grace()):
		return false, nil
	}
}
