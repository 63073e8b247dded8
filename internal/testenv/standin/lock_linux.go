package standin

import (
	"os"
	"syscall"
)

func lockUntilClosed(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX) }
