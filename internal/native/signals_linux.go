package native

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An action is the kernel's struct sigaction, never looked into.
type action [8]uint64

// kept holds the process's own handlers while any call of KeepSignals is open. Calls that overlap
// share it, or the second would save what a library installed during the first.
var kept struct {
	sync.Mutex
	open    int
	actions [32]action // by signal; the real-time ones after these are left to libraries
}

func sigaction(signal int, set, get *action) {
	const maskSize = 8
	// It fails only for 0, SIGKILL and SIGSTOP.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), maskSize, 0, 0)
}

func saveActions() {
	for signal := range kept.actions {
		sigaction(signal, nil, &kept.actions[signal])
	}
}

func restoreActions() {
	for signal := range kept.actions {
		var now action
		if sigaction(signal, nil, &now); now != kept.actions[signal] { // setting one may drop a pending signal
			sigaction(signal, &kept.actions[signal], nil)
		}
	}
}

// KeepSignals returns a function, to be called once, that puts the present signal handlers back. Under
// those that libraries install, a nil dereference is fatal and os/signal hears nothing.
func KeepSignals() (restore func()) {
	kept.Lock()
	defer kept.Unlock()
	if kept.open++; kept.open == 1 {
		saveActions()
	}
	return func() {
		kept.Lock()
		defer kept.Unlock()
		kept.open--
		restoreActions()
	}
}

// InstallSignals calls a function that installs handlers of our own, which no KeepSignals then undoes.
func InstallSignals(install func()) {
	kept.Lock()
	defer kept.Unlock()
	if kept.open > 0 {
		restoreActions()
	}
	install()
	saveActions()
}
