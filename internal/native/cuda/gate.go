package cuda

import (
	"sync"
	"sync/atomic"
)

// Some calls, such as a free, wait for a whole GPU, and may hold a lock that any other call needs. The
// gate is closed while one of those runs, and the calls of a guarded Context then step aside.
var gate struct {
	direct   sync.RWMutex // held for reading by each guarded call that did not
	blockers atomic.Int64

	mu        sync.Mutex
	byContext map[uintptr]int
}

// MayBlock announces calls that may wait for all work in some contexts, until done is called.
func MayBlock(contexts ...uintptr) (done func()) {
	count := func(change int) {
		gate.mu.Lock()
		defer gate.mu.Unlock()
		if gate.byContext == nil {
			gate.byContext = map[uintptr]int{}
		}
		for _, handle := range contexts {
			gate.byContext[handle] += change
		}
		gate.blockers.Add(int64(change))
	}
	count(1)
	gate.direct.Lock()
	defer gate.direct.Unlock() // the calls that were under way have returned
	return func() { count(-1) }
}

// Blocked reports whether any call that MayBlock announced is running.
func Blocked() bool { return gate.blockers.Load() > 0 }

// Blocks reports whether one of them may be waiting for c.
func (c Context) Blocks() bool {
	gate.mu.Lock()
	defer gate.mu.Unlock()
	return gate.byContext[c.Handle] > 0
}

// Guarded returns c with its calls handed to aside whenever [Blocked]. That must make the call on another
// goroutine and return its error, or else leave it behind and return one of its own. Enter and Leave
// are not guarded, and the calls that take text are not for a guarded Context.
func (c Context) Guarded(aside func(call func() error) error) Context {
	c.aside = aside
	return c
}

// passGate reports whether a call can be made directly. If so, leaveGate must follow it.
func passGate() bool {
	if !gate.direct.TryRLock() {
		return false
	}
	if Blocked() {
		leaveGate()
		return false
	}
	return true
}

func leaveGate() { gate.direct.RUnlock() }
