package liveness

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// longAfter is when a wait becomes known to the watch.
const longAfter = 250 * time.Millisecond

// Whom a wait is for, if not one rank.
const (
	AnyRank  = -1 // as cluster.AnySource
	AllRanks = -2
	Unknown  = -3
)

// Calls that the watch tells apart.
const (
	Finalize = "Finalize"
	Receive  = "a receive"
)

// A Wait is one goroutine's wait for other ranks. The zero Wait is for a transfer that they have
// joined: however long it takes, only a silent rank ends it.
type Wait struct {
	Call string
	Comm mpi.Handle
	For  int // a rank of Comm

	since time.Time
	long  *longWait
	ruled bool // the verdict has been seen
}

type longWait struct {
	call               string
	ranks              []int // of the world, without this one
	needsAll           bool
	cancellable, timed bool
	goroutine          string
	verdict            atomic.Pointer[error]

	// The watch's goroutine alone has these.
	deserted bool          // the ranks that it waits for have finished
	quiet    time.Duration // for how long this rank has since been so
}

// Check returns an error if the wait can never end. Call it between polls, and call End afterwards.
func (wait *Wait) Check(ctx context.Context) error {
	w := current.Load()
	switch {
	case w == nil:
	case w.lost.Err() != nil:
		return context.Cause(w.lost)
	case wait.long != nil:
		// The caller polls once more, in case it was suspended since its last poll.
		if err := wait.long.verdict.Load(); err != nil && wait.ruled {
			return *err
		} else if err != nil {
			wait.ruled = true
		}
	case wait.Call == "":
	case wait.since.IsZero():
		wait.since = time.Now()
	case time.Since(wait.since) > longAfter:
		long := &longWait{call: wait.Call, ranks: w.worldRanks(wait.Comm, wait.For), needsAll: wait.For != AnyRank,
			cancellable: ctx.Done() != nil, goroutine: ownGoroutine()}
		_, long.timed = ctx.Deadline()
		wait.long = long
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waits, w.epoch = append(w.waits, long), w.epoch+1
	}
	return nil
}

// End says that the wait is over.
func (wait *Wait) End() {
	if wait.long != nil {
		current.Load().forget(wait.long)
	}
}

func (w *watch) forget(long *longWait) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waits, w.epoch = slices.DeleteFunc(w.waits, func(l *longWait) bool { return l == long }), w.epoch+1
}

func (w *watch) worldRanks(comm mpi.Handle, whom int) []int {
	if whom == Unknown {
		return nil
	}
	call := w.lib.NewCall()
	defer call.Release()
	ranks, err := call.WorldRanks(comm)
	if err != nil {
		return nil
	}
	if whom >= 0 {
		ranks = ranks[whom : whom+1]
	}
	return slices.DeleteFunc(ranks, func(rank int) bool { return rank == w.Rank })
}

func (l *longWait) String() string {
	if len(l.ranks) == 1 {
		return fmt.Sprintf("%s for rank %d", l.call, l.ranks[0])
	}
	return l.call
}

// describe returns this rank's heartbeat.
func (w *watch) describe() heartbeat {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := heartbeat{Epoch: w.epoch, Host: w.host}
	var calls []string
	goroutines, deserted := map[string]flags{}, false
	for _, l := range w.waits {
		if h.Flags |= isWaiting; l.call != Receive {
			h.Flags |= isJoining
		}
		if call := l.String(); len(calls) < callsShown && !slices.Contains(calls, call) {
			calls = append(calls, call)
		}
		if goroutines[l.goroutine] = idle; l.timed { // it ends by itself
			goroutines[l.goroutine] = isQuiet
		}
		deserted = deserted || l.deserted
	}
	h.Text = strings.Join(calls, " and ")
	if len(w.waits) == 1 && w.waits[0].call == Finalize {
		h.Flags |= isFinished
	}
	if deserted || h.has(isFinished) || h.has(isWaiting) && w.ruling.has(wantsIdleness) {
		h.Flags |= idleness(goroutines)
	}
	if hurried.Load() > 0 {
		h.Flags |= isHurried
	}
	if w.leaving.Load() {
		h.Flags |= isLeaving
	}
	return h
}

// obey ends the waits that a heartbeat of rank 0 shows to be hopeless. state is from this rank's own.
func (w *watch) obey(ruling heartbeat, state flags, elapsed time.Duration) {
	deadlocked := ruling.Deadlocks > w.ruling.Deadlocks
	if w.ruling = ruling; ruling.has(hasLost) {
		w.giveUp(ruling.Text)
	}
	bits := new(big.Int).SetBytes(ruling.Finished)
	finished := func(rank int) bool { return rank >= 0 && bits.Bit(rank) != 0 }
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.waits {
		gone := slices.IndexFunc(l.ranks, finished)
		l.deserted = gone >= 0 && (l.needsAll || !slices.ContainsFunc(l.ranks, func(rank int) bool { return !finished(rank) }))
		switch {
		case l.deserted && l.needsAll:
			w.abandon(l, state, elapsed, fmt.Sprintf("rank %d has finished, and rank %d still waits for it", l.ranks[gone], w.Rank))
		case l.deserted:
			w.abandon(l, state, elapsed, fmt.Sprintf("rank %d waits for a message, and all ranks that could send it have finished", w.Rank))
		}
		if deadlocked {
			l.fail(ruling.Text)
		}
	}
}

// abandon ends a deserted wait, unless it may be a listener that its own rank will yet cancel or send to.
func (w *watch) abandon(l *longWait, state flags, elapsed time.Duration, why string) {
	switch {
	case l.call != Receive, !l.cancellable && (l.needsAll || state&isBlocked != 0):
		l.fail(why)
	case !l.timed && state&isQuiet != 0:
		if l.quiet += elapsed; l.quiet >= w.timeout {
			l.fail(why)
		} else if l.quiet >= warnAfter && l.quiet-elapsed < warnAfter {
			w.warn(fmt.Sprintf("%s; the call fails after %s=%v", why, timeoutVariable, w.timeout))
		}
	}
}

func (l *longWait) fail(why string) {
	l.verdict.CompareAndSwap(nil, new(fmt.Errorf("%w: %s", ErrMismatch, why)))
}
