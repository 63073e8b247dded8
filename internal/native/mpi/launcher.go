package mpi

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Launch is what a launcher's environment says about this process.
type Launch struct {
	Variable   string // the environment variable that showed the launcher
	Rank, Size int    // -1 where the launcher does not say
	sonames    []string
}

var (
	openMPISonames = []string{"libmpi.so.40"}
	mpichSonames   = []string{"libmpi.so.12", "libmpich.so.12", "libmpi_abi.so.1"}
	allSonames     = slices.Concat(openMPISonames, mpichSonames)
)

// launchers is in order of precedence: mpirun inside a Slurm allocation sets both kinds of variable.
var launchers = []struct {
	marker, rank, size string
	sonames            []string
}{
	{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", openMPISonames},
	{"PMI_SIZE", "PMI_RANK", "PMI_SIZE", mpichSonames},
	{"PMI_PORT", "PMI_ID", "", mpichSonames},
	{"PMIX_RANK", "PMIX_RANK", "SLURM_STEP_NUM_TASKS", allSonames},
	{"PMI_RANK", "PMI_RANK", "SLURM_STEP_NUM_TASKS", mpichSonames},
	{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", allSonames},
}

// Detect returns the launch that this process is part of, or nil. It only reads the environment.
func Detect() (*Launch, error) {
	switch mode := os.Getenv("FANFOLD_MPI"); mode {
	case "off":
		return nil, nil
	case "", "auto":
	default:
		return nil, fmt.Errorf("FANFOLD_MPI is %q; want auto or off", mode)
	}
	for _, l := range launchers {
		value := os.Getenv(l.marker)
		// A Slurm step of one task is how interactive shells and serial programs run.
		if value == "" || l.marker == "SLURM_STEP_NUM_TASKS" && value == "1" {
			continue
		}
		rank, err := launchNumber(l.rank)
		if err != nil {
			return nil, err
		}
		size, err := launchNumber(l.size)
		if err != nil {
			return nil, err
		}
		return &Launch{Variable: l.marker, Rank: rank, Size: size, sonames: l.sonames}, nil
	}
	return nil, nil
}

func launchNumber(variable string) (int, error) {
	text := os.Getenv(variable)
	if text == "" {
		return -1, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("the launcher's %s is %q, which is not a count", variable, text)
	}
	return n, nil
}

// Verify fails unless the world that the library reports is the one that the launcher started. A
// library of the wrong family gives every process a world of its own.
func (l *Launch) Verify(lib *Library, rank, size int) error {
	var problem string
	switch {
	case l.Size >= 0 && l.Size != size:
		problem = fmt.Sprintf("the launcher started %d ranks, but %s reports %d", l.Size, lib, size)
	case l.Size < 0 && size == 1:
		problem = fmt.Sprintf("%s shows a launcher, but %s finds no other rank", l.Variable, lib)
	case l.Rank >= 0 && l.Rank != rank:
		problem = fmt.Sprintf("the launcher calls this rank %d, but %s calls it %d", l.Rank, lib, rank)
	default:
		return nil
	}
	return fmt.Errorf("%s: set %s to the launcher's own library, or FANFOLD_MPI=off to run independent copies",
		problem, libraryVariable)
}

var launcherPrefixes = []string{
	"OMPI_", "PMIX_", "PMI_", "PRTE_", "OPAL_", "HYDI_", "HYDRA_", "MPI_LOCAL",
	"SLURM_STEP_NUM_TASKS=", "SLURM_PROCID=",
}

// ChildEnv returns a copy of env, such as os.Environ(), without the launcher's variables. A child
// process that inherits them takes itself for this rank, and hangs if it uses MPI. With no launcher
// the copy is whole, so that a user's own MPI settings reach the child.
func ChildEnv(env []string) []string {
	env = slices.Clone(env)
	launched := false
	for _, l := range launchers {
		launched = launched || slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, l.marker+"=") })
	}
	if !launched {
		return env
	}
	return slices.DeleteFunc(env, func(entry string) bool {
		return slices.ContainsFunc(launcherPrefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}
