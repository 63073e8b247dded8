package cpu

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var modelName = sync.OnceValue(func() string {
	if name := field(os.DirFS("/"), "proc/cpuinfo", "model name"); name != "" {
		return name
	}
	return runtime.GOARCH + " CPU"
})

func hostMemory() (free, total int64, err error) {
	free, total, err = memoryUnder(os.DirFS("/"))
	if info := new(unix.Sysinfo_t); err != nil && unix.Sysinfo(info) == nil {
		// Without /proc, nothing says how much of the memory in use is only a cache.
		total = int64(info.Totalram) * int64(info.Unit)
		return total, total, nil
	}
	return free, total, err
}

// memoryUnder reads the machine's memory, narrowed to the container's limit where there is one.
func memoryUnder(root fs.FS) (free, total int64, err error) {
	free, hasFree := number(root, "proc/meminfo", "MemAvailable")
	total, hasTotal := number(root, "proc/meminfo", "MemTotal")
	if !hasFree || !hasTotal {
		return 0, 0, errors.New("cannot read MemAvailable and MemTotal from /proc/meminfo")
	}
	free, total = free<<10, total<<10
	if limit, ok := number(root, "sys/fs/cgroup/memory.max", ""); ok {
		used, _ := number(root, "sys/fs/cgroup/memory.stat", "anon ")
		free, total = min(free, max(limit-used, 0)), min(total, limit)
	}
	return free, total, nil
}

func number(root fs.FS, file, key string) (int64, bool) {
	n, err := strconv.ParseInt(strings.TrimSuffix(field(root, file, key), " kB"), 10, 64)
	return n, err == nil
}

// field returns the rest of the first line that starts with key, or "".
func field(root fs.FS, file, key string) string {
	text, _ := fs.ReadFile(root, file)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, key); ok {
			return strings.Trim(value, ": \t\n")
		}
	}
	return ""
}
