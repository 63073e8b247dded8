package mpi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fanfold/fanfold/internal/native"
)

// Installed describes the MPI libraries that load by their usual names, or the one that
// FANFOLD_LIBMPI names. It initialises none, and leaves the signal handlers as they were.
func Installed() (found []string, err error) {
	defer native.KeepSignals()()
	search := native.Search{Variable: libraryVariable, Sonames: allSonames}
	for _, name := range search.Candidates() {
		var file *native.Library
		var l *Library
		if file, err = native.Open(name); err == nil {
			l, err = bind(file)
		}
		if err == nil && !slices.Contains(found, l.String()) {
			found = append(found, l.String())
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case search.Override() != "":
		return nil, search.Failure(err)
	}
	return nil, fmt.Errorf("cannot load any of %s (a launcher's own is found when it starts a job)", strings.Join(slices.Concat(openMPISonames, mpichSonames), ", "))
}
