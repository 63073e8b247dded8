package native

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Search says where a library may be installed.
type Search struct {
	// Variable is the environment variable that, if set, names the only file to try.
	Variable string
	// Sonames are the library's file names, the most wanted first.
	Sonames []string
	// Before and After are searched before and after the system loader's own path.
	Before, After []Place
	// Global lets libraries that are loaded later see the symbols, as plug-ins need.
	Global bool
}

// A Place is the library folders of one installation. A soname is looked for in all of them before
// the next is.
type Place []string

// Override returns the file that the user has named, or "".
func (s Search) Override() string { return os.Getenv(s.Variable) }

// Candidates lists what to open, in order: bare sonames, and the files that exist in the places.
func (s Search) Candidates() []string {
	if path := s.Override(); path != "" {
		return []string{path}
	}
	return slices.Concat(s.filesIn(s.Before), s.Sonames, s.filesIn(s.After))
}

func (s Search) filesIn(places []Place) (paths []string) {
	for _, place := range places {
		for _, soname := range s.Sonames {
			for _, folder := range place {
				path := filepath.Join(folder, soname)
				if _, err := os.Stat(path); err == nil {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}

// Load opens the first candidate that loads.
func (s Search) Load() (*Library, error) {
	var causes []error
	for _, name := range s.Candidates() {
		lib, err := open(name, s.Global)
		if err == nil {
			return lib, nil
		}
		causes = append(causes, err)
	}
	return nil, s.Failure(errors.Join(causes...))
}

// Failure returns the error of a search in which no candidate would do. It names what was looked
// for, and where.
func (s Search) Failure(cause error) error {
	if path := s.Override(); path != "" {
		return fmt.Errorf("cannot load %s=%s: %w", s.Variable, path, cause)
	}
	var where string
	if folders := slices.Concat(slices.Concat(s.Before, s.After)...); len(folders) > 0 {
		where = " from the loader's path or " + strings.Join(folders, ", ")
	}
	return fmt.Errorf("cannot load %s%s (set %s to its path): %w", strings.Join(s.Sonames, " or "), where, s.Variable, cause)
}
