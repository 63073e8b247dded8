// Package liveness ends the waits that another rank never will: because that rank is silent, has finished,
// or is itself waiting for ever.
//
// Each rank has a goroutine that exchanges heartbeats with rank 0, whatever the program is doing. A heartbeat
// says what its rank has long been waiting for. Rank 0 judges, and its own heartbeats carry the verdicts.
// Calls that complete promptly never touch the watch.
package liveness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

const (
	timeoutVariable = "FANFOLD_RANK_TIMEOUT"
	defaultTimeout  = 2 * time.Minute

	pollInterval = 50 * time.Millisecond
	beatInterval = 500 * time.Millisecond
	// A rank is named after noticeAfter of silence, which is also all that a job waits once it is told to stop.
	noticeAfter = 10 * time.Second
	// abortAfter is the time that the program has to end by itself once a rank is lost.
	abortAfter = 30 * time.Second
)

// Package cluster exports these.
var (
	ErrSilent   = errors.New("a rank is silent")
	ErrMismatch = errors.New("ranks disagree")
)

// A Config describes the job to watch.
type Config struct {
	Library    *mpi.Library
	Rank, Size int
	// Checked reports whether the world compares its collectives, which shows that all ranks are fanfold's.
	Checked func() bool
	Abort   func(error)
}

type watch struct {
	Config
	link
	lost    context.Context // ends when a rank is given up
	lose    context.CancelCauseFunc
	notice  atomic.Pointer[string]
	leaving atomic.Bool
	wake    chan struct{}
	quit    context.CancelFunc
	ended   chan struct{}

	mu    sync.Mutex
	waits []*longWait
	epoch int // counts the changes to waits

	// The watch's goroutine alone has these.
	host    string
	timeout time.Duration // that of rank 0, once it has been heard; 0 for none
	engaged bool
	judge   judge
	ruling  heartbeat // the latest of rank 0
}

var (
	current atomic.Pointer[watch]
	hurried atomic.Int64
)

