package staging

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Canonical returns the absolute path, free of symbolic links, that writing to path would reach.
// The file and its folders need not exist.
func Canonical(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = Join(dir, path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	dir, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	if dir == "" {
		return "", err
	}
	if dir, err = Canonical(dir); err != nil {
		return "", err
	}
	path = filepath.Join(dir, name)
	if target, err := os.Readlink(path); err == nil {
		return followDangling(dir, target, path)
	}
	return path, nil
}

// followDangling resolves a link whose target does not exist yet.
func followDangling(dir, target, link string) (string, error) {
	// A target such as missing/../link would lead back here for ever.
	if strings.Contains(filepath.ToSlash(target), "/../") && filepath.Clean(target) != target {
		return "", &fs.PathError{Op: "follow", Path: link, Err: fs.ErrNotExist}
	}
	return Canonical(Join(dir, target))
}

// Join returns path as seen from dir. Unlike [filepath.Join] it keeps "..", which leads elsewhere
// after a symbolic link.
func Join(dir, path string) string {
	if filepath.IsAbs(path) || dir == "" {
		return path
	}
	if !os.IsPathSeparator(dir[len(dir)-1]) {
		dir += string(filepath.Separator)
	}
	return dir + path
}
