// Package scratch finds a folder for files that last a moment, on machines whose temporary folder may
// be missing, full, read-only or mounted noexec.
package scratch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/internal/userpath"
)

// lastResorts follow TMPDIR and the cache.
var lastResorts = []string{"/tmp", "/var/tmp", "/dev/shm"}

// These match the faults that another folder may not have. A linker and the loader give them only as text.
var (
	full       = regexp.MustCompile(`(?i)no space left on device|disk quota exceeded`)
	denied     = regexp.MustCompile(`(?i)read-only file system|permission denied|operation not permitted`)
	unloadable = regexp.MustCompile(`failed to map segment from shared object`)
)

// CacheFolder returns where compiled kernels are kept. It need not exist.
func CacheFolder() (string, error) {
	root, err := userpath.Expand("", os.Getenv("FANFOLD_CACHE"))
	if root == "" && err == nil {
		root, err = os.UserCacheDir()
		root = filepath.Join(root, "fanfold")
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(root, "kernels"))
}

// With calls f with a new folder, and removes that. Where the folder makes f fail, it tries another.
func With(f func(folder string) error) error {
	parents := []string{os.TempDir()}
	if cache, err := CacheFolder(); err == nil {
		parents = append(parents, cache)
	}
	for _, parent := range lastResorts {
		if !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
	}
	var faults strings.Builder
	for _, parent := range parents {
		fault, err := try(parent, f)
		if fault == "" {
			return err
		}
		fmt.Fprintf(&faults, "\n  %s: %s", parent, fault)
	}
	return fmt.Errorf("no folder can hold compiled code; set TMPDIR or FANFOLD_CACHE to one that is writable, "+
		"has room and is not mounted noexec:%s", &faults)
}

// try returns f's error and, if parent is to blame, what is wrong with that.
func try(parent string, f func(folder string) error) (fault string, err error) {
	folder, err := os.MkdirTemp(parent, "fanfold-")
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err).Error(), err
	}
	defer os.RemoveAll(folder)
	if err = f(folder); err == nil {
		return "", nil
	}
	text := err.Error()
	switch here := strings.Contains(text, filepath.Base(folder)); {
	case here && unloadable.MatchString(text):
		return "code cannot be loaded from it", err
	case here && denied.MatchString(text):
		return strings.ToLower(denied.FindString(text)), err
	}
	return strings.ToLower(full.FindString(text)), err
}
