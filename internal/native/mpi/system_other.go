//go:build !linux

package mpi

import (
	"os"
	"syscall"
	"time"
)

func hideLauncherSocket() {}

// Yield does nothing on this system, where there are no other ranks.
func Yield() {}

// Nap sleeps.
func Nap(d time.Duration) { time.Sleep(d) }

// CheckSharedMemory has nothing to check on this system.
func CheckSharedMemory(int) error { return nil }

func ownSession() *syscall.SysProcAttr { return nil }

func launcherSocket() *os.File { return nil }
