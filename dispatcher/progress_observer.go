package dispatcher

import (
	"sync"
	"time"

	"github.com/fanfold/fanfold/internal/guard"
)

// OnProgress calls f each time that every has passed during a run, and once more when the run ends,
// however it ends. While no batch ends, calls come from a timer, at most ten times a second. Sync
// mode has no timer, so there f is called only after a batch.
//
// Calls of f never overlap, even for concurrent runs. Most are made on a lane that has finished a
// batch, and other lanes do not wait for them. f must not call the dispatcher.
func OnProgress(every time.Duration, f func(Progress)) Option {
	return option(func(c *config) {
		c.require(every >= 0, "the progress interval must not be negative, got %v", every)
		c.require(f != nil, "the progress function is nil")
		c.observers = append(c.observers, &progressObserver{
			every: every, tickEvery: max(every, shortestTick), config: c, deliver: f, runs: map[uint64]*followedRun{},
		})
	})
}

const shortestTick = 100 * time.Millisecond

type progressObserver struct {
	every, tickEvery time.Duration // between calls from a lane, and from the timer
	config           *config       // Sync may be among the options that follow
	// delivering is taken before a Progress is made, so that a later call never shows less done.
	delivering sync.Mutex
	deliver    func(Progress)

	mu   sync.Mutex
	runs map[uint64]*followedRun
}

type followedRun struct {
	progressMeter
	start    time.Time
	calledAt time.Duration
	timer    *time.Timer
	// crash is that of a call from the timer. The run's next event raises it, to fail the run.
	crash error
}

func (o *progressObserver) Observe(e Event) {
	switch {
	case e.Kind == RunStarted:
		o.follow(&e)
	case e.Kind == BatchEnded && e.Err == nil:
		if r, now, due := o.count(&e); due {
			o.deliverIfDue(r, now, o.every, o.deliver)
		}
	case e.Kind == RunEnded:
		r := o.remove(e.Run)
		o.delivering.Lock()
		defer o.delivering.Unlock()
		o.deliver(r.final(&e))
		r.raiseCrash()
	}
}

func (o *progressObserver) follow(e *Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := &followedRun{progressMeter: progressMeter{run: e.Run, total: e.Total}, start: e.Start}
	if !o.config.sync {
		r.timer = time.AfterFunc(o.tickEvery, func() { o.tick(r) })
	}
	o.runs[e.Run] = r
}

// count adds a batch to its run, and reports whether a call is due.
func (o *progressObserver) count(e *Event) (r *followedRun, now time.Duration, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r = o.runs[e.Run]
	r.add(e.Len, e.Start.Sub(r.start)+e.Elapsed, e.Elapsed)
	r.raiseCrash()
	now = max(r.ended, r.calledAt)
	return r, now, now-r.calledAt >= o.every
}

// deliverIfDue makes a call if interval has passed since the run's last, and no other is under way.
func (o *progressObserver) deliverIfDue(r *followedRun, now, interval time.Duration, deliver func(Progress)) {
	if free := o.delivering.TryLock(); !free {
		return
	}
	defer o.delivering.Unlock()
	if p, due := o.readIfDue(r, now, interval); due {
		deliver(p)
	}
}

func (o *progressObserver) readIfDue(r *followedRun, now, interval time.Duration) (_ Progress, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now = max(now, r.calledAt)
	if o.runs[r.run] != r || r.crash != nil || now-r.calledAt < interval {
		return Progress{}, false
	}
	r.calledAt = now
	return r.read(now), true
}

// tick is the call from a run's timer.
func (o *progressObserver) tick(r *followedRun) {
	defer o.rearm(r)
	o.deliverIfDue(r, time.Since(r.start), o.tickEvery, func(p Progress) {
		guard.Then(func() error { o.deliver(p); return nil }, func(crash error) {
			o.mu.Lock()
			defer o.mu.Unlock()
			r.crash = crash
		})
	})
}

// rearm sets the timer of a run that is still going.
func (o *progressObserver) rearm(r *followedRun) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.runs[r.run] == r && r.crash == nil {
		r.timer.Reset(max(o.tickEvery-(time.Since(r.start)-r.calledAt), shortestTick))
	}
}

func (o *progressObserver) remove(run uint64) *followedRun {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := o.runs[run]
	if r.timer != nil {
		r.timer.Stop()
	}
	delete(o.runs, run)
	return r
}

func (r *followedRun) raiseCrash() {
	if crash := r.crash; crash != nil {
		r.crash = nil
		panic(crash)
	}
}
