package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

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
	maps, _ := os.ReadFile("/proc/self/maps")
	path := regexp.MustCompile(`(?m)/.*/lib(mpi|mpich|mpi_abi|mpi_cray|mpi_gnu\w*)\.so[.\d]*$`).Find(maps)
	if path == nil {
		return nil
	}
	lib, _ := native.Open(string(path))
	return lib
}

// find loads the library that belongs to the launcher. Open MPI's plug-ins need it in the global scope.
func (l *Launch) find() (*native.Library, error) {
	search := native.Search{Variable: libraryVariable, Sonames: l.sonames, Before: besideLauncher(), Global: true}
	lib, err := search.Load()
	if err != nil && search.Override() == "" {
		err = fmt.Errorf("%s shows an MPI launcher, but %w", l.Variable, err)
	}
	return lib, err
}

// besideLauncher returns the installation of the launcher among this process's ancestors, if there
// is one. A bare soname would find the system's library even under another installation's launcher.
func besideLauncher() []native.Place {
	launcher := regexp.MustCompile(`^(mpirun|mpiexec|orterun|orted|prterun|prted?|hydra_pmi_proxy)\b`)
	for pid := os.Getppid(); pid > 0; pid = parentOf(pid) {
		program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		if err == nil && launcher.MatchString(filepath.Base(program)) {
			root := filepath.Dir(filepath.Dir(program))
			return []native.Place{{filepath.Join(root, "lib"), filepath.Join(root, "lib64"), filepath.Join(root, "lib/release")}}
		}
	}
	return nil
}

// parentOf returns 0 if the parent is unknown.
func parentOf(pid int) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\nPPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(number)
	return parent
}
