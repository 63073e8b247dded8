// Package cache keeps compiled kernels on disk. Any number of processes may share it: an entry
// appears whole, and one that fails its checksum counts as missing.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/fanfold/fanfold/kernel/internal/scratch"
)

const (
	// format is part of every key, so that entries of another layout are never read.
	format = "fanfold kernel cache 1"
	// Entries that nothing has used for this long are removed.
	lifetime = 30 * 24 * time.Hour
)

var entryName = regexp.MustCompile(`^[0-9a-f]{64}\.kernel(\.\d+)?$`)

// Key hashes everything that an entry depends on.
func Key(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Load hands the entry for key to use, as bytes and as a file that starts with them and lasts for
// the call. It builds the entry if there is none, or if use refuses the stored one. A cache that
// cannot be written or used costs only the time to build.
func Load(key string, build func() ([]byte, error), use func(image []byte, path string) error) error {
	name := Key(format, key) + ".kernel"
	folder, folderErr := scratch.CacheFolder()
	path := filepath.Join(folder, name)
	useCopy := func(image []byte) error {
		return scratch.With(func(folder string) error {
			path := filepath.Join(folder, name)
			if err := write(path, image, os.Rename); err != nil {
				return err
			}
			return use(image, path)
		})
	}
	stored := func() bool {
		image, ok := read(path)
		return ok && (use(image, path) == nil || useCopy(image) == nil) // the cache may be mounted noexec
	}
	if folderErr == nil && stored() {
		_ = os.Chtimes(path, time.Now(), time.Now())
		return nil
	}
	if folderErr == nil {
		_ = os.MkdirAll(folder, 0o700) // the build may need it for its own files
	}
	image, err := build()
	if err != nil {
		return err
	}
	if folderErr == nil {
		// An entry that another process has made meanwhile is not replaced: over NFS, that would take
		// the code from under it.
		_ = write(path, image, os.Link)
		if stored() || write(path, image, os.Rename) == nil && stored() {
			prune(folder)
			return nil
		}
	}
	return useCopy(image) // the cache may be read-only or full
}

// The checksum follows the image, where a loader does not look.
func read(path string) (image []byte, ok bool) {
	entry, err := os.ReadFile(path)
	if err != nil || len(entry) < sha256.Size {
		return nil, false
	}
	image = entry[:len(entry)-sha256.Size]
	sum := sha256.Sum256(image)
	return image, bytes.Equal(sum[:], entry[len(image):])
}

func write(path string, image []byte, publish func(temporary, path string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	sum := sha256.Sum256(image)
	_, err = f.Write(slices.Concat(image, sum[:]))
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return publish(f.Name(), path)
}

func prune(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entryName.MatchString(entry.Name()) && time.Since(info.ModTime()) > lifetime {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
