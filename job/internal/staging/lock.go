package staging

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// ErrLocked means that another run holds an output.
var ErrLocked = errors.New("another run is writing it")

// A lock is a file that names a checkpoint and, after a NUL byte, its holder. The system's own lock on it
// is enough where that works. But a cluster's file system may have none, or keep each to one node, so
// a holder also writes a rising count into the file: its heartbeat.
type lock struct {
	output, holder string
	file           *os.File

	mu         sync.Mutex
	checkpoint string // relative to the file, so that it survives a move of the whole folder
	taken      bool
	beats      int
}

// A record is the content of a lock file.
type record struct{ checkpoint, holder, beats string }

func parseRecord(content []byte) record {
	fields := append(strings.Split(string(content), "\x00"), "", "")
	return record{fields[0], fields[1], fields[2]}
}

// Holder identifies the run that holds an output, or is empty.
func Holder(output string) (string, error) {
	revalidate(filepath.Dir(output), os.O_RDONLY)
	content, err := os.ReadFile(output + lockSuffix)
	return parseRecord(content).holder, err
}

// revalidate has NFS catch up with other machines. It looks for their changes when a file or folder is
// opened, and sends this one's when a file that was open for writing is closed.
func revalidate(path string, access int) {
	if f, err := os.OpenFile(path, access|noFollow, 0); err == nil {
		f.Close()
	}
}

func openLock(output, holder string) (*lock, error) {
	if err := os.MkdirAll(filepath.Dir(output), 0o777); err != nil {
		return nil, err
	}
	f, err := lockFile(output + lockSuffix)
	return &lock{output: output, holder: holder, file: f}, err
}

func (l *lock) read() record {
	revalidate(l.file.Name(), os.O_RDONLY)
	content, _ := io.ReadAll(io.NewSectionReader(l.file, 0, 1<<16))
	return parseRecord(content)
}

func (l *lock) write(content string) error {
	defer revalidate(l.file.Name(), os.O_WRONLY)
	if _, err := l.file.WriteAt([]byte(content), 0); err != nil {
		return err
	}
	return l.file.Truncate(int64(len(content)))
}

func (l *lock) sign() error {
	l.beats++
	return l.write(fmt.Sprint(l.checkpoint, "\x00", l.holder, "\x00", l.beats))
}

func (l *lock) take() error {
	l.checkpoint = l.read().checkpoint
	err := l.sign()
	l.taken = err == nil
	return err
}

func (l *lock) nameCheckpoint(path string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkpoint = path
	if name, err := filepath.Rel(filepath.Dir(l.output), path); err == nil {
		l.checkpoint = name
	}
	return l.sign()
}

// namedCheckpoint returns the checkpoint that the file names, if that still exists.
func (l *lock) namedCheckpoint() string {
	path := l.read().checkpoint
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(l.output), path)
	}
	if !strings.HasSuffix(path, checkpointSuffix) || !exists(path) {
		return ""
	}
	return path
}

// lost reports whether another run has signed the file, or made its own after this one was removed.
func (l *lock) lost() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if holder := l.read().holder; holder != "" && holder != l.holder {
		return true
	}
	held, err := l.file.Stat()
	if err != nil {
		return exists(l.file.Name()) // over NFS, a removed file is stale
	}
	named, err := os.Stat(l.file.Name())
	return err == nil && !os.SameFile(held, named)
}

func (l *lock) beat() {
	if !l.lost() {
		l.mu.Lock()
		defer l.mu.Unlock()
		_ = l.sign() // a failing disk shows in the run's own writes
	}
}

// release leaves the file only if it is another run's, or names a checkpoint.
func (l *lock) release() {
	switch {
	case l.lost():
	case l.namedCheckpoint() == "":
		removeLock(l.file)
		return
	case l.taken:
		_ = l.write(l.checkpoint) // otherwise the next run waits for a heartbeat
	}
	l.file.Close()
}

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
