// Package native loads C libraries at run time, so that fanfold builds without their headers and
// starts without them.
package native

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"
)

// A Library is a loaded shared library. It is never unloaded.
type Library struct {
	// Path is the name that it was opened by.
	Path   string
	handle uintptr
}

// Find opens the file that the environment variable names or, if that is unset, the first of
// names that loads. Its error says what was looked for.
func Find(variable string, names ...string) (*Library, error) {
	if path := os.Getenv(variable); path != "" {
		lib, err := Open(path)
		if err != nil {
			return nil, fmt.Errorf("cannot load %s=%s: %w", variable, path, err)
		}
		return lib, nil
	}
	var causes []error
	for _, name := range names {
		lib, err := Open(name)
		if err == nil {
			return lib, nil
		}
		causes = append(causes, err)
	}
	return nil, fmt.Errorf("cannot load %s (set %s to its path): %w",
		strings.Join(names, " or "), variable, errors.Join(causes...))
}

// Pointer turns an address that C code returned into a pointer. It must not be Go memory.
func Pointer(address uintptr) unsafe.Pointer {
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// String copies the NUL-terminated string at an address that C code returned.
func String(address uintptr) string {
	if address == 0 {
		return ""
	}
	start, n := Pointer(address), 0
	for *(*byte)(unsafe.Add(start, n)) != 0 {
		n++
	}
	return string(unsafe.Slice((*byte)(start), n))
}
