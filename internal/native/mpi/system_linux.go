package mpi

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// hideLauncherSocket keeps child processes from inheriting the connection to the launcher, whose
// closing is how it learns that this rank has died.
func hideLauncherSocket() {
	if fd, err := strconv.Atoi(os.Getenv("PMI_FD")); err == nil {
		unix.CloseOnExec(fd)
	}
}

// launcherSocket returns a copy of the connection to the launcher, or nil.
func launcherSocket() *os.File {
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err == nil {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "PMI_FD")
}

// ownSession keeps a child out of reach of the signals for this process's group.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Yield offers this core to other processes, which may be the ranks being waited for.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Nap sleeps for less than the millisecond to which an idle Go runtime rounds time.Sleep up.
func Nap(d time.Duration) {
	length := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&length, nil) // waking early is harmless
}

// CheckSharedMemory fails if the node has no room for a shared window. Some libraries map one
// regardless, and the first write past the room kills the process.
func CheckSharedMemory(bytes int) error {
	var fs unix.Statfs_t
	if unix.Statfs("/dev/shm", &fs) != nil || fs.Blocks == 0 {
		return nil
	}
	if free := fs.Bavail * uint64(fs.Bsize); uint64(bytes) > free {
		return fmt.Errorf("%d bytes do not fit in /dev/shm, which has %d free", bytes, free)
	}
	return nil
}
