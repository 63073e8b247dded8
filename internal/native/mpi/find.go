package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/fanfold/fanfold/internal/native"
)

const libraryVariable = "FANFOLD_LIBMPI"

// findLoaded returns the MPI library that a host program has brought into this process, or nil.
func findLoaded() *native.Library {
	if program, err := native.Open(""); err == nil {
		if _, err := program.Symbol("MPI_Init_thread"); err == nil {
			program.Path = "the host program's MPI"
			return program
		}
	}
	// An interpreter's extension keeps its libraries out of the global scope.
	path := mappedLibrary("/proc/self")
	if path == "" {
		return nil
	}
	lib, _ := native.Open(path)
	return lib
}

// find loads the library that belongs to the launcher. Open MPI's plug-ins need it in the global scope.
func (l *Launch) find() (*native.Library, error) {
	search := l.search()
	lib, err := search.Load()
	if err != nil && search.Override() == "" {
		err = fmt.Errorf("%s shows an MPI launcher, but %w", l.Variable, err)
	}
	return lib, err
}

func (l *Launch) search() native.Search {
	search := native.Search{Variable: libraryVariable, Sonames: l.sonames, Before: besideLauncher(), Global: true}
	// Cray's module names its folder, and leaves it off the loader's path. Releases differ in their file names.
	if root := os.Getenv("CRAY_MPICH_DIR"); root != "" && slices.Contains(l.sonames, craySonames[0]) {
		folder := filepath.Join(root, "lib")
		files, _ := filepath.Glob(filepath.Join(folder, "libmpi_*.so.12"))
		for _, file := range files {
			if name := filepath.Base(file); !slices.Contains(search.Sonames, name) {
				search.Sonames = append(slices.Clip(search.Sonames), name)
			}
		}
		search.Before = append(search.Before, native.Place{folder})
	}
	return search
}

// besideLauncher returns the installation of the launcher among this process's ancestors, if there
// is one. A bare soname would find the system's library even under another installation's launcher.
func besideLauncher() []native.Place {
	for process := range ancestors() {
		if program, ok := launcherPath(process); ok {
			root := filepath.Dir(filepath.Dir(program))
			return []native.Place{{filepath.Join(root, "lib"), filepath.Join(root, "lib64"), filepath.Join(root, "lib/release")}}
		}
	}
	return nil
}
