//go:build !linux || !amd64

package mpi

import "github.com/fanfold/fanfold/internal/native"

func (f *frame) call(argc int) int32 { return int32(native.Call(f.function, f.args[:argc]...)) }
