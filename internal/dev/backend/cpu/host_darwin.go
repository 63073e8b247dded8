package cpu

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func modelName() string {
	if name, err := unix.Sysctl("machdep.cpu.brand_string"); err == nil {
		return name
	}
	return runtime.GOARCH + " CPU"
}

// hostMemory counts all memory as free: macOS keeps few pages unused and makes room on demand.
func hostMemory() (free, total int64, err error) {
	size, err := unix.SysctlUint64("hw.memsize")
	return int64(size), int64(size), err
}
