package mpi

import "unsafe"

// A small message takes four calls, and native.Call spends as long copying arguments that MPI does
// not have as it does switching stacks. This path reads them where they lie.

//go:linkname cgocall runtime.cgocall
func cgocall(function uintptr, argument unsafe.Pointer) int32

// trampoline is the address of a C function that takes a *frame and makes its call.
var trampoline uintptr

func (f *frame) call(int) int32 { return cgocall(trampoline, unsafe.Pointer(f)) }
