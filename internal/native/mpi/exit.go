package mpi

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/fanfold/fanfold/internal/native"
)

// runExitHandlers runs what the library registered with atexit, which a Go program's exit skips.
// Recent MPICH disconnects from its launcher only there. Without that the launcher takes the first
// rank to exit for a failure, and kills the ranks that are still writing their results.
//
// __cxa_finalize runs one library's handlers, given its __dso_handle. That symbol is hidden, but it
// is a word of the library's data that holds its own address, and other such words select nothing.
func (l *Library) runExitHandlers() {
	program, err := native.Open("")
	if err != nil {
		return
	}
	finalize, err := program.Symbol("__cxa_finalize")
	if err != nil {
		return
	}
	for _, data := range writableData(l.functions[fnFinalize]) {
		for i := range data {
			if self := uintptr(unsafe.Pointer(&data[i])); data[i] == self {
				native.Call(finalize, self)
			}
		}
	}
}

// writableData returns the initialised data of the library that holds an address.
func writableData(inside uintptr) (data [][]uintptr) {
	maps, _ := os.ReadFile("/proc/self/maps")
	var library string
	byFile := map[string][][2]uintptr{}
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var access, offset, device, inode string
		if _, err := fmt.Sscanf(line, "%x-%x %s %s %s %s", &start, &end, &access, &offset, &device, &inode); err != nil || inode == "0" {
			continue
		}
		file := device + " " + inode
		if start <= inside && inside < end {
			library = file
		}
		if access == "rw-p" {
			byFile[file] = append(byFile[file], [2]uintptr{start, end})
		}
	}
	for _, mapping := range byFile[library] {
		data = append(data, unsafe.Slice((*uintptr)(native.Pointer(mapping[0])), (mapping[1]-mapping[0])/unsafe.Sizeof(inside)))
	}
	return data
}
