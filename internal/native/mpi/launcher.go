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
	mayBeAlone bool // the launcher gives no size, even for one rank
}

var (
	openMPISonames = []string{"libmpi.so.40"}
	mpichSonames   = []string{"libmpi.so.12", "libmpich.so.12", "libmpi_abi.so.1"}
	// Cray builds its MPICH once for each compiler. Only its module cray-mpich-abi has the usual name.
	craySonames = []string{"libmpi_cray.so.12", "libmpi_gnu.so.12", "libmpi_gnu_123.so.12", "libmpi_gnu_112.so.12",
		"libmpi_gnu_91.so.12",
		"libmpi_intel.so.12", "libmpi_nvidia.so.12", "libmpi_amd.so.12", "libmpi_aocc.so.12"}
	allSonames = slices.Concat(openMPISonames, mpichSonames, craySonames)
	// Any library may be built for the PMI of Slurm or Cray, though MPICH's family mostly is.
	pmiSonames = slices.Concat(mpichSonames, craySonames, openMPISonames)
)

const (
	slurmTasks = "SLURM_STEP_NUM_TASKS"
	// hydraVariable is the number of ranks on this host, which only MPICH's own launcher sets.
	hydraVariable = "MPI_LOCALNRANKS"
)

func underHydra() bool { return os.Getenv(hydraVariable) != "" }

// launchers is in order of precedence: mpirun inside a Slurm allocation sets both kinds of variable.
var launchers = []struct {
	marker, rank, size string
	sonames            []string
}{
	{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", openMPISonames},
	{"PMI_SIZE", "PMI_RANK", "PMI_SIZE", pmiSonames},
	{"PMI_PORT", "PMI_ID", "", mpichSonames},
	{"PMIX_RANK", "PMIX_RANK", slurmTasks, allSonames},
	{"PALS_RANKID", "PALS_RANKID", "", pmiSonames},
	{"PMI_RANK", "PMI_RANK", slurmTasks, pmiSonames},
	{slurmTasks, "SLURM_PROCID", slurmTasks, allSonames},
}

// Detect returns the launch that this process is part of, or nil. It loads nothing.
func Detect() (*Launch, error) {
	mode := os.Getenv("FANFOLD_MPI")
	switch mode {
	case "off":
		return nil, nil
	case "", "auto", "on":
	default:
		return nil, fmt.Errorf("FANFOLD_MPI is %q; want auto, on or off", mode)
	}
	for _, l := range launchers {
		if os.Getenv(l.marker) == "" {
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
		// A Slurm step of one task is how interactive shells and serial programs run.
		bySlurm := os.Getenv(slurmTasks) != "" && l.marker != "OMPI_COMM_WORLD_SIZE" && !underHydra()
		if mode != "on" && (bySlurm && size == 1 || descendsFromRank(l.marker)) {
			return nil, nil
		}
		launch := &Launch{Variable: l.marker, Rank: rank, Size: size, sonames: l.sonames, mayBeAlone: l.marker == "PALS_RANKID"}
		if underHydra() && strings.HasPrefix(l.marker, "PMI_") {
			launch.sonames = mpichSonames
		}
		return launch, nil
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
	case l.Size < 0 && size == 1 && !l.mayBeAlone:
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
	"OMPI_", "PMIX_", "PMI_", "PRTE_", "OPAL_", "HYDI_", "HYDRA_", "MPI_LOCAL", "PALS_",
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
