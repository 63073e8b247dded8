//go:build !linux

package npy

// Share has nothing to do on this system, where there are no other ranks.
func (w *Writer) Share() {}
