package rlimit

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fanfold/fanfold/internal/native"
)

func current(resource int) int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil {
		return unlimited
	}
	return int64(min(limit.Cur, unlimited))
}

// after returns the text that follows a label in a file.
func after(file, label string) string {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), label)
	return rest
}

func number(file, label string) (n int64, ok bool) {
	_, err := fmt.Sscan(after(file, label), &n)
	return n, err == nil
}

func fileBytes() int64 { return current(unix.RLIMIT_FSIZE) }

// stackBytes returns the size of a new thread's stack.
func stackBytes() int64 {
	if limit := current(unix.RLIMIT_STACK); limit != unlimited {
		return min(limit, 1<<40)
	}
	return 8 << 20
}

// capArenas keeps glibc's malloc from reserving 64 MiB of addresses for each thread.
func capArenas(n int64) bool {
	libc, err := native.Open("libc.so.6")
	if err != nil {
		return false
	}
	arenaMax := -8 // M_ARENA_MAX
	mallopt, err := libc.Symbol("mallopt")
	return err == nil && int32(native.Call(mallopt, uintptr(arenaMax), uintptr(min(n, 1024)))) == 1
}

// memoryRoom returns the bytes that may still be mapped.
func memoryRoom() (room int64, limit string) {
	room = unlimited
	for _, r := range []struct {
		resource   int
		used, name string
	}{{unix.RLIMIT_AS, "VmSize:", "ulimit -v"}, {unix.RLIMIT_DATA, "VmData:", "ulimit -d"}} {
		if most := current(r.resource); most != unlimited {
			if kib, _ := number("/proc/self/status", r.used); most-kib<<10 < room {
				room, limit = most-kib<<10, r.name
			}
		}
	}
	return room, limit
}

// taskRoom returns the threads that may still be started, or at least a number well above those wanted.
func taskRoom(wanted int) (room int64, limit string) {
	room = unlimited
	// Counting a user's threads is slow, and needless if those of the whole machine leave room.
	all, _ := number("/proc/loadavg", "/")
	if most := current(unix.RLIMIT_NPROC); most-all < 2*int64(wanted)+1024 && os.Getuid() != 0 {
		room, limit = most-userThreads(), "ulimit -u"
	}
	group, _, _ := strings.Cut(after("/proc/self/cgroup", "0::"), "\n")
	for group = path.Join("/", group); ; group = path.Dir(group) {
		if most, ok := number("/sys/fs/cgroup"+group+"/pids.max", ""); ok {
			if used, _ := number("/sys/fs/cgroup"+group+"/pids.current", ""); most-used < room {
				room, limit = most-used, "the control group's pids.max"
			}
		}
		if group == "/" {
			return room, limit
		}
	}
}

func userThreads() (n int64) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if user, ok := number(file, "\nUid:"); ok && user == int64(os.Getuid()) {
			threads, _ := number(file, "\nThreads:")
			n += threads
		}
	}
	return n
}
