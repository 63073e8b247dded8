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
			every: every, beat: max(every, shortestBeat), config: c, deliver: f, runs: map[uint64]*followedRun{},
		})
	})
}

const shortestBeat = 100 * time.Millisecond

type progressObserver struct {
	every, beat time.Duration // between calls from a lane, and from the timer
	config      *config       // Sync may be among the options that follow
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
		if p, due := o.count(&e); due {
			defer o.delivering.Unlock()
			o.deliver(p)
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
		r.timer = time.AfterFunc(o.beat, func() { o.tick(r) })
	}
	o.runs[e.Run] = r
}

// count adds a batch. If a call is due, it returns holding o.delivering.
func (o *progressObserver) count(e *Event) (_ Progress, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := o.runs[e.Run]
	r.add(e.Len, e.Start.Sub(r.start)+e.Elapsed, e.Elapsed)
	r.raiseCrash()
	return o.claim(r, max(r.ended, r.calledAt), o.every)
}

// claim takes o.delivering if it is free and interval has passed since the run's last call.
func (o *progressObserver) claim(r *followedRun, now, interval time.Duration) (_ Progress, due bool) {
	if now-r.calledAt < interval || !o.delivering.TryLock() {
		return Progress{}, false
	}
	r.calledAt = now
	return r.read(now), true
}

func (o *progressObserver) tick(r *followedRun) {
	p, due := o.rearm(r)
	if !due {
		return
	}
	guard.Then(func() error { o.deliver(p); return nil }, func(crash error) {
		defer o.delivering.Unlock()
		if crash != nil {
			o.mu.Lock()
			defer o.mu.Unlock()
			r.crash = crash
		}
	})
}

// rearm sets the timer of a run that is still going. If a call is due, it returns holding o.delivering.
func (o *progressObserver) rearm(r *followedRun) (_ Progress, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.runs[r.run] != r || r.crash != nil {
		return Progress{}, false
	}
	now := time.Since(r.start)
	p, due := o.claim(r, now, o.beat)
	r.timer.Reset(max(o.beat-(now-r.calledAt), shortestBeat))
	return p, due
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
