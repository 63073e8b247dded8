package staging

import (
	"errors"
	"io/fs"
	"os"
)

// ErrLocked means that another run holds an output.
var ErrLocked = errors.New("another run is writing it")

func lockFile(path string) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|noFollow, 0o666)
		if err != nil {
			return nil, err
		}
		current, err := lockCurrent(f)
		if current {
			return f, nil
		}
		f.Close()
		if err != nil {
			return nil, err
		}
	}
}

// lockCurrent locks f, and reports whether its path still leads to it: the last holder may have
// removed it since it was opened.
func lockCurrent(f *os.File) (bool, error) {
	if err := tryLock(f); err != nil {
		return false, err
	}
	held, err := f.Stat()
	if err != nil {
		return false, err
	}
	named, err := os.Stat(f.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(held, named), err
}

// displaced reports whether a held lock file was removed, and another run has made its own.
func displaced(f *os.File) bool {
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(f.Name())
	return err == nil && !os.SameFile(held, named)
}
