package mpi

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	mpirunProgram = regexp.MustCompile(`^(mpirun|mpiexec|orterun|prterun)\b`)
	daemonProgram = regexp.MustCompile(`^(orted|prted?|hydra_pmi_proxy)\b`)
)

// ancestors yields the folders in /proc of this process's parent, its parent, and so on.
func ancestors() iter.Seq[string] {
	return func(yield func(string) bool) {
		for pid := os.Getppid(); pid > 0; {
			process := fmt.Sprintf("/proc/%d", pid)
			if !yield(process) {
				return
			}
			pid = statusField(process, "PPid")
		}
	}
}

// statusField returns 0 if the number is unknown.
func statusField(process, name string) int {
	text, _ := os.ReadFile(process + "/status")
	_, rest, _ := strings.Cut(string(text), "\n"+name+":\t")
	number, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.Atoi(number)
	return n
}

// launcherPath returns the program of a process if that is a launcher.
func launcherPath(process string) (path string, ok bool) {
	path, err := os.Readlink(process + "/exe")
	name := filepath.Base(path)
	return path, err == nil && (mpirunProgram.MatchString(name) || daemonProgram.MatchString(name))
}

func environment(process string) []string {
	environ, _ := os.ReadFile(process + "/environ")
	return strings.Split(string(environ), "\x00")
}

// ownMpirun returns the ancestor that the user started this job with, or "" if that is on another host.
// variable is the launcher's. A wrapper script has it too, but a scheduler that was itself started by
// some mpirun, as Flux can be, does not: that mpirun has other jobs.
func ownMpirun(variable string) string {
	setting := variable + "=" + os.Getenv(variable)
	behindProxy := false
	for process := range ancestors() {
		path, isLauncher := launcherPath(process)
		switch name := filepath.Base(path); {
		case isLauncher && mpirunProgram.MatchString(name):
			return process
		case !behindProxy && name == "hydra_pmi_proxy":
			behindProxy = true
		case behindProxy || isLauncher || !slices.Contains(environment(process), setting):
			return ""
		}
	}
	return ""
}

// descendsFromRank reports whether the launcher's variable was meant for an ancestor that uses MPI
// itself. A wrapper script has the variable too, but no MPI.
func descendsFromRank(variable string) bool {
	setting := variable + "=" + os.Getenv(variable)
	for process := range ancestors() {
		env := environment(process)
		if _, isLauncher := launcherPath(process); isLauncher || !slices.Contains(env, setting) {
			return false
		}
		// A preloaded profiler brings the library into a wrapper's shell too, where it starts no thread.
		preloaded := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "LD_PRELOAD=") })
		if mappedLibrary(process) != "" && (!preloaded || statusField(process, "Threads") > 1) {
			return true
		}
	}
	return false
}

// mappedLibrary returns the path of the MPI library in a process, if there is one.
func mappedLibrary(process string) string {
	maps, _ := os.ReadFile(process + "/maps")
	return string(regexp.MustCompile(`(?m)/.*/lib(mpi|mpich|mpi_(abi|cray|gnu\w*|intel|nvidia|amd|aocc))\.so[.\d]*$`).Find(maps))
}
