package dispatcher

import (
	"fmt"
	"math"
	"sync"
	"time"
)

// Progress says how far a run has come.
type Progress struct {
	// Run is as in [Event]. It tells concurrent runs apart.
	Run uint64
	// Done is the number of items that have succeeded, out of Total, which is -1 if unknown.
	Done, Total int
	Elapsed     time.Duration
	// Rate is in items a second, weighted toward the last ten seconds. In the final call it is the
	// mean over the run.
	Rate float64
	// Left is the time that the run will still take at that rate, or negative if unknown.
	Left time.Duration
	// Final marks the last call for a run, and Err is then the run's error.
	Final bool
	Err   error
}

// String gives one line, such as "250/1000 items (25%), 125 items/s, 6s left".
func (p Progress) String() string {
	s := fmt.Sprintf("%d items", p.Done)
	if p.Total > 0 {
		s = fmt.Sprintf("%d/%d items (%.0f%%)", p.Done, p.Total, math.Floor(100*float64(p.Done)/float64(p.Total)))
	}
	s += fmt.Sprintf(", %.4g items/s", p.Rate)
	switch {
	case p.Final:
		s += fmt.Sprintf(", ended after %v", brief(p.Elapsed))
	case p.Left >= 0:
		s += fmt.Sprintf(", %v left", brief(p.Left))
	}
	return s
}

// OnProgress calls f when a batch succeeds, if every has passed since the run began or was last
// reported, and once more when the run ends, however it ends.
//
// Calls of f never overlap, even for concurrent runs. They are made on the lane that finished the
// batch, and other lanes do not wait for them. f must not call the dispatcher.
func OnProgress(every time.Duration, f func(Progress)) Option {
	return option(func(c *config) {
		c.require(every >= 0, "the progress interval must not be negative, got %v", every)
		c.require(f != nil, "the progress function is nil")
		c.observers = append(c.observers, &progressObserver{every: every, deliver: f, runs: map[uint64]*progressMeter{}})
	})
}

type progressObserver struct {
	every time.Duration
	// delivering is taken before a Progress is made, so that a later call never shows less done.
	delivering sync.Mutex
	deliver    func(Progress)

	mu   sync.Mutex
	runs map[uint64]*progressMeter
}

func (o *progressObserver) Observe(e Event) {
	switch {
	case e.Kind == RunStarted:
		o.mu.Lock()
		defer o.mu.Unlock()
		o.runs[e.Run] = &progressMeter{start: e.Start, now: Progress{Run: e.Run, Total: e.Total}}
	case e.Kind == BatchEnded && e.Err == nil:
		if p, due := o.count(&e); due {
			defer o.delivering.Unlock()
			o.deliver(p)
		}
	case e.Kind == RunEnded:
		if m := o.remove(e.Run); m != nil {
			o.delivering.Lock()
			defer o.delivering.Unlock()
			o.deliver(m.final(&e))
		}
	}
}

// count adds a batch. If a call is due, it returns holding o.delivering.
func (o *progressObserver) count(e *Event) (_ Progress, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	m := o.runs[e.Run]
	if m == nil {
		return Progress{}, false
	}
	m.now.Done += e.Len
	m.now.Elapsed = max(m.now.Elapsed, e.Start.Sub(m.start)+e.Elapsed)
	if m.now.Elapsed-m.reported.Elapsed < o.every || !o.delivering.TryLock() {
		return Progress{}, false
	}
	return m.report(), true
}

func (o *progressObserver) remove(run uint64) *progressMeter {
	o.mu.Lock()
	defer o.mu.Unlock()
	m := o.runs[run]
	delete(o.runs, run)
	return m
}

// rateMemory is the time, in seconds, over which a rate's past fades to 1/e.
const rateMemory = 10

type progressMeter struct {
	start          time.Time
	now, reported  Progress
	items, seconds float64 // fading sums, whose ratio is the rate
}

func (m *progressMeter) report() Progress {
	p := m.now
	passed := (p.Elapsed - m.reported.Elapsed).Seconds()
	fade := math.Exp(-passed / rateMemory)
	m.items = m.items*fade + float64(p.Done-m.reported.Done)
	m.seconds = m.seconds*fade + passed
	p.Rate, p.Left = ratio(m.items, m.seconds), -1
	if left := float64(p.Total-p.Done) / p.Rate * float64(time.Second); p.Total >= p.Done && left < math.MaxInt64 {
		p.Left = time.Duration(left)
	}
	m.reported = p
	return p
}

func (m *progressMeter) final(e *Event) Progress {
	p := m.now
	p.Elapsed, p.Rate, p.Final, p.Err = e.Elapsed, ratio(float64(p.Done), e.Elapsed.Seconds()), true, e.Err
	return p
}
