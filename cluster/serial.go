package cluster

import (
	"math/rand/v2"
	"sync"
	"time"
)

// Below MPI_THREAD_MULTIPLE a blocking call keeps every other goroutine out of MPI, so two ranks that
// entered the blocking calls of two communicators in opposite orders would wait for each other for
// ever. A collective therefore first takes this lock on all its ranks, or on none.
var blocking sync.Mutex

// reserve returns once every rank may make a blocking call. If held is true, the caller must unlock
// blocking after its call.
func (r *round) reserve() (held bool, err error) {
	serial := r.comm.lib.Serial()
	for backoff := 100 * time.Microsecond; ; backoff = min(2*backoff, 50*time.Millisecond) {
		held = serial && blocking.TryLock()
		r.busy[0] = oneIf(serial && !held)
		err := r.vote(r.busy[:])
		if err == nil && r.busy[0] == 0 {
			return held, nil
		}
		if held {
			blocking.Unlock()
		}
		if err != nil {
			return false, notAbandoned(err)
		}
		time.Sleep(rand.N(backoff))
	}
}
