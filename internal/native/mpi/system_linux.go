package mpi

import (
	"fmt"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// saveSignals returns a function that puts today's signal handlers back. MPI libraries install
// their own, under which a nil dereference is fatal and os/signal hears nothing.
func saveSignals() (restore func()) {
	signals := [...]unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGABRT, unix.SIGBUS,
		unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGPIPE}
	const maskSize = 8
	var actions [len(signals)][8]uint64 // the kernel's struct sigaction, never looked into
	for i, signal := range signals {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&actions[i])), maskSize, 0, 0)
	}
	return func() {
		for i, signal := range signals {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&actions[i])), 0, maskSize, 0, 0)
		}
	}
}

// hideLauncherSocket keeps child processes from inheriting the connection to the launcher, whose
// closing is how it learns that this rank has died.
func hideLauncherSocket() {
	if fd, err := strconv.Atoi(os.Getenv("PMI_FD")); err == nil {
		unix.CloseOnExec(fd)
	}
}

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
