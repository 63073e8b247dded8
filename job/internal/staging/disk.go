package staging

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// CheckWritable finds out, without writing, whether an output and its working files can be made, and
// the partial file renamed at the end.
func CheckWritable(output string) error {
	folder := nearestFolder(output)
	if err := mayWriteIn(folder); err != nil {
		return fmt.Errorf("cannot write in %s: %w", folder, err)
	}
	if _, err := os.Lstat(filepath.Join(folder, filepath.Base(output)+draftSuffix)); errors.Is(err, syscall.ENAMETOOLONG) {
		return fmt.Errorf("its name is too long to take the ending %s", draftSuffix)
	}
	return mayReplace(output)
}

// A Disk is a file system, and the bytes that this user may still write to it.
type Disk struct {
	ID   uint64
	Free int64
}

// DiskOf returns the disk that a file would be on, unless there is no telling how much fits there.
func DiskOf(path string) (_ Disk, known bool) { return diskOf(nearestFolder(path)) }

// Allocated returns the room that a file takes on its disk, or 0 if there is no file.
func Allocated(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return allocated(info)
}

// nearestFolder returns the innermost folder of a canonical path that exists.
func nearestFolder(path string) string {
	for {
		folder := filepath.Dir(path)
		if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) || folder == path {
			return folder
		}
		path = folder
	}
}
