//go:build !linux

package native

import "errors"

var errLinuxOnly = errors.New("fanfold loads native libraries only on Linux")

func open(string, bool) (*Library, error) { return nil, errLinuxOnly }

// Symbol fails on this system.
func (l *Library) Symbol(string) (uintptr, error) { return l.handle, errLinuxOnly }

// Call is unreachable on this system, where no function can be looked up.
func Call(uintptr, ...uintptr) uintptr { panic(errLinuxOnly) }

// Callback is unreachable on this system, where no C code can be loaded to call it.
func Callback(func(a, b uintptr)) uintptr { panic(errLinuxOnly) }
