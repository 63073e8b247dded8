// Package hostpool spreads large copies and reductions over the host's cores.
//
// The caller always works too and helpers join only if they are idle, so calls never wait for
// each other and may nest.
package hostpool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/ants/v2"
)

var shared struct {
	sync.Mutex
	users   int
	helpers *ants.PoolWithFuncGeneric[*job] // started by the first job that wants help
}

// Retain keeps the helpers alive between calls, without starting any. Every open device does so.
func Retain() {
	shared.Lock()
	defer shared.Unlock()
	shared.users++
}

// Release undoes one Retain. The last one stops the helpers and waits for them.
func Release() {
	shared.Lock()
	defer shared.Unlock()
	if shared.users--; shared.users == 0 && shared.helpers != nil {
		_ = shared.helpers.ReleaseTimeout(time.Minute) // all are idle: a running job is a user
		shared.helpers = nil
	}
}

func retainHelpers() *ants.PoolWithFuncGeneric[*job] {
	shared.Lock()
	defer shared.Unlock()
	shared.users++
	if shared.helpers == nil {
		// Only a nil function or contradictory options make this fail.
		shared.helpers, _ = ants.NewPoolWithFuncGeneric(runtime.GOMAXPROCS(0), (*job).help,
			ants.WithNonblocking(true), ants.WithDisablePurge(true))
	}
	return shared.helpers
}

// For calls f(0) to f(n-1), in any order and on up to GOMAXPROCS goroutines, and returns when all
// have. A panic in f is raised again on the caller.
func For(n int, f func(i int)) { ForOn(runtime.GOMAXPROCS(0), n, f) }

// ForOn is like For on at most the given number of goroutines, the caller included.
func ForOn(workers, n int, f func(i int)) {
	if min(workers, n) <= 1 {
		for i := range n {
			f(i)
		}
		return
	}
	j := jobs.Get().(*job)
	j.f = f
	j.run(workers, n)
}

// copyPiece is large enough that waking a helper costs a fraction of copying it.
const copyPiece = 512 << 10

// Copy is the built-in copy for slices of one length that do not overlap. It does not allocate.
func Copy(dst, src []byte) {
	if len(src) < 2*copyPiece {
		copy(dst, src)
		return
	}
	j := jobs.Get().(*job)
	j.dst, j.src = dst, src
	j.run(runtime.GOMAXPROCS(0), (len(src)+copyPiece-1)/copyPiece)
}

// A job is either calls of f or pieces of a copy.
type job struct {
	f        func(int)
	dst, src []byte

	n        int64
	next     atomic.Int64
	helping  sync.WaitGroup
	panicked atomic.Pointer[any]
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (j *job) run(workers, n int) {
	helpers := retainHelpers()
	defer Release()
	j.n = int64(n)
	j.next.Store(0)
	for range min(workers, n) - 1 {
		j.helping.Add(1)
		if helpers.Invoke(j) != nil {
			j.helping.Done()
			break
		}
	}
	j.work()
	j.helping.Wait()
	if value := j.panicked.Load(); value != nil {
		panic(*value)
	}
	j.f, j.dst, j.src = nil, nil, nil
	jobs.Put(j)
}

func (j *job) help() {
	defer j.helping.Done()
	j.work()
}

func (j *job) work() {
	defer func() {
		if value := recover(); value != nil {
			first := value
			j.panicked.CompareAndSwap(nil, &first)
		}
	}()
	for i := j.next.Add(1) - 1; i < j.n; i = j.next.Add(1) - 1 {
		if j.f != nil {
			j.f(int(i))
			continue
		}
		start := int(i) * copyPiece
		copy(j.dst[start:], j.src[start:min(start+copyPiece, len(j.src))])
	}
}
