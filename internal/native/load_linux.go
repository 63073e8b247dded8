package native

import (
	"fmt"

	"github.com/ebitengine/purego"
)

func open(path string, global bool) (*Library, error) {
	scope := purego.RTLD_LOCAL
	if global {
		scope = purego.RTLD_GLOBAL
	}
	defer KeepSignals()() // some libraries take signals as soon as they are loaded
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|scope)
	if err != nil {
		return nil, err
	}
	return &Library{Path: path, handle: handle}, nil
}

// Symbol returns the address of a function or variable.
func (l *Library) Symbol(name string) (uintptr, error) {
	address, err := purego.Dlsym(l.handle, name)
	if err != nil {
		return 0, fmt.Errorf("%s has no %s: %w", l.Path, name, err)
	}
	return address, nil
}

// Call calls a C function whose arguments and result are integers or pointers.
//
//go:uintptrescapes
func Call(function uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}

// Callback returns the address of a C function that calls f. It is never freed.
func Callback(f func(a, b uintptr)) uintptr { return purego.NewCallback(f) }
