package cuda

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// pause sleeps in the kernel for short times, which an idle Go scheduler would round up to a millisecond.
// The kernel would add the thread's timer slack, usually 50 µs, so that is set aside meanwhile.
func pause(d time.Duration) {
	if d >= time.Millisecond {
		time.Sleep(d)
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err == nil && setTimerSlack(1) == nil {
		defer setTimerSlack(slack) //nolint:errcheck // it has just worked
	}
	length := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&length, nil) // waking early only polls early
}

func setTimerSlack(nanoseconds int) error {
	return unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(nanoseconds), 0, 0, 0)
}
