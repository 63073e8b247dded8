//go:build !amd64 || purego

package prefetch

import "unsafe"

// ForWrite does nothing on this processor.
func ForWrite(_, _ unsafe.Pointer) {}
