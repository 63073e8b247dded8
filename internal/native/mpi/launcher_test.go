package mpi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func setLaunchEnv(t *testing.T, entries []string) {
	t.Setenv("FANFOLD_MPI", "")
	t.Setenv(hydraVariable, "")
	for _, l := range launchers {
		for _, name := range []string{l.marker, l.rank, l.size} {
			if name != "" {
				t.Setenv(name, "")
			}
		}
	}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func TestDetect(t *testing.T) {
	for env, want := range map[string]string{
		"":                                      "none",
		"SLURM_NTASKS=8 SLURM_PROCID=0":         "none", // a batch script, outside srun
		"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0": "none",
		"PMI_SIZE=4 FANFOLD_MPI=off":            "none",
		"OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=2 PMIX_RANK=2":      "2/4 libmpi.so.40",
		"PMI_SIZE=4 PMI_RANK=3 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1":    "3/4 libmpi.so.12",
		"PMIX_RANK=5 SLURM_STEP_NUM_TASKS=8":                             "5/8 libmpi.so.40",
		"PMIX_RANK=5":                                                    "5/-1 libmpi.so.40",
		"SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=7":                          "7/8 libmpi.so.40",
		"PMI_SIZE=1 PMI_RANK=0 SLURM_STEP_NUM_TASKS=1":                   "none", // a shell under srun --mpi=pmi2 --pty
		"PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1":                             "none",
		"PMI_SIZE=1 PMI_RANK=0 MPI_LOCALNRANKS=1 SLURM_STEP_NUM_TASKS=1": "0/1 libmpi.so.12",
		"PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1 FANFOLD_MPI=on":              "0/1 libmpi.so.40",
		"PALS_RANKID=6":  "6/-1 libmpi.so.12",
		"PMI_SIZE=many":  `the launcher's PMI_SIZE is "many", which is not a count`,
		"FANFOLD_MPI=no": `FANFOLD_MPI is "no"; want auto, on or off`,
	} {
		setLaunchEnv(t, strings.Fields(env))
		got := "none"
		if launch, err := Detect(); err != nil {
			got = err.Error()
		} else if launch != nil {
			got = fmt.Sprintf("%d/%d %s", launch.Rank, launch.Size, launch.sonames[0])
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", env, got, want)
		}

		setLaunchEnv(t, ChildEnv(strings.Fields(env)))
		if launch, _ := Detect(); launch != nil {
			t.Errorf("%q: a child process would see a launcher", env)
		}
	}
}

func TestEachLauncherTriesItsLibraries(t *testing.T) {
	cray := t.TempDir()
	future := filepath.Join(cray, "lib", "libmpi_gnu_150.so.12")
	if err := errors.Join(os.Mkdir(filepath.Dir(future), 0o777), os.WriteFile(future, nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CRAY_MPICH_DIR", cray)
	t.Setenv(libraryVariable, "")
	for _, c := range []struct{ env, tried, untried string }{
		{"PMI_SIZE=2 PMI_RANK=0 SLURM_STEP_NUM_TASKS=2", "libmpi.so.40", ""}, // srun --mpi=pmi2
		{"PMI_SIZE=2 PMI_RANK=0 MPI_LOCALNRANKS=2", "libmpich.so.12", "libmpi.so.40"},
		{"PALS_RANKID=1", "libmpi_cray.so.12", ""},
		{"PALS_RANKID=1 PMI_SIZE=2 PMI_RANK=1", future, ""},
		{"OMPI_COMM_WORLD_SIZE=2 PALS_RANKID=0", "libmpi.so.40", future},
	} {
		setLaunchEnv(t, strings.Fields(c.env))
		launch, err := Detect()
		if err != nil {
			t.Fatal(err)
		}
		if got := launch.search().Candidates(); !slices.Contains(got, c.tried) || slices.Contains(got, c.untried) {
			t.Errorf("%s: tries %q", c.env, got)
		}
	}
}

func TestVerify(t *testing.T) {
	for _, c := range []struct {
		launch     Launch
		rank, size int
		ok         bool
	}{
		{Launch{Rank: 1, Size: 2}, 1, 2, true},
		{Launch{Rank: 0, Size: 1}, 0, 1, true},
		{Launch{Rank: 1, Size: -1}, 1, 2, true},
		{Launch{Rank: 0, Size: -1, mayBeAlone: true}, 0, 1, true},
		{Launch{Rank: 1, Size: -1, mayBeAlone: true}, 0, 1, false},
		{Launch{Rank: 0, Size: 2}, 0, 1, false},
		{Launch{Rank: 0, Size: -1}, 0, 1, false},
		{Launch{Rank: 1, Size: 2}, 0, 2, false},
	} {
		if err := c.launch.Verify(&Library{}, c.rank, c.size); (err == nil) != c.ok {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestChildEnvKeepsTheRest(t *testing.T) {
	own := []string{"PATH=/bin", "MPI_HOME=/opt/mpi", "SLURM_JOB_ID=1", "NOTE=PMI_SIZE=2"}
	if got := ChildEnv(append([]string{"PMI_SIZE=2", "HYDI_CONTROL_FD=7", "MPI_LOCALRANKID=0"}, own...)); !slices.Equal(got, own) {
		t.Errorf("under a launcher: got %q", got)
	}
	own = append(own, "OMPI_MCA_btl=self")
	if got := ChildEnv(own); !slices.Equal(got, own) {
		t.Errorf("with no launcher: got %q", got)
	}
}
