package cuda

import (
	"time"

	"golang.org/x/sys/unix"
)

// pause sleeps in the kernel for short times, which an idle Go scheduler would round up to a millisecond.
func pause(d time.Duration) {
	if d >= time.Millisecond {
		time.Sleep(d)
		return
	}
	length := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&length, nil) // waking early only polls early
}
