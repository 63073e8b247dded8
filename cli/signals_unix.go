//go:build unix

package cli

import (
	"os"
	"syscall"
)

// saveSignals are those with which batch systems warn that a job's time is nearly up.
var saveSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU}
