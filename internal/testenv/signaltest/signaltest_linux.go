package signaltest

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Watch returns a function that fails the test if a signal's handler or flags are no longer as now.
func Watch(t testing.TB) (unchanged func()) {
	before := actions()
	return func() {
		t.Helper()
		for signal, now := range actions() {
			if now != before[signal] {
				t.Fatalf("the action of %s was %x, and is %x", unix.SignalName(unix.Signal(signal)), before[signal], now)
			}
		}
	}
}

func actions() (all [32][4]uint64) {
	const maskSize = 8
	for signal := range all {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&all[signal])), maskSize, 0, 0)
	}
	return all
}
