//go:build unix

package staging

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const noFollow = unix.O_NOFOLLOW

func tryLock(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return ErrLocked
	case err != nil:
		return fmt.Errorf("its file system gives no locks: %w", err)
	}
	return nil
}

// removeLock removes the file while it is still held, so that it never removes another run's.
func removeLock(f *os.File) {
	os.Remove(f.Name())
	f.Close()
}
