// Package rlimit knows the limits that a shell or a container sets on this process, and how a user lifts them.
package rlimit

import (
	"fmt"
	"math"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/fanfold/fanfold/internal/units"
)

const unlimited = math.MaxInt64

const (
	// Besides its own stack, a thread may map an arena for malloc, and a stack for kernels of at least this size.
	arenaBytes, kernelStackBytes = 64 << 20, 16 << 20
	// spareBytes is for Go's heap, which grows by 64 MiB at a time, and for libraries.
	spareBytes = 128 << 20
	// spareThreads are those that the runtime starts besides one for each core.
	spareThreads = 4
)

// arenasCapped is set once new threads share malloc's arenas.
var arenasCapped atomic.Bool

// remedies match text, since that is all that comes from a compiler, the loader or another rank.
var remedies = []struct {
	cause  *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`(?i)too many open files|: Error 24`), "raise the limit on open files, ulimit -n"},
	{regexp.MustCompile(`(?i)file too large|file size limit exceeded`), "raise the limit on the size of a file, ulimit -f"},
	{regexp.MustCompile(`(?i)(fork|spawn|exec).*resource temporarily unavailable`), "raise the limit on processes, ulimit -u or the container's"},
	{regexp.MustCompile(`(?i)CPU time limit exceeded`), "raise the limit on processor time, ulimit -t"},
	{regexp.MustCompile(`(?i)cannot allocate memory|ran out of a resource: .*(memory|failed to map|killed)`),
		"raise the limit on memory, ulimit -v or the container's"},
}

// WithRemedy adds to an error that a limit may have caused the setting that lifts it.
func WithRemedy(err error) error {
	for _, r := range remedies {
		if err != nil && r.cause.MatchString(err.Error()) && !strings.Contains(err.Error(), "ulimit") {
			return fmt.Errorf("%w; %s", err, r.remedy)
		}
	}
	return err
}

// CheckFile refuses a file that the process may not write.
func CheckFile(bytes int) error {
	if limit := fileBytes(); int64(bytes) > limit {
		return fmt.Errorf("it needs %s, and ulimit -f limits a file to %s", units.Bytes(bytes), units.Bytes(limit))
	}
	return nil
}

// CheckMemory refuses a large allocation that the process may not make, for which Go's runtime would end it.
func CheckMemory(bytes int) error {
	room, limit := memoryRoom()
	if room == unlimited || bytes < spareBytes/4 {
		return nil
	}
	// The heap keeps the addresses of what it has freed, and uses them again.
	var heap runtime.MemStats
	debug.FreeOSMemory()
	runtime.ReadMemStats(&heap)
	if room = max(room-spareBytes, int64(heap.HeapIdle)); int64(bytes) > room {
		return fmt.Errorf("it needs %s of memory, and %s leaves %s", units.Bytes(bytes), limit, units.Bytes(room))
	}
	return nil
}

// Fit has the whole process use fewer cores if its limits leave no room for their threads, since Go's
// runtime ends a process that cannot start one. It returns a warning if they are that tight.
func Fit() (warning string) {
	if room, _ := memoryRoom(); room != unlimited {
		arenasCapped.Store(capArenas(max(1, room/(16*arenaBytes))))
	}
	cores := runtime.GOMAXPROCS(0)
	room, limit := threadRoom(cores)
	fewer := max(1, room/2) // a thread in a kernel hands its core's other work to a second
	if room/2 >= int64(cores) {
		return ""
	}
	runtime.GOMAXPROCS(int(fewer))
	return fmt.Sprintf("%s leaves room for few threads, so fanfold uses %d of %s; raise it if the run aborts", limit, fewer, units.Plural(cores, "core"))
}

// Threads returns how many of the wanted threads can run kernels at once and, if not all, what limits them.
// One is always worth a try.
func Threads(wanted int) (n int, limit string) {
	room, limit := threadRoom(wanted)
	return int(max(1, min(room-int64(runtime.GOMAXPROCS(0)), int64(wanted)))), limit
}

func threadRoom(wanted int) (room int64, limit string) {
	room, limit = taskRoom(wanted)
	if bytes, name := memoryRoom(); bytes != unlimited {
		each := stackBytes() + max(stackBytes(), kernelStackBytes)
		if !arenasCapped.Load() {
			each += arenaBytes
		}
		if threads := (bytes - spareBytes) / each; threads < room {
			room, limit = threads, name
		}
	}
	return room - spareThreads, limit
}
