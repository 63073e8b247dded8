//go:build unix

package cli

import "syscall"

// keepOwnAccess has the umask apply only to the group and to others. A run and its compiler must be
// able to open again the files and folders that they make.
func keepOwnAccess() { syscall.Umask(syscall.Umask(0o077) & 0o077) }
