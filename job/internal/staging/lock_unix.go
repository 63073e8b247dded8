//go:build unix

package staging

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const noFollow = unix.O_NOFOLLOW

// flock is replaced by tests.
var flock = unix.Flock

// tryLock succeeds on a file system that has no locks, where the heartbeat must do.
func tryLock(f *os.File) error {
	if errors.Is(flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return nil
}

// mayHold reports whether a process of this machine may hold a file that tryLock has got.
func mayHold(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return !errors.Is(unix.Kill(pid, 0), unix.ESRCH) && !bytes.Contains(status, []byte("(zombie)"))
}

// removeLock removes the file while it is still held, so that it never removes another run's.
func removeLock(f *os.File) {
	os.Remove(f.Name())
	f.Close()
}
