//go:build !purego

package prefetch

import "unsafe"

// ForWrite starts moving two cache lines to this core. It reads and writes nothing.
//
//go:noescape
func ForWrite(a, b unsafe.Pointer)
