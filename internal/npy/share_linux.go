package npy

import "golang.org/x/sys/unix"

// Share makes it safe, until Close, for other machines to write other elements of the file.
//
// Linux's NFS client widens a write to the whole of a cached page, and so would undo a neighbour's
// write, unless part of the file is locked. Any lock will do. Where locks are refused there is
// nothing else to try.
func (w *Writer) Share() {
	_ = unix.FcntlFlock(w.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
}
