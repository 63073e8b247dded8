package hint

import (
	"sync"
	"time"
)

var timers struct {
	sync.Mutex
	lastDue time.Time
}

// AnnounceTimer says that work will resume after a delay. No goroutine shows that, so the process
// would otherwise pass for part of a deadlock of ranks.
func AnnounceTimer(delay time.Duration) {
	timers.Lock()
	defer timers.Unlock()
	if due := time.Now().Add(delay); due.After(timers.lastDue) {
		timers.lastDue = due
	}
}

// TimerPending reports whether an announced delay has yet to pass.
func TimerPending() bool {
	timers.Lock()
	defer timers.Unlock()
	return time.Now().Before(timers.lastDue)
}