// Timeout returns how long a rank may be silent, or 0 if there is no limit.
func Timeout() (time.Duration, error) {
	text := os.Getenv(timeoutVariable)
	if text == "" {
		return defaultTimeout, nil
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout != 0 && timeout < 4*beatInterval {
		return 0, fmt.Errorf("%s is %q; want a duration of at least %v, such as 10m, or 0 for no limit", timeoutVariable, text, 4*beatInterval)
	}
	return timeout, nil
}

// Start watches the job until [Leave] or [Stop]. It does not communicate.
func Start(c Config, timeout time.Duration) {
	w := &watch{Config: c, link: newLink(c), timeout: timeout, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	w.host, _ = os.Hostname()
	w.lost, w.lose = context.WithCancelCause(context.Background())
	running, quit := context.WithCancel(context.Background())
	w.quit = quit
	current.Store(w)
	go w.run(running)
}

// NeedsComm reports whether heartbeats still travel on the world, where native code could receive them.
func NeedsComm() bool {
	w := current.Load()
	return w != nil && w.private.Load() == 0
}

// UseComm gives the watch a duplicate of the world. All ranks must do so together.
func UseComm(comm mpi.Handle) {
	w := current.Load()
	w.private.Store(comm)
	w.beatNow() // so that a rank that freezes early is already known by its host
}

func (w *watch) beatNow() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Lost returns a channel that is closed once a silent rank has been given up.
func Lost() <-chan struct{} {
	if w := current.Load(); w != nil {
		return w.lost.Done()
	}
	return nil
}

// Err returns why a rank has been given up, or nil.
func Err() error {
	if w := current.Load(); w != nil && w.lost.Err() != nil {
		return context.Cause(w.lost)
	}
	return nil
}

// Notice names a rank that is silent, or is empty.
func Notice() string {
	if w := current.Load(); w != nil {
		if text := w.notice.Load(); text != nil {
			return *text
		}
	}
	return ""
}

// HurryOn gives up silent ranks early once stop is closed, until release is called.
func HurryOn(stop <-chan struct{}) (release func()) {
	released := make(chan struct{})
	go func() {
		select {
		case <-stop:
			hurried.Add(1)
			<-released
			hurried.Add(-1)
		case <-released:
		}
	}()
	return func() { close(released) }
}

// Leave waits for all ranks to call it, and ends the watch with no heartbeat left on its way. It does
// nothing if some ranks may not be fanfold's.
func Leave(ctx context.Context) (together bool, err error) {
	w := current.Load()
	if w == nil || !w.allWatched() {
		return false, nil
	}
	w.leaving.Store(true)
	w.beatNow()
	wait := Wait{Call: Finalize, For: Unknown}
	defer wait.End()
	for ticks := time.Tick(pollInterval); err == nil; {
		select {
		case <-w.ended:
			return true, nil
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-ticks:
			err = wait.Check(ctx)
		}
	}
	return false, err
}

// Stop ends the watch at once.
func Stop() {
	if w := current.Swap(nil); w != nil {
		w.quit()
		<-w.ended
	}
}

func (w *watch) allWatched() bool { return w.private.Load() != 0 || w.Checked() }

func (w *watch) run(ctx context.Context) {
	defer close(w.ended)
	ticks := time.NewTicker(pollInterval)
	defer ticks.Stop()
	for last, woken, leaving := time.Now(), false, false; ; {
		w.exchange()
		if elapsed := time.Since(last); elapsed >= beatInterval || woken {
			last, woken, leaving = time.Now(), false, w.leaving.Load()
			// Time for which this rank was itself suspended or starved does not count against the others.
			w.beat(min(elapsed, 2*beatInterval))
		}
		if leaving && w.part() {
			return
		}
		select {
		case <-ticks.C:
		case <-w.wake:
			woken = true
			if w.leaving.Load() {
				ticks.Reset(time.Millisecond)
			}
		case <-ctx.Done():
			return
		}
	}
}

// beat takes stock, and tells the peers.
func (w *watch) beat(elapsed time.Duration) {
	own := w.describe()
	w.engaged = w.engaged || w.private.Load() != 0 || w.heard.Load() || own.has(isLeaving) || own.has(isWaiting) && w.Checked()
	if !w.engaged {
		return
	}
	if w.Rank != 0 && w.peers[0].received > 0 {
		w.timeout = w.peers[0].latest.Timeout
	}
	if w.allWatched() {
		w.checkSilence(elapsed, own)
	}
	if state := own.Flags; w.Rank == 0 {
		own = w.rule(own, elapsed)
		w.obey(own, state, elapsed)
	} else {
		w.obey(w.peers[0].latest, state, elapsed)
	}
	for _, p := range w.peers {
		// Heartbeats must not pile up for a rank that takes none.
		if !p.toldLast && (p.sending == 0 || own.has(isLeaving) && !p.toldLeaving) {
			p.toldLeaving = own.has(isLeaving)
			w.send(p, own)
		}
	}
}

// checkSilence names the peer that has been silent for longest, and in the end gives it up.
func (w *watch) checkSilence(elapsed time.Duration, own heartbeat) {
	worst, hurry := w.peers[0], own.has(isHurried)
	for _, p := range w.peers {
		if !p.latest.has(isLast) {
			p.silence += elapsed
		}
		if hurry = hurry || p.latest.has(isHurried); p.silence > worst.silence {
			worst = p
		}
	}
	limit, patience := w.timeout, noticeAfter
	if limit > 0 {
		patience = min(patience, limit*3/4)
	}
	if worst.silence < patience {
		w.notice.Store(nil)
		return
	}
	notice := fmt.Sprintf("%v has not answered for %v", worst, worst.silence.Truncate(time.Second))
	named := w.notice.Swap(&notice) != nil
	switch {
	case hurry:
		w.giveUp(notice + ", and the job was told to stop")
	case limit > 0 && worst.silence >= limit:
		w.giveUp(fmt.Sprintf("%s (the limit is %s=%v)", notice, timeoutVariable, limit))
	case named || w.Rank > 1: // rank 1 speaks for all those who miss rank 0
	case limit > 0:
		w.warn(fmt.Sprintf("%s; the job ends if that reaches %s=%v", notice, timeoutVariable, limit))
	default:
		w.warn(notice)
	}
}

func (w *watch) warn(text string) {
	fmt.Fprintf(os.Stderr, "rank %d of %d: warning: %s\n", w.Rank, w.Size, text)
}

// A silenceError is ErrSilent in words that name the rank.
type silenceError string

func (e silenceError) Error() string { return string(e) }
func (silenceError) Unwrap() error   { return ErrSilent }

func (w *watch) giveUp(why string) {
	if w.lost.Err() == nil {
		w.lose(silenceError(why))
		time.AfterFunc(abortAfter, func() { w.Abort(silenceError(why)) })
	}
}

// part says the last word once all ranks are leaving, and reports whether the watch is over.
func (w *watch) part() (over bool) {
	for _, p := range w.peers {
		if !p.latest.has(isLast) && (w.Rank != 0 || !p.latest.has(isLeaving)) {
			return false
		}
	}
	over = true
	for _, p := range w.peers {
		if !p.toldLast {
			p.toldLast = true
			w.send(p, heartbeat{Flags: isLeaving | isLast, Timeout: w.timeout})
		}
		over = over && p.sending == 0 && p.latest.has(isLast) && p.received == p.latest.Serial
	}
	return over
}
